"""What `asched import` makes of Oracle scripts."""

from datetime import UTC, datetime

import pytest

from asched import InvalidValueError
from asched.sim import Simulation

DAILY = "repeat_interval => 'FREQ=DAILY;BYHOUR=2;BYMINUTE=0;BYSECOND=0', enabled => TRUE"


def job(name="j", action="'p'", rest=DAILY, kind="STORED_PROCEDURE"):
    return f"dbms_scheduler.create_job('{name}', '{kind}', {action}, {rest});"


def block(*lines):
    return "\n".join(["BEGIN", *lines, "END;", "/", ""])


@pytest.mark.parametrize(
    ("start", "times"),
    [
        (
            "TO_TIMESTAMP_TZ('01-MAR-2023 01.05.07,250000000 PM EUROPE/BERLIN', 'DD-MON-RRRR HH.MI.SSXFF AM TZR')",
            ["01-31 12:05:07", "02-01 12:05:07"],
        ),
        ("TO_TIMESTAMP_TZ('2020/07/01 23:00:00.000000 -05:00', 'yyyy/mm/dd hh24:mi:ss.ff tzr')", ["02-01 04:00"]),
        ("TIMESTAMP '2020-07-01 03:00:00 +00:00'", ["02-01 03:00"]),
        ("TIMESTAMP '2020-07-01 03:00:00 +02:00'", ["02-01 01:00"]),  # Oracle keeps the offset in winter too.
        ("TIMESTAMP '2020-07-01 03:00:00'", ["02-01 02:00"]),
        ("'28-APR-08 07.00.00 PM Australia/Sydney'", ["02-01 08:00"]),
        ("TO_DATE('05-JAN-99 04:00', 'DD-MON-RR HH24:MI')", ["02-01 03:00"]),
        ("SYSTIMESTAMP AT TIME ZONE 'Asia/Tokyo' + INTERVAL '90' MINUTE", ["01-31 11:30"]),
        ("CAST(TRUNC(SYSDATE) + 1 + 2/24 AS TIMESTAMP WITH TIME ZONE)", ["02-01 01:00"]),
        ("NULL", ["02-01 10:00"]),
    ],
)
def test_a_start_date_gives_the_time_of_day_and_the_zone(imported, start, times):
    rest = f"start_date => {start}, repeat_interval => 'FREQ=DAILY', enabled => TRUE"
    result = imported(job(rest=rest), zone="Europe/Berlin")
    assert (result.next["j"][: len(times)], result.flagged) == (times, [])


def test_the_file_runs_when_the_report_says(imported):
    result = imported(f"""
        -- CONNECT HR
        BEGIN
          dbms_scheduler.create_schedule('days_off', repeat_interval => 'FREQ=YEARLY;BYDATE=0201');
          dbms_scheduler.create_schedule('workdays', TIMESTAMP '2021-05-14 06:00:30 America/Chicago',
            'FREQ=DAILY;EXCLUDE=days_off', TIMESTAMP '2030-02-03 00:00:00 UTC');
          dbms_scheduler.create_window('night', NULL, NULL, 'FREQ=DAILY;BYHOUR=22', NULL, INTERVAL '2' HOUR);
          dbms_scheduler.create_program('prog', 'PLSQL_BLOCK', 'p;', 0, TRUE);
          dbms_scheduler.create_job('by_schedule', 'prog', 'workdays', 'DEFAULT_JOB_CLASS', TRUE);
          dbms_scheduler.create_job('by_window', 'SYS.NIGHT', 'PLSQL_BLOCK', 'p;', enabled => TRUE);
          dbms_scheduler.create_job('now', 'prog', SYSTIMESTAMP - 1, 'FREQ=HOURLY;INTERVAL=7', enabled => TRUE);
          {job("twice")}
          dbms_scheduler.set_attribute('hr.twice', 'max_runs', 2);
          {job("once", rest="start_date => SYSDATE + 1, enabled => TRUE")}
          dbms_job.submit(:n, 'p;', TO_DATE('2013-06-10 09:00', 'YYYY-MM-DD HH24:MI'), 'TRUNC(SYSDATE) + 1 + 9/24');
        END;
    """)

    async def main(sim):
        sim.stand_in("HR.prog (program)")
        for name in ("HR.by_window", "HR.twice", "HR.once", "DBMS_JOB$_1"):
            sim.stand_in(name)
        async with result.scheduler as scheduler:
            await sim.advance(days=5)
            return {each.name: await scheduler.job_run_details(each.name) for each in result.outcome.jobs}

    runs = Simulation(start=datetime(2030, 1, 31, 10, tzinfo=UTC)).run(main)
    assert (result.flagged, len(result.enabled)) == ([], 6)
    assert result.next["HR.by_schedule"] == ["01-31 12:00:30", "02-02 12:00:30"]
    assert {name: [run.actual_start_date for run in each[:3]] for name, each in runs.items()} == {
        each.name: each.next_runs for each in result.outcome.jobs
    }


