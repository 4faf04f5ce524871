"""`submit`, and the commands that take filters."""

import asyncio
import io
import json
from datetime import UTC, datetime

import pytest
from support import DAY, HOUR, MINUTE, eventually

from asched import Job, JobClass, Retry, RetryAfter, Scheduler, current_run


@pytest.fixture
def s(tmp_path, monkeypatch):
    """The blocking calls of a node that runs on a thread of its own."""
    monkeypatch.setenv("ASCHED_STORE", str(tmp_path / "jobs.db"))
    scheduler = Scheduler(tmp_path / "jobs.db")
    scheduler.declare(JobClass("crm"))

    @scheduler.task(timeout=HOUR, job_class="crm")
    async def add(a: int = 0, b: int = 0):
        return a + b

    @scheduler.task
    async def bad():
        raise OSError("no route")

    @scheduler.task
    async def busy():
        current_run().progress(1500, 6000)
        await asyncio.Event().wait()

    @scheduler.task
    async def limited():
        if current_run().attempt == 1:
            raise RetryAfter(DAY)

    with scheduler:
        yield scheduler.sync
        for job in scheduler.sync.jobs("running"):
            scheduler.sync.drop(job.name, force=True, missing_ok=True)


def fail(s, *names, **attributes):
    for name in names:
        s.wait_job(s.submit("bad", name=name, **attributes))


def names(s):
    return [job.name for job in s.jobs()]


def test_drop_by_filter_counts_and_asks(s, cli):
    fail(s, "mail 1", "mail 2", "mailbox")
    drop = ("drop", "--state", " Failed", "--prefix", "MAIL ")
    asked = "2 jobs match. Running and declared jobs do not count. Drop them? [y/N]"
    for answer in ("n\n", "\n", "yep\n"):
        assert cli(*drop, stdin=answer) == (1, f"{asked} Nothing was changed.", "")
    for no_input in ("", None):
        unanswered = cli(*drop, stdin=no_input)
        assert (unanswered.status, "Pass --yes" in unanswered.err) == (2, True)
    assert names(s) == ["mail 1", "mail 2", "mailbox"]
    assert cli(*drop, stdin=" YES \n") == (0, f"{asked} Dropped 2 jobs.", "")
    assert names(s) == ["mailbox"]
    assert cli(*drop) == (0, "No job matches. Running and declared jobs do not count.", "")


def test_it_says_when_fewer_were_changed_than_matched(s, cli):
    fail(s, "a", "b")

    class SlowPerson(io.StringIO):
        def readline(self):
            s.drop("a")
            return "y\n"

    assert "Dropped 1 of 2 jobs. The rest have started" in cli("drop", "--task", "bad", stdin=SlowPerson()).out


def test_retry_by_filter_and_by_name(s, cli):
    fail(s, "a", "b", "other")
    assert cli("retry", "--search", "A", "--task", "BAD", "--yes").out.endswith("Retried 1 job.")
    s.wait_job("a")
    assert cli("retry", "B").out.startswith("Retried B.")
    s.wait_job("b")
    assert [job.run_count for job in s.jobs()] == [2, 2, 1]
    s.submit("add", name="later", delay=DAY)
    refused = cli("retry", "later")
    assert (refused.status, "`asched run-job later` runs it now" in refused.err) == (2, True)


def test_retry_ends_the_wait_of_a_one_off_job(s, cli):
    s.submit("limited", name="j")
    eventually(lambda: s.jobs("retry scheduled"))
    assert "asched retry j" in cli("show", "j").out
    assert cli("retry", "j").status == 0
    run = s.wait_job("j")
    assert (run.status, run.attempt) == ("SUCCEEDED", 2)


def test_a_name_or_filters_but_not_both_or_neither(s, cli):
    fail(s, "a")
    for arguments, cure in [
        (["drop"], "Pass a NAME, or some of --state"),
        (["retry", "--yes"], "Pass a NAME, or some of --state"),
        (["drop", "a", "--state=failed"], "Pass a name or filters"),
        (["retry", "a", "--class=crm"], "Pass a name or filters"),
        (["drop", "--state=failed", "--force", "--yes"], "--force is for one NAME"),
        (["drop", "--state=failed", "--prefix=", "--yes"], "--prefix is empty"),
        (["drop", "--state=faild", "--yes"], "Did you mean 'FAILED'"),
        (["drop", "absent"], "There is no job or definition named 'absent'"),
    ]:
        result = cli(*arguments)
        assert (result.status, cure in result.err) == (2, True), result
    assert cli("drop", "absent", "--missing-ok") == (0, "Nothing is named absent, so nothing was dropped.", "")
    assert cli("drop", "a", "--missing-ok") == (0, "Dropped a.", "")


