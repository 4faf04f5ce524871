"""Says which jobs took the real time of a slow `advance`."""

from collections import Counter, defaultdict
from time import perf_counter

SLOW_SECONDS = 5.0
_JOBS_SHOWN = 5


class Pace:
    """Charges the real time since the last charge to each run that ends, and to the application's own tasks."""

    def __init__(self) -> None:
        self._began = self._last = perf_counter()
        self._runs = Counter[str]()
        self._seconds = defaultdict[str, float](float)

    def ran(self, name: str) -> None:
        self._runs[name] += 1
        self._charge(name)

    def stepped(self, task: str) -> None:
        """Called when a sample finds the loop running an asyncio task that belongs to no job."""
        self._charge(f"the task {task}, which is no job")

    def _charge(self, name: str) -> None:
        now = perf_counter()
        self._seconds[name] += now - self._last
        self._last = now

    def report(self) -> str | None:
        if (took := perf_counter() - self._began) < SLOW_SECONDS:
            return None
        headline = f"sim.advance took {took:.1f} s of real time"
        if not self._seconds:
            return f"{headline}, though no run ended."
        names = sorted(self._seconds, key=self._seconds.__getitem__, reverse=True)
        lines = [self._line(name, [name]) for name in names[:_JOBS_SHOWN]]
        if rest := names[_JOBS_SHOWN:]:
            lines.append(self._line(f"{len(rest):,} others", rest))
        return f"{headline}. To leave jobs out, call sim.without() or sim.only().{''.join(lines)}"

    def _line(self, title: str, names: list[str]) -> str:
        runs = sum(self._runs[name] for name in names)
        seconds = sum(self._seconds[name] for name in names)
        return f"\n  {title}: {runs:,} runs, {seconds:.1f} s" if runs else f"\n  {title}: {seconds:.1f} s"