@pytest.mark.parametrize(
    ("body", "sql"),
    [
        ("hr.pay.run", "CALL pay.run()"),
        ('"HR"."Pay" ();', 'CALL hr."Pay"()'),
        ("/* x */ BEGIN a; COMMIT; b(-1.5, NULL); END;", ["CALL a()", "CALL b(-1.5, NULL)"]),
        ("BEGIN a; EXCEPTION WHEN OTHERS THEN ROLLBACK; RAISE; END;", "CALL a()"),
        (
            "a(p_who => 'O''Hara; DROP TABLE t', p_on => true);",
            "CALL a(p_who => 'O''Hara; DROP TABLE t', p_on => TRUE)",
        ),
        ("a('C:\\', '');", "CALL a(E'C:\\\\', NULL)"),
        ("BEGIN NULL; END;", "SELECT 1"),
        ("offset;", 'CALL "offset"()'),
    ],
)
def test_calls_of_procedures_become_sql(imported, body, sql):
    result = imported(job(action=f"q'~{body}~'", kind="PLSQL_BLOCK"))
    assert (result.jobs["j"]["sql"], result.jobs["j"]["autocommit"], result.enabled) == (sql, True, ["j"])


@pytest.mark.parametrize(
    "body",
    [
        "a(SYSDATE - 30);",
        "BEGIN a; EXCEPTION WHEN OTHERS THEN NULL; END;",
        "DECLARE n NUMBER; BEGIN a(n); END;",
        'BEGIN\n  DELETE FROM t WHERE s = \'"""\';\nEND;',
        "next_date := SYSDATE + 1;",
        "a@remote;",
    ],
)
def test_logic_is_kept_as_it_is_and_its_job_is_disabled(imported, body):
    result = imported(block(job(action=f"q'~{body}~'", kind="PLSQL_BLOCK")))
    assert (result.jobs["j"]["sql"], result.enabled, result.flagged) == (body, [], [2])
    assert result.next["j"][0] == "02-01 02:00"


def test_arguments_are_bound_and_take_the_programs_defaults(imported):
    result = imported(
        block(
            "dbms_scheduler.create_program('prog', 'STORED_PROCEDURE', 'send', 3);",
            "dbms_scheduler.define_program_argument('prog', 1, 'who', 'VARCHAR2');",
            "dbms_scheduler.define_program_argument('prog', 2, 'days', 'NUMBER', 7);",
            "dbms_scheduler.define_program_argument('prog', 3, 'cc', 'VARCHAR2', NULL);",
            "dbms_scheduler.create_job('j', program_name => 'prog', repeat_interval => 'FREQ=HOURLY');",
            "dbms_scheduler.set_job_argument_value('j', 'WHO', q'[x'); --]');",
            "dbms_scheduler.enable('prog, j');",
        )
    )
    assert (result.file["programs"]["prog"]["sql"], result.flagged) == ("CALL send(?, ?, ?)", [])
    assert result.scheduler._registry._declared["j"].arguments == ["x'); --", 7, None]


def test_constants_and_guards_are_followed(imported):
    result = imported("""
        DEFINE hour = 4
        <<setup>>
        DECLARE
          c_name CONSTANT VARCHAR2(30) := 'TIDY';
          l_when VARCHAR2(99) DEFAULT 'FREQ=DAILY;';
          l_count NUMBER;
          e_missing EXCEPTION;
          PRAGMA EXCEPTION_INIT(e_missing, -27475);
          PROCEDURE forget(p VARCHAR2) IS BEGIN dbms_scheduler.drop_job(p); END;
        BEGIN
          l_when := l_when || 'BYHOUR=' || (&hour + 1);
          FOR r IN (SELECT CASE WHEN 1 = 1 THEN job_name END n FROM user_scheduler_jobs) LOOP
            dbms_scheduler.drop_job(r.n, force => TRUE);
          END LOOP;
          BEGIN dbms_scheduler.disable(c_name); EXCEPTION WHEN e_missing THEN dbms_scheduler.enable('x'); END;
          SELECT COUNT(*) INTO l_count FROM user_scheduler_jobs WHERE job_name = c_name;
          IF l_count > 0 THEN
            dbms_scheduler.set_attribute(c_name, 'max_runs', 1);
          ELSE
            dbms_scheduler.create_job(c_name, 'PLSQL_BLOCK', 'BEGIN' || CHR(10) || 'tidy; END;',
              repeat_interval => l_when, enabled => TRUE, comments => 'R&D');
          END IF;
          SELECT COUNT(*) INTO l_count FROM user_scheduler_jobs WHERE job_name = 'TIDY';
          IF l_count = 0 THEN dbms_scheduler.create_job(c_name, 'PLSQL_BLOCK', 'other;'); END IF;
          dbms_scheduler.run_job(c_name);
        END setup;
    """)
    tidy = {"repeat_interval": "FREQ=DAILY;BYHOUR=5", "sql": "CALL tidy()", "comments": "R&D", "autocommit": True}
    assert (result.jobs, result.flagged) == ({"TIDY": tidy}, [])
    assert "dbms_scheduler.run_job: an import runs nothing" in result.report


