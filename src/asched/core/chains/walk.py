"""Advances one run of a chain. It only decides which steps to start and to stop, and refers to them by index."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from fractions import Fraction

from msgspec.structs import replace

from asched.base.instants import SECOND, to_timedelta
from asched.core.chains.plan import Plan
from asched.core.chains.rules import Action
from asched.core.chains.step_states import ENDINGS, HAS_ROW, PAUSED, PAUSED_AFTER, StepState, shown_code, shown_state
from asched.core.rows import ENDED, ChainRun, JobRow, JobState, Outcome
from asched.errors import InvalidValueError, StateError
from asched.schedules.expression import wall_time
from asched.schedules.expression.values import Value
from asched.schedules.zones import zone_named

UNFINISHED_CODE = 27435  # Oracle's number for END with the code of a step that has not ended.
_LONGEST_FAILURE = 600  # In characters.
_UNPAUSED = {paused: ended for ended, paused in PAUSED_AFTER.items()}


def flag_of(plan: Plan, run: ChainRun, index: int, flag: str) -> bool:
    """A step's `pause`, `pause_before` or `skip`. An operator's value for this run wins over the chain's own."""
    return bool(run.flags.get(index, {}).get(flag, getattr(plan.steps[index], flag)))


class Walk:
    """Works on a copy of a run's state. The caller reports what happened, then reads `result`, `starts` and `stops`.

    `rows` has the rows of those steps under way that the plan's rules look at.
    """

    def __init__(self, plan: Plan, run: ChainRun, now: int, zone: str, rows: Mapping[int, JobRow]) -> None:
        self._plan = plan
        self._run = run
        self._now = now
        self._zone = zone
        self._rows = rows
        self._states = bytearray(run.states.encode())
        self._codes = dict(run.codes)
        self._times = dict(run.times)
        self.starts: dict[int, int] = {}  # The delay of each step to start.
        self.stops: list[int] = []
        self.skipped: list[int] = []

    def begin(self, start_steps: Sequence[int] | None) -> None:
        if start_steps is not None:
            self._run = replace(self._run, start_steps=tuple(start_steps))
            if self._plan.spec.rules is None:
                self._mark_unreachable_steps_succeeded(start_steps)
            else:
                self._leave_out_other_first_steps(start_steps)
        self.evaluate(None)

    def _mark_unreachable_steps_succeeded(self, start_steps: Sequence[int]) -> None:
        """Under after=, only `start_steps` and the steps that follow them run. The rest count as succeeded."""
        wanted = set(start_steps)
        queue = list(start_steps)
        for index in queue:
            followers = [each for each in self._plan.dependents[index] if each not in wanted]
            queue += followers
            wanted.update(followers)
        for index in range(len(self._states)):
            if index not in wanted:
                self._states[index] = StepState.SUCCEEDED

    def _leave_out_other_first_steps(self, start_steps: Sequence[int]) -> None:
        """Under rules, `start_steps` take the place of the steps that would have started first."""
        actions = self._actions_of_true_rules(range(len(self._plan.rules)))
        first = {self._plan.index[key] for action in actions if action.verb == "START" for key in action.steps}
        for index in first - set(start_steps):
            self._states[index] = StepState.LEFT_OUT

    def hear_of(self, steps: Sequence[JobRow]) -> None:
        """Records which steps have ended, stalled or resumed, and acts on those that have ended."""
        ended = []
        for row in steps:
            assert row.step is not None
            index = row.step.index
            if row.status in ENDED:
                self._note_end(index, row)
                ended.append(index)
                if self._plan.spec.rules is not None:
                    self.evaluate([index])
            elif row.state is JobState.CHAIN_STALLED:
                self._states[index] = StepState.STALLED
            else:
                self._states[index] = StepState.UNDER_WAY
        # Rules were evaluated above, after each step. With after=, one evaluation for all steps has the same result.
        if ended and self._plan.spec.rules is None:
            self.evaluate(ended)

    def _note_end(self, index: int, row: JobRow) -> None:
        self._set_ended(index, ENDINGS[row.status])
        if row.status is JobState.FAILED:
            self._codes[index] = abs(row.last_code)
            if self._run.first_failure is None:
                failure = f"step {self._plan.steps[index].name} failed: {row.last_error}"[:_LONGEST_FAILURE]
                self._run = replace(self._run, first_failure=failure, first_failed_step=index)
        if index in self._plan.timed:
            started = self._now if row.last_start is None else row.last_start
            self._times[index] = (started, self._now)

    def _set_ended(self, index: int, state: StepState) -> None:
        self._states[index] = PAUSED_AFTER[state] if self._flag(index, "pause") else state

    def is_under_way(self, index: int) -> bool:
        return self._states[index] in HAS_ROW

    def set_flags(self, index: int, flags: Mapping[str, bool]) -> None:
        if flags:
            step_flags = {**self._run.flags.get(index, {}), **flags}
            self._run = replace(self._run, flags={**self._run.flags, index: step_flags})
        state = StepState(self._states[index])
        if state is StepState.PAUSED_BEFORE and not self._flag(index, "pause_before"):
            self._states[index] = StepState.NOT_STARTED
        elif state in _UNPAUSED and not self._flag(index, "pause"):
            self._states[index] = _UNPAUSED[state]

    def set_state(self, index: int, state: StepState, code: int) -> None:
        if self.is_under_way(index):
            name = self._plan.steps[index].name
            raise StateError(f"Step {name!r} is under way. Stop it first, or let it end.", code=27433)
        self._states[index] = state
        self._codes.pop(index, None)
        if code:
            self._codes[index] = code
        self._times.pop(index, None)
        if index == self._run.first_failed_step:
            self._run = replace(self._run, first_failure=None, first_failed_step=None)

    def end(self, outcome: Outcome) -> None:
        """Sets the outcome, unless one is set already. The run is over once the steps under way have stopped."""
        if self._run.outcome is not None:
            return
        self._run = replace(self._run, outcome=outcome)
        for index in self.starts:
            self._states[index] = StepState.NOT_STARTED
        self.starts.clear()
        self.stops = [index for index, state in enumerate(self._states) if state in HAS_ROW]

    def evaluate(self, changed: Collection[int] | None) -> None:
        """Acts on the steps that have `changed`. With `None`, it looks at everything."""
        while self._run.outcome is None:
            skipped_before = len(self.skipped)
            if self._plan.spec.rules is None:
                self._start_those_ready(self._affected_by(changed))
            else:
                self._act(self._actions_of_true_rules(self._affected_by(changed)))
            if changed is None and self._run.outcome is None:
                for index in self._run.start_steps:
                    self._start(index, 0)
            changed = self.skipped[skipped_before:]  # A skipped step ends at once, which may let others start.
            if not changed:
                break

    def _affected_by(self, changed: Collection[int] | None) -> Iterable[int]:
        """The rules to evaluate, or in a chain without rules the steps that may now be ready."""
        plan = self._plan
        if changed is None:
            return range(len(plan.steps if plan.spec.rules is None else plan.rules))
        affected = set(plan.volatile)
        for index in changed:
            affected.update(plan.dependents[index])
        return sorted(affected)

    def _start_those_ready(self, candidates: Iterable[int]) -> None:
        states = self._states
        succeeded = StepState.SUCCEEDED
        for index in candidates:
            # Steps tend to end in order, so checking the last one first soon finds one that has not ended.
            prerequisites = reversed(self._plan.prerequisites[index])
            if states[index] == StepState.NOT_STARTED and all(states[each] == succeeded for each in prerequisites):
                self._start(index, 0)

    def result(self) -> tuple[ChainRun, Outcome | None]:
        """The run as it now stands, and its outcome if it is over."""
        states, spec = self._states, self._plan.spec
        at_rest = StepState.UNDER_WAY not in states and not any(state in states for state in PAUSED)
        if at_rest and StepState.STALLED not in states and spec.rules is None:
            self.end(self._outcome_of_steps())
        outcome = self._run.outcome
        stalled = at_rest and outcome is None and spec.evaluation_interval is None
        run = replace(self._run, states=states.decode(), codes=self._codes, times=self._times, stalled=stalled)
        if any(state in states for state in HAS_ROW):
            return run, None
        return run, outcome

    def _outcome_of_steps(self) -> Outcome:
        states, steps = self._states, self._plan.steps
        if StepState.FAILED in states:
            failed = self._run.first_failed_step
            if failed is None:  # An operator has set the state.
                failed = states.index(StepState.FAILED)
            reason = self._run.first_failure or f"step {steps[failed].name} failed"
            return Outcome(JobState.FAILED, self._codes.get(failed) or 1, reason)
        if StepState.STOPPED in states:
            return Outcome(JobState.STOPPED, reason=f"step {steps[states.index(StepState.STOPPED)].name} was stopped")
        return Outcome(JobState.SUCCEEDED)

    def _flag(self, index: int, flag: str) -> bool:
        return flag_of(self._plan, self._run, index, flag)

    def _start(self, index: int, delay: int) -> None:
        if self._states[index] != StepState.NOT_STARTED:
            return
        if self._flag(index, "pause_before"):
            self._states[index] = StepState.PAUSED_BEFORE
        elif self._flag(index, "skip"):
            self._set_ended(index, StepState.SUCCEEDED)
            self.skipped.append(index)
            if index in self._plan.timed:
                self._times[index] = (self._now, self._now)
        else:
            self._states[index] = StepState.UNDER_WAY
            self.starts[index] = delay

    def _actions_of_true_rules(self, indexes: Iterable[int]) -> list[Action]:
        try:
            now = self._wall_time(self._now)
            rules = (self._plan.rules[index] for index in indexes)
            return [action for condition, action in rules if condition.holds(self._look_up, now)]
        except InvalidValueError as error:
            self.end(Outcome(JobState.FAILED, 1, str(error).splitlines()[0]))
            return []

    def _act(self, actions: Sequence[Action]) -> None:
        """END goes before all else, and STOP before START."""
        for action in actions:
            if action.verb == "END":
                self.end(self._outcome_of_end(action))
                return
        for action in sorted(actions, key=lambda action: action.verb != "STOP"):
            for key in action.steps:
                index = self._plan.index[key]
                if action.verb == "START":
                    self._start(index, action.delay)
                elif self.is_under_way(index):
                    self.stops.append(index)

    def _outcome_of_end(self, action: Action) -> Outcome:
        code = action.code
        if action.steps:  # As in END load.ERROR_CODE.
            index = self._plan.index[next(iter(action.steps))]
            step_code = shown_code(self._states[index], self._codes.get(index))
            code = UNFINISHED_CODE if step_code is None else step_code
        if code == 0:
            return Outcome(JobState.SUCCEEDED)
        reason = f"a rule ended the chain with code {code}"
        if self._run.first_failure:
            reason += f"; {self._run.first_failure}"
        return Outcome(JobState.FAILED, code, reason)

    def _wall_time(self, instant: int) -> datetime:
        return wall_time(instant // SECOND, zone_named(self._zone))

    def _look_up(self, key: str, attribute: str) -> Value:
        """An attribute of a step, for a rule's condition."""
        index = self._plan.index[key]
        state = self._states[index]
        row = self._rows.get(index)
        if attribute == "STATE":
            starts_after_a_delay = self.starts.get(index, 0) > 0
            return "SCHEDULED" if starts_after_a_delay else shown_state(state, row)
        code = shown_code(state, self._codes.get(index))
        if attribute == "COMPLETED":
            return "FALSE" if code is None else "TRUE"
        if attribute == "ERROR_CODE":
            return None if code is None else Fraction(code)
        started, ended = self._times.get(index, (row.last_start if row else None, None))
        if attribute == "DURATION":
            return None if started is None or ended is None else to_timedelta(ended - started)
        instant = started if attribute == "START_DATE" else ended
        return None if instant is None else self._wall_time(instant).replace(tzinfo=None)
