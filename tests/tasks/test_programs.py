"""Programs, commands, SQL and credentials."""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support import DAY, SECOND, eventually, soon

from asched import Chain, Command, InvalidValueError, Job, Program, Scheduler, Sql, Step, current_run
from asched.tasks.builtin import command

SECRET = 'op"en\\sesame'


@pytest.fixture
async def s(tmp_path):
    credentials = {"Smtp": SECRET, "pair": ("someone", b"hunter22")}
    async with Scheduler(tmp_path / "jobs.db", credentials=credentials, drain=0 * SECOND) as scheduler:
        yield scheduler


async def run(s, task, arguments=(), **attributes):
    s.task(task, name=await s.generate_job_name("task"))
    return await s.wait_job(await s.submit(task, arguments, **attributes))


@pytest.mark.parametrize(
    ("defaults", "given", "result"),
    [
        ([1, 2], [], [1, 2]),
        ([1, 2], [5], [5, 2]),
        ({"a": 1, "b": 2}, {"b": 5}, [1, 5]),
        ([1], {"a": 3, "b": 4}, [3, 4]),
    ],
)
async def test_a_job_overrides_the_defaults_of_its_program(s, defaults, given, result):
    s.task(lambda a, b: [a, b], name="pair")
    await s.create(Program("p", "pair", arguments=defaults), Job("j", program_name="p", arguments=given))
    assert (await s.wait_job("j")).result == result


async def test_a_program_is_checked_against_its_jobs_and_fails_them_while_disabled(s):
    s.task(lambda a: a, name="echo")
    await s.create(Program("p", "echo", arguments=[1]), Job("j", program_name="p", start_date=s.now() + DAY))
    with pytest.raises(InvalidValueError, match=r"Job 'j'.*missing \['a'\]"):
        await s.set_attribute("p", arguments=None)
    with pytest.raises(InvalidValueError, match="program_name and job_action"):
        await s.set_attribute("j", job_action="echo")
    await s.disable("p")
    assert "the program 'p' is disabled" in (await s.run_job("j")).error
    await s.enable("p")
    assert (await s.run_job("j")).result == 1


async def test_a_command_gets_its_folder_environment_and_arguments(s, tmp_path):
    script = 'pwd; echo "$GREETING $0 $1" >&2; test -n "$PATH"'
    done = await run(s, Command(["sh", "-c", script], cwd=tmp_path, env={"GREETING": "hi"}), ["007; *", 1.5])
    assert (done.status, done.output) == ("SUCCEEDED", f"{tmp_path}\nhi 007; * 1.5\n")


async def test_the_end_of_a_long_output_is_kept(s):
    done = await run(s, Command([sys.executable, "-c", r"import os; os.write(1, b'a' * 10**6 + b'\xff\0z'); exit(9)"]))
    assert (done.error_code, done.output[-4:]) == (9, "a\ufffd\ufffdz")
    assert 65_000 < len(done.output) <= 65_536


async def test_a_missing_program_fails_its_run(s):
    assert "FileNotFoundError" in (await run(s, Command(["no-such-program"]))).error


def alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


@pytest.mark.parametrize("how", ["stop", "timeout", "shutdown"])
async def test_the_whole_process_group_ends_even_if_it_ignores_sigterm(tmp_path, monkeypatch, how):
    monkeypatch.setattr(command, "_TERM_SECONDS", 0.2)
    async with Scheduler(":memory:", drain=0 * SECOND) as s:
        s.task(
            Command(["sh", "-c", "trap '' TERM; sleep 600 & echo $! > pid.new; mv pid.new pid; wait"], cwd=tmp_path),
            name="c",
        )
        name = await s.submit("c", timeout=2 * SECOND if how == "timeout" else None)
        await asyncio.to_thread(eventually, (tmp_path / "pid").exists)
        if how == "stop":
            await s.stop_job(name)
        if how != "shutdown":
            assert (await s.wait_job(name)).status == ("STOPPED" if how == "stop" else "FAILED")
    assert eventually(lambda: not alive(int((tmp_path / "pid").read_text())))


