"""Drives `transition` through every state and input, and checks the docs' diagram and table against what it does."""

import re
from collections import deque
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from asched import SchedulerError
from asched.base.instants import DAY, HOUR, MINUTE
from asched.core.machine import inputs
from asched.core.machine.inputs import Ending
from asched.core.machine.transition import HANDLERS, derive, transition
from asched.core.rows import (
    ENDED,
    Backfill,
    BatchCounts,
    BatchItem,
    ChainRun,
    Declaration,
    Declared,
    EventRow,
    Holder,
    JobRow,
    JobSpec,
    JobState,
    RetryPolicy,
)

PAGE = (Path(__file__).parents[2] / "docs/life-of-a-job.md").read_text()
START = 20_000 * DAY
RETRY_ONCE = RetryPolicy(1, MINUTE, 1)
SPECS = [
    JobSpec("task"),
    JobSpec("task", auto_drop=False, restart_on_failure=RETRY_ONCE, schedule_limit=HOUR),
    JobSpec("task", auto_drop=False, restart_on_recovery=False, max_failures=1),
    JobSpec("task", repeat_interval=HOUR, restart_on_failure=RETRY_ONCE, max_failures=2),
    JobSpec("task", repeat_interval=HOUR, restart_on_failure=RETRY_ONCE, max_runs=2, auto_drop=False),
    JobSpec("task", repeat_interval=HOUR, end_date=START + 2 * HOUR),
    JobSpec("task", event="paid", max_failures=1),
    JobSpec("chain", is_chain=True, repeat_interval=HOUR, max_failures=1, restart_on_failure=RETRY_ONCE),
    JobSpec("chain", is_chain=True, auto_drop=False),
    JobSpec("chain", is_chain=True, repeat_interval=HOUR, end_date=START + MINUTE),
]


class Move(NamedTuple):
    before: JobRow
    input: inputs.Input
    after: JobRow | None
    refused: bool


def inputs_for(job, now):
    """Every kind of input, in each form that matters. A job gets only what the operations would give it."""
    token = job.claim.token if job.claim else "no such token"
    yield from (inputs.Enable(), inputs.Disable(), inputs.Break("by hand"), inputs.Stop(), inputs.Rewind())
    yield from (inputs.Drop(force=False), inputs.Drop(force=True), inputs.Drop(force=False, defer=True))
    yield from (inputs.Request("manual", force=False), inputs.Request("manual", force=True), inputs.Withdraw("manual"))
    yield from (inputs.Offer("token", 1, "node"), inputs.PassOn("version"), inputs.Reschedule(now + MINUTE))
    yield from (inputs.Overrun(token), inputs.TimeOut(token), inputs.Discard(1, "expired"))
    yield from (inputs.Progress(token, 1, 2), inputs.TakeEvent(0), inputs.Finish(token, Ending.FAILED, final=True))
    if not job.kept_events:
        yield inputs.KeepEvent(EventRow("paid", now))
    yield from (inputs.Finish(token, ending) for ending in Ending)
    yield inputs.Finish("another token", Ending.FAILED)
    yield inputs.EndBatch(BatchCounts("batch", 1, 1))
    left = 2 if job.spec.repeat_interval and not job.spec.max_runs else 0
    yield inputs.BeginBackfill(
        Backfill(HOUR, START, False, "UTC", START - 2 * HOUR, START - HOUR, (), START - 2 * HOUR, left, now)
    )
    yield inputs.Update(job.spec)
    if job.spec.max_failures:
        yield inputs.Update(replace(job.spec, max_failures=1))
    for enabled in (True, False):
        yield inputs.Replace(job.spec, enabled, None)
        yield inputs.Redeclare(Declared(Declaration(job.name, job.spec, enabled), ()), job.spec)
    yield inputs.Deliver(EventRow("paid", now) if job.listens_for and not job.inbox else None)
    if job.claim and job.claim.holder is Holder.CHAIN:
        yield from (inputs.Proceed(ChainRun("id", "", "chain", "", stalled=stalled)) for stalled in (True, False))


def shape(job):
    """Jobs of one shape are explored once."""
    run = job.claim.run if job.claim else job.request or job.retry
    return (
        job.spec,
        job.state,
        job.status,
        run and (run.manual, run.forced, run.recovering, run.postponed, run.retries),
        job.claim and job.claim.stopping,
        (job.retry is None, job.next_at is None, job.drop_after_run, bool(job.inbox)),
        job.backfill and (job.backfill.left, job.backfill.retry is None, job.backfill.while_disabled),
        (job.item, job.waits_for_batch, run and run.backfills),
        (min(job.failure_count, 2), min(job.runs_used, 2)),
    )