@pytest.mark.parametrize(
    ("lines", "flagged"),
    [
        (["IF is_live THEN", job(), "END IF;"], [3]),
        ([job(), "IF is_live THEN dbms_scheduler.drop_job('j'); END IF;"], [3]),
        ([job(), "dbms_scheduler.set_attribute('j', 'instance_id', 2);"], [3]),
        ([job(), "dbms_scheduler.set_attribute('j', 'repeat_interval', 'FREQ=NEVER');"], [3]),
        ([job(), "dbms_scheduler.set_attribute('j', 'end_date', SYSDATE - 1);"], [2]),
        ([job(), job()], [3]),
        ([job(rest=f"{DAILY}, job_class => 'missing'")], [2]),
        ([job(rest=f"{DAILY}, start_date => '03/04/2031'")], [2]),
        ([job(rest=f"{DAILY}, end_date => DATE '2020-01-01'")], [2]),
        ([job(rest="start_date => DATE '2020-01-01', enabled => TRUE")], [2]),
        ([job(rest="enabled => TRUE")], [2]),
        ([job(rest="repeat_interval => 'TRUNC(SYSDATE) + 12/24', enabled => TRUE")], [2]),
        ([job(rest="repeat_interval => 'TRUNC(SYSDATE) + 2/24', enabled => TRUE")], [2]),
        ([job(rest=f"number_of_arguments => 1, {DAILY}")], [2]),
        ([job(action="settings.action")], [2]),
        ([job(action="'missing'", kind="CHAIN")], [2]),
        (
            [
                "dbms_scheduler.create_program('prog', 'PLSQL_BLOCK', 'x := 1;', enabled => TRUE);",
                "dbms_scheduler.create_chain('c');",
                "dbms_scheduler.define_chain_step('c', 'a', 'prog');",
                job(action="'c'", kind="CHAIN"),
            ],
            [2, 3, 5],
        ),
        (
            [
                "dbms_scheduler.create_schedule('s', repeat_interval => 'FREQ=DAILY');",
                job(rest="schedule_name => 's', enabled => TRUE"),
                "dbms_scheduler.drop_schedule('s', TRUE);",
            ],
            [3, 4],
        ),
    ],
)
def test_a_job_that_would_not_run_as_before_stays_disabled(imported, lines, flagged):
    result = imported(block(*lines))
    assert (list(result.jobs), result.enabled, result.flagged) == (["j"], [], flagged)


def test_a_job_that_only_lacks_its_mail_stays_enabled(imported):
    result = imported(block(job(), "dbms_scheduler.add_job_email_notification('j', 'ops@example.org');"))
    assert (result.enabled, result.flagged) == (["j"], [3])


@pytest.mark.parametrize(
    "text",
    [
        f"CREATE OR REPLACE PACKAGE BODY b AS PROCEDURE p IS BEGIN\n{job()}\nEND; END b;",
        f"CREATE TRIGGER t AFTER INSERT ON x FOR EACH ROW BEGIN\n{job()}\nEND;",
        f"BEGIN WHILE TRUE LOOP\n{job()}\nEND LOOP; END;",
        f"DECLARE PROCEDURE p IS BEGIN\n{job()}\nEND; BEGIN p; END;",
        f"BEGIN\nEXECUTE IMMEDIATE q'[BEGIN {job()} END;]';\nEND;",
        f"BEGIN\n{job('&name')}\nEND;",
        "BEGIN\ndbms_scheduler.enable('elsewhere');\nEND;",
        "\n@@more_jobs.sql",
    ],
)
def test_what_defines_no_job_here_is_reported(imported, text):
    result = imported(f"--\n{text}\n{job('after')}")
    assert (result.enabled, list(result.jobs), result.flagged) == (["after"], ["after"], [3])


