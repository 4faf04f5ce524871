"""What a forecast finds."""

from datetime import UTC, datetime
from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st
from support import MINUTE, T0, Work

from asched import Chain, Job, JobClass, Scheduler, Step
from asched.sim import Simulation
from asched.sim.forecast import live
from asched.sim.forecast.collisions import collisions
from asched.ui.timeline.axis import Span


def found(*runs):
    spans = [Span(name, start, end, 0, "SUCCEEDED") for name, start, end in runs]
    return [("".join(each.names), each.times, each.first, each.longest) for each in collisions(spans)]


def test_a_brief_job_hides_no_long_meeting_and_a_batch_meets_once():
    brief = [("x", at, at + 1) for at in (20, 30, 39)]
    assert found(("a", 20, 40), ("b", 30, 50), *brief) == [("ab", 1, 30, 10), ("abx", 2, 30, 1), ("ax", 1, 20, 1)]
    assert found(("a", 0, 10), *(("b", at, at + 1) for at in range(2, 8))) == [("ab", 1, 2, 6)]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 10)), max_size=7))
def test_any_two_runs_that_meet_are_in_a_set_that_meets_as_long(times):
    runs = [(name, start, start + length) for name, (start, length) in zip("abcdefg", times, strict=False)]
    sets = found(*runs)
    for (one, start, end), (other, begins, ends) in combinations(runs, 2):
        longest = max((each[3] for each in sets if one in each[0] and other in each[0]), default=0)
        assert longest == max(0, min(end, ends) - max(start, begins))


def test_a_live_store_is_forecast_by_its_last_successes_and_up_to_a_limit(tmp_path, monkeypatch):
    store = str(tmp_path / "jobs.db")

    async def main(sim):
        async with Scheduler(store) as s:
            Work(s, lasts=20 * MINUTE), Work(s, "short", lasts=5 * MINUTE)
            s.declare(Chain("c", [Step("a", "short")]), Job("vacuum", "c", repeat_interval="30 22 * * *"))
            await s.create(Job("backup", "work", repeat_interval="20 22 * * *"), JobClass("one", max_concurrency=1))
            await s.create(*(Job(name, "short", repeat_interval="0 6 * * *", job_class="one") for name in "xy"))
            await sim.advance(days=1, hours=22, minutes=21)
            await s.stop_job("backup")
            await sim.advance(hours=1)

    Simulation(start=T0, real_stores=True).run(main)
    start = datetime(2030, 1, 3, tzinfo=UTC)
    page = live.findings(store, start, 3, "UTC")
    assert "<td>backup, vacuum.a<td>3 times<td>Thu 2030-01-03 22:30<td>5 minutes" in page
    assert "<td>one (1 at once)<td>3<td>Thu 2030-01-03 06:00<td>5 minutes, by y" in page
    monkeypatch.setattr(live, "MOST_ATTEMPTS", 2)
    assert "too many runs to simulate them all. This ends at Thu 2030-01-03 06:10" in live.findings(
        store, start, 3, "UTC"
    )
