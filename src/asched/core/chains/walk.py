"""Moves one run of a chain on. It says which steps to start and stop; the engine does that."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from fractions import Fraction

from msgspec.structs import replace

from asched.core.chains.plan import Plan
from asched.core.chains.rules import Action
from asched.core.rows import JobRow, JobState, Outcome, Progress
from asched.errors import InvalidValueError, StateError
from asched.instants import SECOND, to_timedelta
from asched.schedules.expression.values import Value
from asched.schedules.zones import WALL_EPOCH, zone_named

# A run keeps one letter for each step. A step that has ended but is paused has its letter in lower case.
NOT_STARTED, HELD, PAUSED_BEFORE, ACTIVE, STALLED, SUCCEEDED, FAILED, STOPPED = b"NHBRZSFT"
_PAUSED = b"Bsft"
_ENDINGS = {JobState.SUCCEEDED: SUCCEEDED, JobState.FAILED: FAILED, JobState.STOPPED: STOPPED}
_NAMES = {NOT_STARTED: "NOT_STARTED", HELD: "NOT_STARTED", ACTIVE: "RUNNING", STALLED: "STALLED"} | {
    letter: state.value for state, letter in _ENDINGS.items()
}
STOPPED_CODE = 1013  # Oracle's number for an operation that was cancelled.
UNFINISHED_CODE = 27435  # And for END with the code of a step that has not ended.


def active_steps(progress: Progress) -> list[int]:
    return [at for at, letter in enumerate(progress.states.encode()) if letter in (ACTIVE, STALLED)]


def step_state(letter: int, row: JobRow | None) -> str:
    return row.state.value if letter == ACTIVE and row is not None else _NAMES.get(letter, "PAUSED")


def step_code(letter: int, code: int | None) -> int | None:
    return {SUCCEEDED: 0, FAILED: code or 1, STOPPED: STOPPED_CODE}.get(letter)


def flag_of(plan: Plan, progress: Progress, at: int, flag: str) -> bool:
    return bool(progress.flags.get(at, {}).get(flag, getattr(plan.steps[at], flag)))


class Walk:
    """`rows` has the rows of the steps under way that the plan watches."""

    def __init__(self, plan: Plan, progress: Progress, now: int, zone: str, rows: Mapping[int, JobRow]) -> None:
        self._plan, self._progress, self._now, self._zone, self._rows = plan, progress, now, zone, rows
        self._states = bytearray(progress.states.encode())
        self._codes, self._times = dict(progress.codes), dict(progress.times)
        self.starts: dict[int, int] = {}  # With their delays.
        self.stops: list[int] = []
        self.skipped: list[int] = []

    def begin(self, start_steps: Sequence[int] | None) -> None:
        plan = self._plan
        if start_steps is not None:
            self._progress = replace(self._progress, start_steps=tuple(start_steps))
            if plan.spec.rules is None:
                wanted, queue = set(start_steps), list(start_steps)
                for at in queue:
                    queue += (later := [each for each in plan.concerns[at] if each not in wanted])
                    wanted.update(later)
                self._states[:] = (NOT_STARTED if at in wanted else SUCCEEDED for at in range(len(plan.steps)))
            else:
                first = [action for action in self._true(range(len(plan.rules))) if action.verb == "START"]
                for at in {plan.index[key] for action in first for key in action.steps} - set(start_steps):
                    self._states[at] = HELD
        self.evaluate(None)

    def ended(self, at: int, row: JobRow) -> None:
        """Notes how a step has ended. `evaluate` acts on it."""
        letter = _ENDINGS[row.status]
        self._states[at] = letter | 0x20 if self._flag(at, "pause") else letter
        if letter == FAILED:
            self._codes[at] = abs(row.last_code)
            cause = f"step {self._plan.steps[at].name} failed: {row.last_error}"[:600]
            if self._progress.cause is None:
                self._progress = replace(self._progress, cause=cause, culprit=at)
        if at in self._plan.timed:
            self._times[at] = (self._now if row.last_start is None else row.last_start, self._now)

    def stalled(self, at: int, stalled: bool) -> None:
        self._states[at] = STALLED if stalled else ACTIVE

    def is_under_way(self, at: int) -> bool:
        return self._states[at] in (ACTIVE, STALLED)

    def alter(self, at: int, flags: Mapping[str, bool], state: tuple[str, int] | None) -> None:
        letter, progress = self._states[at], self._progress
        if flags:
            self._progress = replace(progress, flags={**progress.flags, at: {**progress.flags.get(at, {}), **flags}})
        if state is not None:
            if self.is_under_way(at):
                raise StateError(
                    f"Step {self._plan.steps[at].name!r} is under way. Stop it first, or let it end.", code=27433
                )
            self._states[at] = _ENDINGS.get(JobState.__members__.get(state[0], JobState.SCHEDULED), NOT_STARTED)
            self._codes = {each: code for each, code in (self._codes | {at: state[1]}).items() if code}
            self._times.pop(at, None)
            self._progress = replace(self._progress, cause=None if at == progress.culprit else progress.cause)
        elif letter == PAUSED_BEFORE and not self._flag(at, "pause_before"):
            self._states[at] = NOT_STARTED
        elif letter in b"sft" and not self._flag(at, "pause"):
            self._states[at] = letter & ~0x20

    def end(self, outcome: Outcome) -> None:
        """The first reason to end stands. The run is over once the steps under way have stopped."""
        if self._progress.outcome is None:
            self._progress = replace(self._progress, outcome=outcome)
            for at in self.starts:
                self._states[at] = NOT_STARTED
            self.starts.clear()
            self.stops = [at for at, letter in enumerate(self._states) if letter in (ACTIVE, STALLED)]

    def evaluate(self, changed: Collection[int] | None) -> None:
        """Acts on the steps that have `changed`; with `None`, looks at everything."""
        plan = self._plan
        while self._progress.outcome is None:
            skipped = len(self.skipped)
            if changed is None:
                concerned: Iterable[int] = range(len(plan.steps if plan.spec.rules is None else plan.rules))
            else:
                concerned = sorted({*plan.volatile, *(each for at in changed for each in plan.concerns[at])})
            if plan.spec.rules is None:
                for at in concerned:
                    # From the last: steps tend to end in order, so a join soon meets one that has not.
                    if self._states[at] == NOT_STARTED and all(
                        self._states[n] == SUCCEEDED for n in reversed(plan.needs[at])
                    ):
                        self._start(at, 0)
            else:
                self._act(self._true(concerned))
            for at in self._progress.start_steps if changed is None and not self._progress.outcome else ():
                self._start(at, 0)
            if not (changed := self.skipped[skipped:]):
                break

    def result(self) -> tuple[Progress, Outcome | None]:
        """The run as it now stands, and its outcome if it is over."""
        states, plan = self._states, self._plan
        at_rest = ACTIVE not in states and not any(letter in states for letter in _PAUSED)
        if at_rest and STALLED not in states and plan.spec.rules is None:
            if FAILED in states:
                failed = self._progress.culprit if self._progress.cause else states.index(FAILED)
                cause = self._progress.cause or f"step {plan.steps[failed].name} failed"
                self.end(Outcome(JobState.FAILED, self._codes.get(failed) or 1, cause))
            elif STOPPED in states:
                self.end(Outcome(JobState.STOPPED, 0, f"step {plan.steps[states.index(STOPPED)].name} was stopped"))
            else:
                self.end(Outcome(JobState.SUCCEEDED))
        outcome = self._progress.outcome
        stalled = at_rest and outcome is None and plan.spec.evaluation_interval is None
        progress = replace(
            self._progress, states=states.decode(), codes=self._codes, times=self._times, stalled=stalled
        )
        return progress, None if ACTIVE in states or STALLED in states else outcome

    def _flag(self, at: int, flag: str) -> bool:
        return flag_of(self._plan, self._progress, at, flag)

    def _start(self, at: int, delay: int) -> None:
        if self._states[at] != NOT_STARTED:
            return
        if self._flag(at, "pause_before"):
            self._states[at] = PAUSED_BEFORE
        elif self._flag(at, "skip"):
            self._states[at] = SUCCEEDED | 0x20 if self._flag(at, "pause") else SUCCEEDED
            self.skipped.append(at)
            if at in self._plan.timed:
                self._times[at] = (self._now, self._now)
        else:
            self._states[at], self.starts[at] = ACTIVE, delay

    def _true(self, rules: Iterable[int]) -> list[Action]:
        try:
            now, pairs = self._wall(self._now), (self._plan.rules[at] for at in rules)
            return [action for condition, action in pairs if condition.holds(self._lookup, now)]
        except InvalidValueError as error:
            self.end(Outcome(JobState.FAILED, 1, str(error).splitlines()[0]))
            return []

    def _act(self, actions: Sequence[Action]) -> None:
        index = self._plan.index
        if (end := next((action for action in actions if action.verb == "END"), None)) is not None:
            codes = [step_code(self._states[index[key]], self._codes.get(index[key])) for key in end.steps]
            code = end.code if not codes else UNFINISHED_CODE if codes[0] is None else codes[0]
            reason = f"a rule ended the chain with code {code}{f'; {cause}' if (cause := self._progress.cause) else ''}"
            self.end(Outcome(JobState.FAILED, code, reason) if code else Outcome(JobState.SUCCEEDED))
            return
        for action in sorted(actions, key=lambda action: action.verb != "STOP"):
            for at in map(index.__getitem__, action.steps):
                if action.verb == "START":
                    self._start(at, action.delay)
                elif self._states[at] in (ACTIVE, STALLED):
                    self.stops.append(at)

    def _wall(self, instant: int) -> datetime:
        second = instant // SECOND
        return WALL_EPOCH + timedelta(seconds=second + zone_named(self._zone).offset(second))

    def _lookup(self, key: str, attribute: str) -> Value:
        at = self._plan.index[key]
        letter, row = self._states[at], self._rows.get(at)
        if attribute == "STATE":
            return "SCHEDULED" if self.starts.get(at) else step_state(letter, row)
        code = step_code(letter, self._codes.get(at))
        if attribute == "COMPLETED":
            return "FALSE" if code is None else "TRUE"
        if attribute == "ERROR_CODE":
            return None if code is None else Fraction(code)
        started, ended = self._times.get(at, (row.last_start if row else None, None))
        if attribute == "DURATION":
            return None if started is None or ended is None else to_timedelta(ended - started)
        return None if (instant := started if attribute == "START_DATE" else ended) is None else self._wall(instant)