@pytest.mark.parametrize(
    "broken",
    [
        job("bad").replace("'p'", "'p"),
        job("bad").replace("'bad'", "bad'"),
        job("bad").replace(");", ";"),
        job("bad").replace(");", ""),
        job("bad").replace("'p'", "q'[p'"),
        job("bad").replace("enabled", "enabeld"),
        job("bad").replace("'p',", ",,"),
        "dbms_output.put_line('it's on');",
    ],
)
def test_a_broken_statement_costs_only_itself(imported, broken):
    result = imported(block(job("a"), broken, job("b"), job("c")) + block(job("d")))
    assert (result.enabled, result.flagged) == (["a", "b", "c", "d"], [3])


def test_what_tools_put_around_a_script_is_passed_over(imported):
    result = imported(f"""
        PL/SQL Developer Test script 3.0
        9
        prompt ----------
        SQL> {job("a")}
        /*
        {job("commented")}
        /
        */
        SELECT 'it''s', 6
          / 2 FROM dual
        declare x number;
        begin
          execute immediate 'alter session set current_schema = mill';
          sys.dbms_job.submit(job => x, what => 'sift;', next_date => sysdate + 1, interval => 'sysdate + 1');
          dbms_output.put_line('Job ' || to_char(x));
          dbms_job.broken(x, true);
          {job("b")}
        end;
        1
        job
        0
    """)
    assert (list(result.jobs), result.enabled, result.flagged) == (["a", "DBMS_JOB$_1", "MILL.b"], ["a", "MILL.b"], [])


def test_dbms_job_keeps_its_number_its_limits_and_its_last_changes(imported):
    result = imported("""
        exec dbms_job.isubmit(77, 'a;', DATE '2020-01-01', 'SYSDATE + 1');
        exec dbms_job.change(77, 'b;', DATE '2030-03-01', 'SYSDATE + 7');
        exec dbms_job.isubmit(78, 'a;', SYSDATE + 1);
        exec dbms_job.remove(78);
    """)
    assert result.jobs == {
        "DBMS_JOB$_77": {
            "repeat_interval": "SYSDATE + 7",
            "start_date": datetime(2030, 3, 1),
            "sql": "CALL b()",
            "autocommit": True,
            "max_failures": 16,
            "failure_backoff": "1m",
        }
    }
    assert "DBMS_JOB$_78, which is dropped again at line 4" in result.report


@pytest.mark.parametrize(
    "line",
    [
        "dbms_scheduler.create_credential('c', 'u', 'hunter22');",
        "dbms_scheduler.create_credential(password => 'hunter22', credential_name => 'c', username => 'u');",
        "dbms_scheduler.create_credential('c', 'u', 'hunter22);",
        "dbms_scheduler.create_credential('c', 'u', hunter22);",
        "dbms_credential.create_credential('c', 'u', 'hunter22');",
        "dbms_scheduler.set_attribute('c', 'password', 'hunter22');",
        "CONNECT scott/hunter22@db",
        "hunter22",
        "ALTER USER scott IDENTIFIED BY hunter22;",
    ],
)
def test_a_password_reaches_neither_the_file_nor_the_report(imported, line):
    result = imported(f"{job('a')}\n{line}\n{job('b')}")
    assert ("hunter22" in (result.text + result.report).lower(), len(result.enabled)) == (False, 2)


def test_a_postgresql_store_is_also_the_database_of_the_procedures(imported):
    assert imported(job()).file["defaults"]["database"] == "${DATABASE_URL}"
    assert "database" not in imported(job(), store="postgresql://app@db/shop").file["defaults"]


@pytest.mark.parametrize("text", ["BEGIN\n" * 51 + job(), job(action="(" * 51 + "'p'" + ")" * 51)])
def test_nesting_past_the_limit_is_refused(imported, text):
    with pytest.raises(InvalidValueError, match=r"input: line \d+: it is nested past the limit of 50"):
        imported(text)


def test_the_calls_that_a_chain_has_past_its_limit_are_left_to_a_person(imported, monkeypatch):
    monkeypatch.setattr("asched.importing.script.scheduler_calls._MOST_CHANGES_OF_A_CHAIN", 2)
    steps = "".join(f"dbms_scheduler.define_chain_step('c', 's{n}', 'p');\n" for n in range(3))
    start = "dbms_scheduler.create_program('p', 'PLSQL_BLOCK', 'p;', 0, TRUE); dbms_scheduler.create_chain('c');\n"
    [problem] = imported(start + steps).outcome.needs_a_person
    assert (problem.line, "more than the limit of 2 calls" in problem.why) == (4, True)


