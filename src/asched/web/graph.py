"""Lays a chain out from left to right."""

import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from asched import Chain
from asched.base.names import key_of

# In pixels.
_LETTER, _LINE, _PADDING = 8, 16, 10  # Names are in a monospaced font.
_COLUMN_GAP, _ROW_GAP, _MARGIN = 44, 14, 2

_FEWEST_LETTERS, _MOST_LETTERS = 13, 28  # In a line.
_STEPS_DRAWN = 200


@dataclass(frozen=True, slots=True)
class Box:
    name: str
    lines: list[str]
    state: str
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Graph:
    boxes: list[Box]
    arrows: list[tuple[Box, Box]]
    left_out: int
    box_width: int
    box_height: int

    @property
    def size(self) -> tuple[int, int]:
        width = max(box.x for box in self.boxes) + self.box_width + 2 * _MARGIN
        height = max(box.y for box in self.boxes) + self.box_height + 2 * _MARGIN
        return width, height


def graph(chain: Chain, states: Mapping[str, str]) -> Graph:
    """`states` has each step's state, by the step's key."""
    names = {key_of(step.name): step.name for step in chain.steps[:_STEPS_DRAWN]}
    edges = [(earlier, later) for earlier, later in _edges(chain) if earlier in names and later in names]
    columns = _columns(list(names), edges)
    lines = {key: textwrap.wrap(name, _MOST_LETTERS) for key, name in names.items()}
    width = 2 * _PADDING + _LETTER * max(_FEWEST_LETTERS, *(len(line) for each in lines.values() for line in each))
    height = _PADDING + _LINE * (1 + max(map(len, lines.values())))
    boxes = {}
    boxes_in_column = Counter[int]()
    for key, name in names.items():
        column = columns[key]
        x = _MARGIN + (width + _COLUMN_GAP) * column
        y = _MARGIN + (height + _ROW_GAP) * boxes_in_column[column]
        boxes[key] = Box(name, lines[key], states.get(key, "NOT_STARTED"), x, y)
        boxes_in_column[column] += 1
    arrows = [(boxes[earlier], boxes[later]) for earlier, later in edges if earlier != later]
    return Graph(list(boxes.values()), arrows, len(chain.steps) - len(names), width, height)


def _edges(chain: Chain) -> list[tuple[str, str]]:
    """Pairs of step keys, each pair once. A rule leads from each step that it mentions to each step that it starts."""
    pairs = [(earlier, step.name) for step in chain.steps for earlier in step.after]
    for rule in chain.rules or ():
        pairs += [(earlier, later) for earlier in rule.mentions for later in rule.starts]
    return list(dict.fromkeys((key_of(earlier), key_of(later)) for earlier, later in pairs if earlier != later))


def _columns(keys: list[str], edges: list[tuple[str, str]]) -> dict[str, int]:
    """Puts each step one column to the right of the steps that lead to it."""
    needs: dict[str, set[str]] = {key: set() for key in keys}
    for earlier, later in edges:
        needs[later].add(earlier)
    columns: dict[str, int] = {}
    while unplaced := [key for key in keys if key not in columns]:
        # Rules may form a cycle. Then no step is ready, and the first one is placed anyway.
        ready = (key for key in unplaced if needs[key] <= columns.keys())
        key = next(ready, unplaced[0])
        columns[key] = max((columns[earlier] + 1 for earlier in needs[key] if earlier in columns), default=0)
    return columns
