"""A scheduler that is written in TOML."""

import json
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime
from textwrap import dedent

import pytest
from support import DAY, HOUR, MINUTE, asched

from asched import InvalidValueError, Rate, Retry, Scheduler


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write_and_load(text):
        (tmp_path / "jobs.toml").write_text(dedent(text), encoding="utf-8")
        return Scheduler.from_file(tmp_path / "jobs.toml")

    return write_and_load


async def test_attributes_are_written_as_asched_set_takes_them_or_as_toml_values(sim, load):
    scheduler = load("""
        TimeZone = "europe/berlin"
        [defaults]
        max_failures = 3
        jitter = "1s"
        schedule_limit = "5m"
        [classes.crm]
        key_rate = "60/m"
        [schedules.often]
        repeat_interval = "90 minutes"
        [windows.night]
        repeat_interval = "0 22 * * *"
        duration = "8h"
        [jobs.a]
        shell = "true"
        Repeat-Interval = "30 2 * * *"
        start_date = 2030-03-01
        end_date = "1 July 2030 09:00"
        restart_on_failure = "3x5m"
        catch_up = "yes"
        job_class = "crm"
        blackout = "night"
        [jobs.b]
        command = ["sleep", 1]
        schedule_name = "often"
        max_failures = "none"
        [jobs.c]
        shell = "true"
        event = "job_failed"
    """)
    for name in "abc":
        sim.stand_in(name)
    async with scheduler:
        a, b, c = await scheduler.jobs()
        assert (await scheduler.get("crm")).key_rate == Rate(60, MINUTE)
        assert (await scheduler.get("often")).repeat_interval == 1.5 * HOUR
    assert (a.start_date, a.end_date) == (datetime(2030, 2, 28, 23, tzinfo=UTC), datetime(2030, 7, 1, 7, tzinfo=UTC))
    assert (a.restart_on_failure, a.catch_up, a.max_failures, a.declared) == (Retry(3, 5 * MINUTE), True, 3, True)
    assert (b.max_failures, c.max_failures, c.jitter, c.schedule_limit) == (None, 3, None, None)