@pytest.mark.parametrize(
    ("start", "interval", "text", "first"),
    [
        ("2019-03-20 02:00", "SYSDATE + 1", "FREQ=DAILY", "02-01 01:00"),
        ("2019-03-01 02:00", "SYSDATE + 12/24", "FREQ=DAILY;BYHOUR=2,14", "01-31 13:00"),
        ("2015-01-04 03:00", "TRUNC(SYSDATE) + 7 + 3/24", "FREQ=WEEKLY", "02-03 02:00"),
        ("2019-03-01 02:00", "ADD_MONTHS(TRUNC(SYSDATE), 3) + 2/24", "FREQ=MONTHLY;INTERVAL=3", "03-01 01:00"),
        ("2019-03-01 02:00", "TRUNC(SYSDATE) + 1 + 2/24", "TRUNC(SYSDATE) + 1 + 2/24", "02-01 01:00"),
        ("2019-03-01 02:00", "SYSDATE + 5/1440", "SYSDATE + 5/1440", "01-31 10:05"),
    ],
)
def test_an_old_next_date_keeps_its_hour_and_its_day(imported, start, interval, text, first):
    call = f"exec dbms_job.isubmit(1, 'p;', TO_DATE('{start}', 'YYYY-MM-DD HH24:MI'), '{interval}')"
    result = imported(call, zone="Europe/Berlin")
    [name] = result.enabled
    assert (result.jobs[name]["repeat_interval"], result.next[name][0], result.flagged) == (text, first, [])


def test_a_next_date_of_now_does_not_fire_however_soon_asched_starts(imported):
    result = imported("exec dbms_job.isubmit(1, 'p;', SYSDATE, 'SYSDATE + 1')")
    assert result.jobs["DBMS_JOB$_1"]["start_date"] == datetime(2030, 2, 1, 10)


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        ([job(rest=f"{DAILY}, start_date => TO_DATE('15/02/2020')")], "depends on the session"),
        (["dbms_job.isubmit(1, 'p;', DATE '2020-01-01', 'SYSDATE + 7/24');"], "depend on when asched starts"),
        ([job(action="'sys.dbms_stats.gather_schema_stats(''HR'');'", kind="PLSQL_BLOCK")], "Oracle's own"),
        ([job(action="'hr.a.run; fin.a.run;'", kind="PLSQL_BLOCK")], "would both be a.run"),
        ([job(action="'#!/usr/bin/perl'", kind="EXTERNAL_SCRIPT")], "more than a shell"),
        (["IF is_live THEN RETURN; END IF;", job()], "under a condition"),
        ([job(), "FOR j IN c LOOP dbms_scheduler.disable(j.job_name); END LOOP;"], "disable reaches it"),
        (["dbms_refresh.make(name => 'g', interval => 'SYSDATE + 1');"], "materialized view"),
    ],
)
def test_what_would_not_run_as_it_did_is_not_enabled(imported, lines, why):
    result = imported(block(*lines))
    assert (result.enabled, [why in each.why for each in result.outcome.needs_a_person]) == ([], [True])


def test_a_rollback_and_a_refresh_job_are_reported(imported):
    submit = "dbms_job.submit(:n, 'p;', SYSDATE + 1);"
    view = "CREATE MATERIALIZED VIEW v REFRESH FAST START WITH SYSDATE NEXT SYSDATE + 1 AS SELECT 1 FROM dual;"
    assert imported(block(submit, "COMMIT;", "ROLLBACK;", submit, "ROLLBACK;") + view).flagged == [6, 9]


def test_a_scripts_shell_and_wrapped_arguments_are_carried_over_and_printing_is_dropped(imported):
    result = imported(
        block(
            job("a", "'#!/bin/bash'", kind="EXTERNAL_SCRIPT"),
            job("b", "'dbms_output.put_line(''go''); p;'", kind="PLSQL_BLOCK"),
            job("c", rest="number_of_arguments => 1"),
            "dbms_scheduler.set_job_anydata_value('c', 1, sys.anydata.convertVarchar2('7'));",
        )
    )
    a, b, c = result.jobs.values()
    assert (a["env"], b["sql"], c["arguments"], result.flagged) == ({"SHELL": "/bin/bash"}, "CALL p()", ["7"], [])
