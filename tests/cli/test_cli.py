import asyncio
import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support import asched

from asched import InvalidValueError, Scheduler
from asched.core.definitions.text import read_date, read_duration

APP = """
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from asched import Job, Scheduler

print("imported")

@asynccontextmanager
async def lifespan():
    Path("lifespan ran").touch()
    yield

scheduler = Scheduler("jobs.db", timezone="Europe/Berlin", lifespan=lifespan)
nowhere = Scheduler("missing/jobs.db")

@scheduler.job("FREQ=DAILY;BYHOUR=2", max_failures=3)
def report():
    print("reporting")
    Path("task ran").touch()

scheduler.declare(Job("[bold]twin", report, repeat_interval=timedelta(hours=1)))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "broken.py").write_text("import asched\nasched.Job('j', 'work', max_runs=0)")
    (tmp_path / "needy.py").write_text("import no_such_library")
    return tmp_path


def made(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".py")


def test_simulate_is_a_dry_run(folder):
    options = ["--for", "30d", "--start", "2030-01-01", "--fail", "REPORT", "--takes", "[bold]twin=90m", "--json"]
    report, twin = json.loads(asched("simulate", "app:scheduler", *options, cwd=folder).stdout)["jobs"]
    assert (report["state"], report["run_count"], report["last_start_date"]) == ("BROKEN", 3, "2030-01-03T01:00:00Z")
    assert (twin["state"], twin["run_count"], twin["total_failures"]) == ("RUNNING", 480, 0)
    assert made(folder) == []


def test_execute_calls_the_code_but_opens_no_store(folder):
    result = asched("simulate", "app.py:scheduler", "--for", "1d", "--execute", "--json", cwd=folder)
    assert len(json.loads(result.stdout)["jobs"]) == 2
    assert made(folder) == ["lifespan ran", "task ran"]


def test_the_report_has_a_line_and_a_timeline_for_each_job(folder):
    result = asched("simulate", "app:scheduler", "--for=30d", "--start=1 Jan 2030", "--fail=report", cwd=folder)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[0] == "From 2030-01-01 00:00 to 2030-01-31 00:00 (Europe/Berlin)"
    assert lines[3:5] == ["report 3 3 BROKEN |xxB |", f"[bold]twin 721 0 SCHEDULED |{'+' * 30}|"]


def test_the_seed_decides_failures_and_faults_on_several_nodes(folder):
    def twin(seed):
        options = ["--for=10d", "--start=2030-01-01", "--fail=[bold]twin = 20 %", "--nodes=3", "--faults", "--json"]
        return json.loads(asched("simulate", "app:scheduler", *options, f"--seed={seed}", cwd=folder).stdout)["jobs"][1]

    first, again, other = twin(1), twin(1), twin(2)
    assert first == again != other
    assert 0.1 < first["total_failures"] / first["run_count"] < 0.3


def test_the_page_says_what_collides_and_keeps_names_as_text(folder):
    (folder / "app.py").write_text(APP.replace("[bold]twin", "<b>twin"))
    options = ["--for=3d", "--start=2030-01-01", "--takes=report=10m", "--takes=<b>twin=5m", "--html=out.html"]
    asched("simulate", "app:scheduler", *options, cwd=folder)
    page = (folder / "out.html").read_text()
    assert "<td>&lt;b&gt;twin, report<td>3 times<td>Tue 2030-01-01 02:00<td>5 minutes\n" in page
    assert not re.search("<b>|<script|https?:", page)


def test_from_store_starts_from_the_stored_jobs_and_leaves_the_file_alone(folder):
    async def fill():
        async with Scheduler(folder / "jobs.db", execute=False) as s:
            s.task(lambda: None, name="report")
            await s.submit("report", name="stored", start_date=datetime(2100, 1, 2, tzinfo=UTC))

    asyncio.run(fill())
    before = (folder / "jobs.db").read_bytes()
    result = asched("simulate", "app:scheduler", "--for=3d", "--start=2100-01-01", "--from-store", cwd=folder)
    assert "stored 1 0 (dropped)" in " ".join(result.stdout.split())
    assert (made(folder), (folder / "jobs.db").read_bytes()) == (["jobs.db"], before)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run app", "Write MODULE:NAME"),
        ("run ap:scheduler", "Did you mean 'app'?"),
        ("run app:schedular", "Did you mean app:scheduler?"),
        ("run app:report", "is a function, not a Scheduler"),
        ("run broken:scheduler", "broken.py, line 2: InvalidValueError: Job 'j': max_runs=0"),
        ("run needy:scheduler", "No module named 'no_such_library'"),
        ("run app:nowhere", "Check that its folder exists"),
        ("next FREQ=DAYLY", "Did you mean 'DAILY'?"),
        ("next @daily --after 3/4/31", "could mean"),
        ("next @daily --timezone Mars", "not a known time zone"),
        ("simulate app:scheduler", "--for"),
        ("simulate app:scheduler --for 30", "a number and a unit"),
        ("simulate app:scheduler --for 0s", "above zero"),
        ("simulate app:scheduler --for 1d --fail reprot", "Did you mean 'report'?"),
        ("simulate app:scheduler --for 1d --fail report=0.2", "report=20%"),
        ("simulate app:scheduler --for 1d --fail report=nan%", "report=20%"),
        ("simulate app:scheduler --for 1d --from-store", "There is no store at jobs.db"),
        ("simulate app:scheduler --for 1d --html missing/out.html", "cannot be written"),
        ("simulate app:scheduler --for 1d --takes 10m", "JOB=DURATION"),
        ("simulate app:scheduler --for 1d --start 01/02/2030", "2030-01-02 or 2030-02-01"),
    ],
)
def test_a_wrong_call_gets_one_message_and_status_2(folder, arguments, cause):
    result = asched(*arguments.split(), cwd=folder)
    assert (result.returncode, made(folder)) == (2, [])
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("text", ["90m", "1h30m", " 1.5 Hours ", "1 hour, 30 min", "5400S"])
def test_durations(text):
    assert read_duration("--for", text) == timedelta(minutes=90)


def berlin(text):
    return read_date("--start", text, ZoneInfo("Europe/Berlin"), datetime(2030, 1, 31, 12, tzinfo=UTC))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2030-02-03", "2030-02-03T00:00:00+01:00"),
        ("2030-02-03t04:05z", "2030-02-03T04:05:00+00:00"),
        ("2030-02-03 04:05 UTC+2", "2030-02-03T04:05:00+02:00"),
        ("13.02.2030 9:30", "2030-02-13T09:30:00+01:00"),
        ("02/13/2030 9pm", "2030-02-13T21:00:00+01:00"),
        ("  july 4th, 2030", "2030-07-04T00:00:00+02:00"),
        ("March 2030", "2030-03-01T00:00:00+01:00"),
        ("Tomorrow 08:00", "2030-02-01T08:00:00+01:00"),
        ("31-JAN-2030 02.00.00.000000 PM +03:00", "2030-01-31T14:00:00+03:00"),
        ("18:00", "2030-01-31T18:00:00+01:00"),
    ],
)
def test_dates(text, expected):
    assert berlin(text).isoformat() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2030-10-27 02:30", "comes twice"),
        ("2030-03-31 02:30", "does not exist"),
        ("2030-02-30", "not a date"),
        ("2030-02-03 04:05 IST", "not a date"),
        ("", "not a date"),
    ],
)
def test_dates_that_are_no_single_instant(text, cause):
    with pytest.raises(InvalidValueError, match=cause):
        berlin(text)


def test_next_prints_iso_times_in_the_zone():
    options = ["--after", "30 March 2030 12:00", "--timezone", "europe/berlin", "-n", "2", "--json"]
    result = asched("next", "30 2 * * *", *options)
    assert json.loads(result.stdout) == ["2030-03-31T03:00:00+02:00", "2030-04-01T02:30:00+02:00"]


def test_next_says_when_a_job_would_break():
    lines = asched("next", "TRUNC(SYSDATE)+19/24", "--after", "2030-01-01").stdout.splitlines()
    assert lines[2] == "Tue 2030-01-01 19:00:00+00:00  UTC"
    assert lines[3].startswith("Then a job would turn BROKEN")


POLICY_APP = """
from datetime import timedelta
from pathlib import Path
from asched import Chain, Job, JobClass, Scheduler, Step