def test_listing_by_filter(s, cli):
    fail(s, "x bad")
    s.submit("add", name="x add", delay=DAY)
    s.wait_job(s.submit("add", name="done"))
    for option, expected in [("--task=Bad", ["x bad"]), ("--class=CRM", ["x add"]), ("--prefix=X ", names(s))]:
        assert [job["name"] for job in json.loads(cli("jobs", option, "--json").out)] == expected
    assert [run["job_name"] for run in json.loads(cli("runs", "--status= failed", "--json").out)] == ["x bad"]
    assert (cli("runs", "--status=stopped").out, cli("jobs", "--task=busy").out) == (
        "No run matches.",
        "No job matches.",
    )


def test_submit_takes_arguments_and_attributes_as_typed(s, cli):
    words = [' {"a": 1} ', "Max-Failures = 4", "restart_on_failure=3x5m", "comments=[a=b]"]
    name = cli("submit", " ADD ", *words, "start_date=2 Jan 2100 09:00", "timezone=europe/berlin").out
    job = s.get_job(name)
    assert (job.arguments, job.max_failures, job.restart_on_failure) == ({"a": 1}, 4, Retry(3, 5 * MINUTE))
    assert (job.comments, job.timeout, job.job_class) == ("[a=b]", HOUR, "crm")
    assert job.next_run_date == datetime(2100, 1, 2, 8, tzinfo=UTC)


def test_submit_keeps_or_replaces(s, cli):
    submit = ("submit", "add", "--name=j", "--delay=1 Day")
    assert cli(*submit, "[1]") == (0, "j", "")
    assert "pass --if-exists keep or --if-exists replace" in cli(*submit, "[2]").err
    assert cli(*submit, "[2]", "--if-exists= Keep") == (0, "j", "A job of that name exists, and was kept as it is.")
    assert json.loads(cli(*submit, "--if-exists=keep", "--json").out) == {"name": "j", "created": False, "run": None}
    assert s.get_job("j").arguments == [1]
    assert cli(*submit, "[3]", "--if-exists=replace", "--max-delay=1h") == (0, "j", "")
    job = s.get_job("j")
    assert (job.arguments, job.next_run_date <= datetime.now(UTC) + HOUR) == ([3], True)


def test_submit_waits(s, cli):
    done = cli("submit", "add", "[2, 3]", "--wait", "--json")
    assert (done.status, json.loads(done.out)["run"]["result"]) == (0, 5)
    failed = cli("submit", "bad", "--name=j", "--wait")
    assert (failed.status, "OSError: no route j FAILED in" in failed.out) == (1, True)


def test_submit_refuses_bad_input_and_makes_nothing(s, cli):
    for arguments, cure in [
        (["addd"], "Did you mean 'add'"),
        (["add", "{a: 1}"], "is not JSON"),
        (["add", "7"], "Put it in a list"),
        (["add", "[1,", "2]"], "one quoted list or object"),
        (["add", "[1]", "arguments=[2]"], "Leave one out"),
        (["add", "timout=1m"], "Did you mean 'timeout'"),
        (["add", "connection=x"], "has no attribute 'connection'"),
        (["add", "timeout=5"], "Write a number and a unit"),
        (["add", "name=j"], "Pass --name"),
        (["add", "job_class=absent"], "no JobClass named 'absent'"),
        (["add", "--delay=soon"], "--delay 'soon' is not a duration"),
        (["add", "--delay=1h", "start_date=tomorrow"], "--delay and start_date="),
        (["add", "--if-exists=skip"], "Write error, keep or replace"),
        (["add", "--if-exists=keep"], "Pass --name"),
        (["add", "--name=j", "--max-delay=1h"], "--if-exists replace"),
        (["add", "--wait", "enabled=no"], "would never end"),
        (["add", "--wait", "repeat_interval=1h"], "--wait is for a job that runs once"),
    ]:
        result = cli("submit", *arguments)
        assert (result.status, result.out, cure in result.err) == (2, "", True), result
    assert (s.jobs(), s.job_log()) == ([], [])


def test_show_has_progress(s, cli):
    s.submit("busy", name="j")
    eventually(lambda: any(run.done for run in s.running_jobs()))
    assert "progress 1,500 of 6,000 (25%)" in cli("show", "j").out


def test_clearing_an_attribute_brings_back_the_tasks(s, cli):
    s.create(Job("j", "add", delay=DAY, timeout=MINUTE))
    assert "timeout 0:01:00 job_class crm (the task's)" in cli("show", "j").out
    cli("set", "j", "timeout=")
    assert (s.get("j").timeout, s.get_job("j").timeout) == (None, HOUR)
    assert "timeout 1:00:00 (the task's)" in cli("show", "j").out


def test_set_delay_counts_from_when_the_job_was_made(s, cli):
    s.create(Job("j", "add", delay=DAY))
    first = s.get_job("j").next_run_date
    cli("set", "j", "delay=2d")
    assert s.get_job("j").next_run_date == first + DAY
    s.submit("add", name="dated", delay=DAY)
    assert "clear it with ATTRIBUTE= and no value" in cli("set", "dated", "delay=2d").err
    assert cli("set", "dated", "delay=2d", "start_date=").status == 0
    assert s.get_job("dated").delay == 2 * DAY
