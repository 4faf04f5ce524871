"""Random chains with random outcomes and restarts, beside a small model."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st
from support import DAY, SECOND

from asched import Chain, Job, Rule, Scheduler, Step, current_run
from asched.sim import Simulation

COUNT = 5
STEPS = st.integers(0, COUNT - 1)
TESTS = st.tuples(STEPS, st.sampled_from(["SUCCEEDED", "FAILED", "COMPLETED"]))
# Conditions that, once true, stay true: a list of alternatives, each a list of tests.
CONDITIONS = st.lists(st.lists(TESTS, min_size=1, max_size=2), min_size=1, max_size=2)
RULES = st.tuples(
    st.lists(st.tuples(CONDITIONS, STEPS), min_size=3, max_size=8),
    st.lists(st.tuples(CONDITIONS, st.sampled_from([0, 7])), max_size=1),
)
AFTER = st.tuples(*(st.sets(st.integers(0, n - 1), max_size=2) if n else st.just(set()) for n in range(COUNT)))
RESTARTS = st.lists(st.tuples(st.integers(1, 90), st.booleans()), max_size=2)


def holds(condition, ended):
    return any(all(n in ended and test in ("COMPLETED", ended[n]) for n, test in tests) for tests in condition)


def text(condition):
    return " OR ".join(" AND ".join(f"s{n} {test}" for n, test in tests) for tests in condition)


def predict(starts, fails):
    """How each step ends if nothing ends the chain early."""
    ended = {}
    while ready := [n for condition, n in starts if n not in ended and holds(condition, ended)]:
        ended[ready[0]] = "FAILED" if ready[0] in fails else "SUCCEEDED"
    return ended


def play(medium, store, chain, fails, restarts, slots):
    """Runs the chain as a daily job for three days. Returns the job, and the history of each of its runs."""

    async def main(sim):
        s = Scheduler(store, max_concurrency=slots, drain=0 * SECOND, lease=5 * SECOND)

        @s.task
        async def work(n):
            assert current_run().step_name == f"s{n}"
            await asyncio.sleep(10 + n)
            if n in fails:
                raise OSError

        s.declare(chain, Job("j", "c", repeat_interval=DAY, max_failures=2))
        for seconds, crash in restarts:
            async with s:
                await sim.advance(seconds=seconds)
                if crash:
                    await sim.crash(s)
        async with s:
            await sim.advance(days=2.5)
            runs = [[]]
            for run in await s.job_run_details("j"):
                runs[-1].append(run)
                runs += [] if run.step_name else [[]]
            return await s.get_job("j"), [each for each in runs if each]

    return Simulation(real_stores=medium != "memory").run(main)


def check(job, runs, starts, expected, status, *, may_end_early):
    for history in runs:
        ended, times = {}, {}
        for run in (each for each in history if each.step_name):
            n = int(run.step_name[1:])
            assert n not in ended, "a step ran twice"
            before = {m: how for m, how in ended.items() if times[m] <= run.actual_start_date}
            assert any(target == n and holds(condition, before) for condition, target in starts), "a step ran early"
            if run.status != "STOPPED":
                ended[n], times[n] = run.status, run.actual_start_date + run.run_duration
        assert ended.items() <= expected.items() if may_end_early else ended == expected
        assert history[-1].status == status or status is None
    wanted = {None: ("CHAIN_STALLED", 0), "FAILED": ("BROKEN", 2), "SUCCEEDED": ("SCHEDULED", 3)}[status]
    assert (job.state, job.run_count) == wanted


def examples(medium):
    return settings(max_examples=settings().max_examples // (8 if medium == "postgres" else 1))


def test_chains_by_after(medium, new_store):
    @examples(medium)
    @given(AFTER, st.sets(STEPS, max_size=2), RESTARTS, st.sampled_from([1, 9]))
    def run(after, fails, restarts, slots):
        steps = [Step(f"s{n}", "work", arguments=[n], after=[f"s{m}" for m in needs]) for n, needs in enumerate(after)]
        starts = [([[(m, "SUCCEEDED") for m in needs]], n) for n, needs in enumerate(after)]
        expected = predict(starts, fails)
        status = "FAILED" if "FAILED" in expected.values() else "SUCCEEDED"
        check(
            *play(medium, new_store(), Chain("c", steps), fails, restarts, slots),
            starts,
            expected,
            status,
            may_end_early=False,
        )

    run()


def test_chains_by_rules(medium, new_store):
    @examples(medium)
    @given(RULES, st.sets(STEPS, max_size=2), RESTARTS, st.sampled_from([1, 9]))
    def run(given_rules, fails, restarts, slots):
        later, ends = given_rules
        rules = [Rule("TRUE", "START s0, s1"), *(Rule(text(condition), f"START s{n}") for condition, n in later)]
        rules += [Rule(text(condition), f"END {code}") for condition, code in ends]
        chain = Chain("c", [Step(f"s{n}", "work", arguments=[n]) for n in range(COUNT)], rules=rules)
        starts = [([[]], 0), ([[]], 1), *later]
        expected = predict(starts, fails)
        status = next(
            ("FAILED" if code else "SUCCEEDED" for condition, code in ends if holds(condition, expected)), None
        )
        check(
            *play(medium, new_store(), chain, fails, restarts, slots),
            starts,
            expected,
            status,
            may_end_early=status is not None,
        )

    run()