scheduler = Scheduler("jobs.db", credentials={"key": "a secret of some length"})

@scheduler.around
async def hook(run, proceed):
    Path("hook ran").touch()
    return await proceed()

@scheduler.task(job_class="one", destination_name="gpu", credential_name="key")
async def push(): ...

@scheduler.task(process=True)
def crunch():
    Path("task ran").touch()

scheduler.declare(JobClass("one", max_concurrency=1), Chain("both", [Step("a", push), Step("b", crunch, after="a")]))
scheduler.declare(*(Job(f"{each} job", each, repeat_interval="0 2 * * *") for each in ("push", "crunch", "both")))
"""


@pytest.mark.parametrize(("options", "files"), [([], []), (["--execute"], ["hook ran", "task ran"])])
def test_simulate_copes_with_task_defaults_hooks_and_process_tasks(folder, options, files):
    (folder / "policy.py").write_text(POLICY_APP)
    result = asched("simulate", "policy:scheduler", "--for=3d", "--start=2030-01-01", "--json", *options, cwd=folder)
    jobs = json.loads(result.stdout)["jobs"]
    assert [(job["run_count"], job["total_failures"]) for job in jobs] == [(3, 0)] * 3
    assert (jobs[0]["job_class"], jobs[0]["destination_name"], made(folder)) == ("one", "gpu", files)
