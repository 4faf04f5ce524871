"""The model's windows, after docs/events.md."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    name: str
    start: int
    every: int
    lasts: int

    def last_opening(self, at):
        return at - (at - self.start) % self.every

    def closing(self, at):
        return self.last_opening(at) + self.lasts

    def is_open(self, at):
        return self.start <= at < self.closing(at)

    def first_shut(self, at):
        """The first instant from `at` on at which the window is shut."""
        return self.closing(at) if self.is_open(at) else at