async def test_a_daemon_that_a_command_leaves_does_not_keep_its_run_open(s):
    pid = int((await run(s, Command(["sh", "-c", "sleep 600 & echo $!"]))).output)
    assert alive(pid)
    os.kill(pid, 9)


async def test_sql_binds_its_arguments_and_is_all_or_nothing(s, tmp_path):
    with closing(sqlite3.connect(other := tmp_path / "other?.db", isolation_level=None)) as db:
        db.execute("CREATE TABLE t (a UNIQUE, b)")
        both = Sql(
            ["INSERT INTO t VALUES (?, '?;'); -- ?\n INSERT INTO t VALUES (?2, ?1)", "DELETE FROM t WHERE a = 0"], other
        )
        assert (await run(s, both, ["x'); DROP TABLE t; --", 2])).result == 2
        for statements in (
            "INSERT INTO t VALUES (:a, 1); INSERT INTO t VALUES (:a, 2)",
            "INSERT INTO t VALUES (:a, 1); COMMIT",
        ):
            assert (await run(s, Sql(statements, other), {"a": 3})).status == "FAILED"
        assert db.execute("SELECT * FROM t").fetchall() == [
            ("x'); DROP TABLE t; --", "?;"),
            (2, "x'); DROP TABLE t; --"),
        ]
    assert (await run(s, Sql("SELECT 1", tmp_path / "typo.db"))).status == "FAILED"
    assert not (tmp_path / "typo.db").exists()


async def test_a_timeout_interrupts_sql(s):
    endless = Sql("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n")
    assert "TimeoutError" in (await run(s, endless, timeout=0.05 * SECOND)).error


async def test_a_secret_reaches_neither_the_store_nor_the_log(s, tmp_path, caplog):
    async def careless():
        raise OSError(f"cannot log in with {current_run().credential!r}")

    runs = [
        await run(s, careless, credential_name="smtp"),
        await run(s, careless, credential_name="pair"),
        await run(s, lambda: {"url": f"x://{current_run().credential}@host"}, credential_name="smtp"),
        await run(s, Command(["sh", "-c", 'printf %s "$ASCHED_CREDENTIAL"']), credential_name="smtp"),
    ]
    assert [runs[2].result, runs[3].output] == [{"url": "x://***@host"}, "***"]
    recorded = caplog.text.encode() + b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert (b"cannot log in" in recorded, b"sesame" in recorded, b"hunter22" in recorded) == (True, False, False)


async def test_a_credential_that_the_node_lacks_fails_the_run(s):
    assert "Did you mean 'Smtp'?" in (await run(s, lambda: None, credential_name="smpt")).error


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Command("rm -rf x"), "No shell"),
        (lambda: Command(["a"], env={"A": 1}), "names to texts"),
        (lambda: Sql([]), "not SQL"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(InvalidValueError, match=cause):
        make()


async def test_a_steps_result_is_passed_on_unchanged_or_not_at_all():
    credentials = {"db": {"user": "orders", "password": "sesame"}, "raw": b"hunter22"}
    async with Scheduler(":memory:", credentials=credentials) as s:
        s.task(lambda text: text, name="echo")
        s.task(lambda: current_run().credential, name="leak")
        await s.create(Chain("c", [Step("a", "echo", arguments=["orders, hunter22"]), Step("b", "leak")]))
        await s.wait_job(await s.submit("c", name="j", credential_name="db"))
        runs = {run.step_name: run for run in await s.job_run_details("j")}
        assert (runs["a"].result, runs["b"].status) == ("orders, hunter22", "FAILED")
        assert (await s.wait_job(await s.submit("leak", credential_name="raw"))).result == "***"


async def test_sql_that_holds_the_stores_lock_can_be_stopped(s):
    def is_locked():
        with closing(sqlite3.connect(s._session.address, timeout=0.2)) as db, suppress(sqlite3.OperationalError):
            return not db.execute("BEGIN IMMEDIATE")
        return True

    s.task(
        Sql("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"), name="endless"
    )
    name = await s.submit("endless")
    assert await soon(lambda: s._engine.dispatcher.runner.attempts and is_locked())
    await s.stop_job(name)
    assert (await s.wait_job(name)).status == "STOPPED"