async def test_each_kind_of_action_runs_beside_the_file(load, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter22")
    (tmp_path / "file_tasks.py").write_text("def double(n: int): return 2 * n")
    with closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.execute("CREATE TABLE t (x)")
    scheduler = load("""
        credentials.api = "${TOKEN}"
        [defaults]
        enabled = false
        env = { A = "1", B = "2" }
        [jobs.shell]
        shell = 'echo "${PWD##*/} $A$B $1 $ASCHED_JOB ${#ASCHED_CREDENTIAL} $(cat)"'
        env.B = 3
        stdin = "in"
        arguments = ["$(no shell reads this)"]
        credential_name = "api"
        [programs.insert]
        sql = ["INSERT INTO t VALUES (:x)", "VACUUM"]
        database = "app.db"
        autocommit = true
        [chains.both.steps.first]
        action = "insert"
        arguments = { x = 1 }
        [chains.both.steps.second]
        task = "file_tasks:double"
        arguments = "[21]"
        after = "first"
        [jobs.chain]
        job_action = "both"
    """)
    async with scheduler:
        output = (await scheduler.run_job("shell")).output
        await scheduler.run_job("chain")
        results = {run.step_name: run.result for run in await scheduler.job_run_details("chain")}
    assert output == f"{tmp_path.name} 13 $(no shell reads this) shell 8 in\n"
    assert (results["first"], results["second"]) == (1, 42)
    assert b"no shell reads" in (stored := (tmp_path / "jobs.db").read_bytes())
    assert (b"echo" in stored, b"INSERT INTO t" in stored, b"hunter22" in stored) == (False, False, False)


async def test_a_command_gets_the_event_in_variables(load):
    scheduler = load("""
        [jobs.backup]
        shell = "exit 3"
        enabled = false
        [jobs.page]
        event = "job_failed"
        max_runs = 1
        shell = 'echo "$ASCHED_EVENT|$ASCHED_EVENT_JOB|$ASCHED_EVENT_REASON|$ASCHED_EVENT_PAYLOAD"'
    """)
    async with scheduler:
        await scheduler.run_job("backup")
        *variables, payload = (await scheduler.wait_job("page")).output.split("|")
    reason = "JobError: sh exited with status 3"
    assert (variables, json.loads(payload)) == (["job_failed", "backup", reason], {"reason": reason})


async def test_a_start_date_that_moves_with_the_clock_is_still_a_change(sim, load):
    for day in (10, 11):
        async with load(f'jobs.a = {{ shell = "true", start_date = 2030-01-{day} }}') as scheduler:
            assert (await scheduler.get_job("a")).next_run_date.day == day
        await sim.advance(seconds=DAY.total_seconds())


def test_a_password_from_the_environment_may_hold_any_character(load, monkeypatch):
    monkeypatch.setenv("PASSWORD", "p@ss/#w")
    monkeypatch.setenv("HOST", "db:5433")
    store = load('store = "postgresql://app:${PASSWORD}@${HOST}/shop"')._settings.store
    assert store.secret == "postgresql://app:p%40ss%2F%23w@db:5433/shop"


def test_only_a_dry_run_does_without_the_variables(tmp_path):
    (tmp_path / "jobs.toml").write_text('store = "${NO_SUCH_URL}"\njobs.a = { sql = "x", repeat_interval = "@daily" }')
    assert "store: the environment has no NO_SUCH_URL" in asched("run", "jobs.toml", cwd=tmp_path).stderr
    assert asched("simulate", "jobs.toml", "--for", "2d", cwd=tmp_path).returncode == 0


JOB = '[jobs.a]\nshell = "true"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[job.a]", "job: there is no such key. Did you mean 'jobs'?"),
        ('timezone = "Berlin"', "timezone: timezone='Berlin' is not a known time zone"),
        ("[[jobs]]", "jobs: each needs a table under its own name. Write [jobs.NAME]"),
        ('[jobs]\na = "true"', "[jobs], a: it must be a table"),
        ("[jobs.a]", "[jobs.a]: it says nothing about what to run"),
        ('[jobs.hr.pay]\nshell = "x"', "[jobs.hr], pay: there is no such key."),
        (JOB + "timout = 5", "[jobs.a], timout: there is no such key. Did you mean 'timeout'?"),
        (JOB + "timeout = 5", "[jobs.a], timeout: timeout '5' is not a duration"),
        (JOB + "timeout = 1h", "[jobs.a], timeout: this is not TOML"),
        (JOB + "max_failures = 0", "[jobs.a], max_failures: max_failures=0 is not allowed"),
        (JOB + 'repeat_interval = "61 * * * *"', "[jobs.a], repeat_interval: repeat_interval, at character 1"),
        (JOB + 'repeat_interval = "0 0 31 2 *"', "[jobs.a], repeat_interval: repeat_interval='0 0 31 2 *' can never"),
        (JOB + 'start_date = "tomorrow"', "[jobs.a], start_date: 'tomorrow' would mean another time at each start"),
        (JOB + "start_date = 09:00:00", "[jobs.a], start_date: '09:00:00' would mean another time"),
        (JOB + 'job_class = "crm"', "[jobs.a], job_class: there is no JobClass named 'crm'"),
        (JOB + 'event = "x"\nrepeat_interval = "@daily"', "[jobs.a], event: event and repeat_interval exclude"),
        (JOB + 'sql = "x"', "[jobs.a], sql: shell and sql both say what runs"),
        (JOB + "autocommit = true", "[jobs.a], autocommit: it goes with sql"),
        (JOB + "env.A = 1.5", "[jobs.a], env: the value of A must be text"),
        (JOB + "[classes.A]", "[jobs.a]: [classes.A] has that name too"),
        ('[jobs.a]\ncommand = "ls -l"', "[jobs.a], command: it must be a list"),
        ('[jobs.a]\ntask = "no_such_module:f"', "[jobs.a], task: no_such_module:f cannot be imported"),
        ('[jobs.a]\ntask = "os:getcwd"\narguments = [1]', "[jobs.a], arguments: arguments do not fit"),
        ('[defaults]\nshell = "x"', "[defaults], shell: there is no such key"),
        ('[windows.w]\nrepeat_interval = "@daily"', "[windows.w], duration: it is missing"),
        ('[chains.c.steps.a]\nshell = "x"\ntimeout = "soon"', "[chains.c.steps.a], timeout: "),
        ('[chains.c]\nrules = [{ condition = "TRUE" }]', '[chains.c."rules 1"], action: it is missing'),
        ("a = " + "[" * 60 + "]" * 60, "nested past the limit of 50"),
        ("a = " + "[" * 60_000, "nested past the limit of 50"),
        ("a." * 60_000 + "a = 1", "nested past the limit of 50"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_mistake_names_the_file_the_table_and_the_key(load, tmp_path, text, message):
    with pytest.raises(InvalidValueError) as refusal:
        load(text)
    assert str(refusal.value).startswith(str(tmp_path / "jobs.toml"))
    assert message in str(refusal.value)
    assert [each.name for each in tmp_path.iterdir()] == ["jobs.toml"]


def test_the_file_is_utf_8_with_or_without_a_mark(tmp_path):
    path, text = tmp_path / "jobs.toml", f"# été\r\n{JOB}"
    path.write_bytes(text.encode("utf-8-sig"))
    assert Scheduler.from_file(path).task_names == ["a"]
    path.write_bytes(text.encode("cp1252"))
    with pytest.raises(InvalidValueError, match="Save it as UTF-8"):
        Scheduler.from_file(path)


async def test_a_job_whose_dates_have_passed_does_not_keep_the_file_from_loading(sim, load):
    for state in ("SCHEDULED", "COMPLETED"):
        sim.stand_in("a")
        async with load(JOB + 'repeat_interval = "FREQ=YEARLY;BYDATE=20300102"') as scheduler:
            assert (await scheduler.get_job("a")).state == state
            await sim.advance(days=2)
