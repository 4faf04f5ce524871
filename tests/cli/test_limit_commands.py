"""`pause`, `resume`, `backfill`, `classes` and `batches`."""

import json
import re
from datetime import UTC, datetime

import pytest
from support import DAY, HOUR, asched, eventually

from asched import Job, JobClass, Rate, Scheduler, call, current_run

APP = """
from datetime import timedelta
from asched import JobClass, Rate, Scheduler

scheduler = Scheduler("jobs.db")
scheduler.declare(JobClass("crm", key_rate=Rate(1, timedelta(days=1))))

@scheduler.task
async def add(a: int = 0): ...
"""


@pytest.fixture
def s(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCHED_STORE", str(tmp_path / "jobs.db"))
    scheduler = Scheduler(tmp_path / "jobs.db", timezone="Europe/Berlin")
    scheduler.declare(JobClass("crm", key_rate=Rate(1, DAY)))

    @scheduler.task
    async def add(a: int = 0):
        return current_run().scheduled_at.isoformat()

    with scheduler:
        yield scheduler.sync


def test_a_pause_shows_in_check_and_show_with_its_cure(s, cli):
    assert "`asched resume CRM` ends this pause" in cli("pause", "CRM").out
    assert "Everything is paused" in cli("pause").out
    s.submit("add", name="job", job_class="crm")
    checked = cli("check", "--overdue", "0s")
    assert (checked.status, re.findall(r"is paused, and has been for \d+ second", checked.out) != []) == (0, True)
    assert (json.loads((checked := cli("check", "--json")).out), "is paused" in checked.err) == ([], True)
    assert cli("resume").out.startswith("Ended the pause of everything. The class 'crm' is paused")
    assert cli("resume").out.startswith("There was no pause of everything.")
    assert "waits for the end of the pause of its class 'crm'" in (shown := cli("show", "job").out)
    assert "asched resume crm" in shown
    assert cli("resume", "crm").out == "Ended the pause of the class 'crm'."
    assert s.wait_job("job").status == "SUCCEEDED"
    assert (refused := cli("pause", "cmr")).status == 2
    assert "no class named 'cmr'" in refused.err


def test_classes_batches_and_what_holds_a_job(s, cli):
    for key, count in (("big", 5), ("small\x1b[0m", 3), ("tiny", 2)):
        s.submit_batch([call("add", n) for n in range(count)], name=key[:3], job_class="crm", limit_key=key)
    eventually(lambda: len(s.job_run_details()) == 3)
    listed = cli("classes", "--keys", "2").out
    assert re.search(r"crm 0 7 \d+ seconds? each key 1 per day", listed)
    assert listed.endswith(r"crm big 0 4 crm small\x1b[0m 0 2 crm (the rest) 0 1")
    [load] = json.loads(cli("classes", "--json").out)
    assert (load["job_class"]["key_rate"], load["waiting"], len(load["keys"])) == ({"count": 1, "per": "P1D"}, 7, 3)
    assert re.search(r"sma 3 2 1 0 .* tin 2 1 1 0 .* These are the newest 2", cli("batches", "-n", "2").out)
    assert [each["pending"] for each in json.loads(cli("batches", "BIG", "--json").out)] == [4]
    assert "the key_rate of its key 'big' in its class 'crm', 1 per day, which allows" in cli("show", "big[4]").out
    assert re.search(r"the next start at [-\d]+ [:\d]+ CES?T\.", cli("show", "big[4]").out)
    assert [len(json.loads(cli(verb, "--batch", "big", "--json").out)) for verb in ("jobs", "runs")] == [4, 1]

    assert cli("set", "crm", "key_rate=3 per day", "rate=100/h", "key_concurrency=2").status == 0
    assert s.get("crm") == JobClass("crm", key_rate=Rate(3, DAY), rate=Rate(100, HOUR), key_concurrency=2)
    eventually(lambda: len(s.job_run_details()) == 8)
    assert "Write one such as 60/m" in cli("set", "crm", "rate=60").err
    assert cli("drop", "--batch", "big", "--yes").out.endswith("Dropped 2 jobs.")


def test_backfill_counts_and_asks(s, cli):
    s.create(Job("report", "add", repeat_interval="0 2 * * *", enabled=False))
    asked = "report has 3 occurrences from 2024-03-01 00:00:00 CET to 2024-03-03 23:59:59 CET. Run it 3 times? [y/N]"
    assert cli("backfill", "report", "2024-03-01", "3 March 2024", stdin="n\n") == (
        1,
        f"{asked} Nothing was changed.",
        "",
    )
    assert "has 2 occurrences" in cli("backfill", "report", "2024-03-01", "2024-03-03 00:00", stdin="n\n").out
    assert cli("backfill", "report", "2024-03-01 03:00", "2024-03-01").out.startswith("report has 0 occurrences")
    assert "in the future" in cli("backfill", "report", "2024-03-01", "tomorrow").err
    for month in ("2024-03", "March 2024", "2024"):
        assert "Write its last day" in cli("backfill", "report", "2023-01", month).err
    assert s.job_log("report") == []
    s.pause()
    assert "Began a backfill of 3 runs" in cli("backfill", "report", "2024-03-01", "2024-03-03", "--yes").out
    assert "Its backfill has 3 runs left, from 2024-03-01 02:00:00 CET" in cli("show", "report").out
    assert "give it up with `asched stop`" in cli("backfill", "report", "yesterday", "today").err
    assert cli("stop", "report").out == "Told report to stop. Its backfill is given up, with 3 runs left."
    cli("backfill", "report", "2024-03-01", "2024-03-03", "--yes")
    s.resume()
    eventually(lambda: not s.get_job("report").backfill_left)
    expected = [datetime(2024, 3, day, 1, tzinfo=UTC).isoformat() for day in (1, 2, 3)]
    assert [run.result for run in s.job_run_details("report")] == expected


def test_simulate_obeys_the_stores_limits_pauses_and_batches(s, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    s.create(JobClass("held"))
    s.pause("held")
    s.submit("add", name="paused", job_class="held")
    s.submit_batch(["add"] * 3, then="add", name="b", job_class="crm", limit_key="k")
    s.wait_job("b[0]")

    def left_after(length):
        ended = asched("simulate", "app:scheduler", "--from-store", "--for", length, "--json", cwd=tmp_path)
        return [job["name"] for job in json.loads(ended.stdout)["jobs"]]

    assert left_after("23h") == ["paused", "b[then]", "b[1]", "b[2]"]
    assert left_after("49h") == ["paused"]
    table = asched("simulate", "app:scheduler", "--from-store", "--for", "25h", cwd=tmp_path).stdout
    assert re.search(r"b\[1\] +1 +0 +\(dropped\)", table)
    assert "paused waits for the end of the pause of its class" in table
