"""Lays a chain out from left to right."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from asched import Chain
from asched.names import key_of

WIDTH, HEIGHT = 150, 44
_ACROSS, _DOWN = 200, 60
_DRAWN = 200


@dataclass(frozen=True, slots=True)
class Box:
    name: str
    state: str
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Graph:
    boxes: list[Box]
    arrows: list[tuple[Box, Box]]
    left_out: int

    @property
    def size(self) -> tuple[int, int]:
        return max(box.x for box in self.boxes) + WIDTH + 4, max(box.y for box in self.boxes) + HEIGHT + 4


def graph(chain: Chain, states: Mapping[str, str]) -> Graph:
    """`states` goes by the steps' keys. An arrow leads from each step that a rule mentions to those that it starts."""
    names = {key_of(step.name): step.name for step in chain.steps[:_DRAWN]}
    pairs = [(earlier, step.name) for step in chain.steps for earlier in step.after]
    pairs += [(earlier, later) for rule in chain.rules or () for earlier in rule.mentions for later in rule.starts]
    edges = dict.fromkeys(edge for a, b in pairs if set(edge := (key_of(a), key_of(b))) <= names.keys() and a != b)
    needs: dict[str, set[str]] = {key: set() for key in names}
    for earlier, later in edges:
        needs[later].add(earlier)
    columns: dict[str, int] = {}
    while left := [key for key in names if key not in columns]:
        key = next((key for key in left if needs[key] <= columns.keys()), left[0])  # Rules may go round.
        columns[key] = 1 + max((columns[each] for each in needs[key] if each in columns), default=-1)
    boxes, rows = {}, Counter[int]()
    for key, name in names.items():
        boxes[key] = Box(
            name, states.get(key, "NOT_STARTED"), 2 + _ACROSS * columns[key], 2 + _DOWN * rows[columns[key]]
        )
        rows[columns[key]] += 1
    return Graph(
        list(boxes.values()), [(boxes[a], boxes[b]) for a, b in edges if a != b], len(chain.steps) - len(names)
    )