@cache
def moves(kinds=inputs.Input):
    """All that can follow from making a job of each spec. An offer also comes when the job is due, and a day late."""
    found, seen, queue = [], set(), deque()

    def apply(job, input, now):
        try:
            after, journal = transition(job, input, now)
        except SchedulerError:
            found.append(Move(job, input, job, refused=True))
            return
        found.append(Move(job, input, after, refused=False))
        if job.item is not None:
            is_over = after is None or after.status in (*ENDED, JobState.BROKEN)
            assert (journal.batch_outcome is not None) == (is_over and not job.item.counted)
        if after is not None and shape(after) not in seen:
            seen.add(shape(after))
            queue.append((after, now))

    for spec in SPECS:
        for enabled in (True, False):
            apply(JobRow(1, "job", "job", START, spec), inputs.Create(enabled), START)
    for role in ({"item": BatchItem("batch")}, {"after_batch": BatchCounts("batch", 1)}):
        apply(JobRow(1, "job", "job", START, SPECS[0], **role), inputs.Create(True), START)
    while queue:
        job, now = queue.popleft()
        for input in inputs_for(job, now):
            if isinstance(input, kinds):
                apply(job, input, now)
        if job.due is not None and job.due < START + 100 * DAY:
            for late in (0, DAY):
                apply(job, inputs.Offer("token", 1, "node"), max(now, job.due) + late)
    return found


def name_of(job):
    """As the docs have it."""
    if job is None:
        return "dropped"
    return "ended" if job.state in ENDED else str(job.state)


def test_every_state_meets_every_input():
    met = {(move.before.state, type(move.input)) for move in moves()}
    stored = set(JobState) - {JobState.REMOTE}  # That one is a way to show SCHEDULED.
    wanted = {(state, kind) for state in stored for kind in HANDLERS if kind not in (inputs.Create, inputs.Proceed)}
    assert set(HANDLERS) == set(inputs.Input.__subclasses__())
    assert wanted - met == set()
    assert {state for state, kind in met if kind is inputs.Proceed} == {JobState.RUNNING, JobState.CHAIN_STALLED}


def test_what_holds_after_every_move():
    for before, input, after, _ in moves():
        if after is None:
            continue
        assert derive(after) == after
        assert (after.claim is not None) == (after.state in (JobState.RUNNING, JobState.CHAIN_STALLED))
        assert after.total_failures >= before.total_failures
        if after.claim is not None and after.claim.node is not None:
            assert after.due is None
        if after.backfill is not None and after.claim is None and after.status is JobState.SCHEDULED:
            assert after.due is not None
        if after.claim is not None and before.claim is None:
            assert isinstance(input, inputs.Offer)
            assert after.claim.run.manual or before.enabled
            assert after.claim.run.forced or after.claim.run.backfills or not before.at_failure_limit
            assert not before.waits_for_batch
        if isinstance(input, inputs.Finish) and input.token == "another token":
            assert after == before


def edges_of(found):
    """A stalled chain ends as a running one does, so the diagram has those arrows once."""
    edges = set()
    for before, input, after, _ in found:
        source = name_of(before)
        if isinstance(input, inputs.Create):
            source = "new"
        elif source == "CHAIN_STALLED" and isinstance(input, inputs.Finish) and name_of(after) != source:
            source = "RUNNING"
        if source != name_of(after):
            edges.add((source, name_of(after)))
    return edges


def test_the_diagram_has_all_that_happens_to_a_job_that_is_left_alone_and_nothing_that_cannot_happen():
    names = {"RETRY": "RETRY SCHEDULED", "ENDED": "ended"}
    drawn = {
        (
            "new" if source == "[*]" else names.get(source, source),
            "dropped" if target == "[*]" else names.get(target, target),
        )
        for source, target in re.findall(r"^    (\S+) --> ([^\s:]+)", PAGE, re.MULTILINE)
    }
    assert edges_of(moves((inputs.Offer, inputs.Finish, inputs.Proceed))) - drawn == set()
    assert drawn - edges_of(moves()) == set()


VERBS = {
    "enable": inputs.Enable(),
    "disable": inputs.Disable(),
    "break_job": inputs.Break("by hand"),
    "run_job": inputs.Request("manual", force=False),
    "stop_job": inputs.Stop(),
    "drop": inputs.Drop(force=False),
}


def test_the_table_says_what_each_verb_does_in_each_state():
    done = {}
    for before, input, after, refused in moves():
        if input in VERBS.values() and not (before.request or before.backfill or before.waits_for_batch):
            result = "same" if name_of(after) == name_of(before) else name_of(after)
            done.setdefault((name_of(before), input), set()).add("refused" if refused else result)
    table = re.search(r"^\| State \|.*?\n\n", PAGE, re.MULTILINE | re.DOTALL)[0].replace("`", "")
    (_, *verbs), _, *rows = [line.strip("| ").split(" | ") for line in table.strip().splitlines()]
    written = {
        (state, VERBS[verb]): set(cell.split(", "))
        for state, *cells in rows
        for verb, cell in zip(verbs, cells, strict=True)
    }
    assert written == done
