"""The blocks that are open at a place in a script: whether that place is reached, and the variables there."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from asched.importing.script.constants import Known, Unknown
from asched.importing.script.statements import too_deep
from asched.schedules.scanner import MAX_DEPTH


class Reach(IntEnum):
    """How a statement is reached. Of nested blocks, the highest counts."""

    ALWAYS = auto()
    PERHAPS = auto()  # Under a condition that is not constant.
    AFTER_ERROR = auto()
    IN_LOOP = auto()
    IN_LOCAL_CODE = auto()  # A procedure that a block declares for itself.
    NEVER = auto()
    IN_STORED_CODE = auto()


class Form(Enum):
    BLOCK = auto()
    IF = auto()
    CASE = auto()
    LOOP = auto()


@dataclass(slots=True)
class Block:
    form: Form
    reach: Reach = Reach.ALWAYS
    is_declaring: bool = False
    """Whether its BEGIN is still to come."""
    variables: dict[str, Known] = field(default_factory=dict)
    later_branches: Reach = Reach.ALWAYS
    """Of an IF: how its next branch is reached, before that one's own condition."""

    def branch(self, condition: Known) -> None:
        if condition is True:
            self.reach, self.later_branches = self.later_branches, Reach.NEVER
        elif condition is False or condition is None:
            self.reach = Reach.NEVER
        else:
            self.reach = self.later_branches = max(self.later_branches, Reach.PERHAPS)


class Blocks:
    def __init__(self) -> None:
        self.open: list[Block] = []
        self._bound: dict[str, Known] = {}  # Bind variables outlast blocks.

    @property
    def reach(self) -> Reach:
        return max((each.reach for each in self.open), default=Reach.ALWAYS)

    @property
    def is_declaring(self) -> bool:
        return bool(self.open) and self.open[-1].is_declaring

    def innermost(self, form: Form) -> Block | None:
        """The innermost block, if it has this form."""
        return self.open[-1] if self.open and self.open[-1].form is form else None

    def enter(self, block: Block, line: int) -> None:
        if len(self.open) == MAX_DEPTH:
            raise too_deep(line)
        self.open.append(block)

    def leave(self, form: Form) -> None:
        """Also leaves any blocks within it whose END was missed."""
        if any(each.form is form for each in self.open):
            while self.open.pop().form is not form:
                pass

    def jump(self, *, is_to_the_end: bool) -> None:
        """For RETURN and GOTO: what follows may be passed over."""
        outermost = self.open[0]
        if self.reach is Reach.ALWAYS and is_to_the_end:
            outermost.reach = Reach.NEVER
        elif self.reach is not Reach.AFTER_ERROR:
            outermost.reach = max(outermost.reach, Reach.PERHAPS)

    def value_of(self, name: str) -> Known:
        return self._scope_of(name)[name]

    def assign(self, name: str, value: Known) -> None:
        if self.reach is Reach.ALWAYS:
            self._scope_of(name)[name] = value
        elif self.reach is not Reach.NEVER and (self.reach is not Reach.AFTER_ERROR or not self._has_value(name)):
            self.forget(name)

    def forget(self, name: str) -> None:
        if self.reach is not Reach.IN_STORED_CODE:
            self._scope_of(name)[name] = Unknown(f"{name} is known only when the script runs")

    def _has_value(self, name: str) -> bool:
        return self._scope_of(name).get(name) is not None

    def _scope_of(self, name: str) -> dict[str, Known]:
        return next((each.variables for each in reversed(self.open) if name in each.variables), self._bound)
