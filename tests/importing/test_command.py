"""`asched import` as it is typed, and what it writes as it is run."""

import json
import stat
import subprocess
import sys

import postgres
import pytest
from support import asched, eventually

SCRIPT = """\
-- Tâches de la société: préparées à côté de l'été dernier
BEGIN
  DBMS_SCHEDULER.CREATE_JOB('"SHOP"."TIDY"', 'PLSQL_BLOCK', 'BEGIN shop.tidy(''été''); END;',
    start_date => TO_TIMESTAMP_TZ('2020/01/05 02:00:00.000000 +03:00', 'yyyy/mm/dd hh24:mi:ss.ff tzr'),
    repeat_interval => 'FREQ=SECONDLY');
  DBMS_SCHEDULER.SET_ATTRIBUTE('shop.tidy', 'MAX_FAILURES', 2);
  DBMS_SCHEDULER.ENABLE('SHOP.TIDY');
END;
/
"""
PROCEDURE = """
CREATE PROCEDURE shop.tidy(label text) LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO done VALUES (label);
  COMMIT;
  RAISE NOTICE 'committed';
  IF (SELECT count(*) FROM done) > 1 THEN RAISE 'the shelf is full'; END IF;
END $$"""
OPTIONS = ("--timezone", "UTC", "--as-of", "2030-01-31 10:00")


def test_an_imported_procedure_commits_fails_and_breaks_its_job(tmp_path, server, monkeypatch):
    (tmp_path / "jobs.sql").write_text(SCRIPT, encoding="utf-8")
    with server.database() as url:
        for statement in ("CREATE SCHEMA shop", "CREATE TABLE done (label text)", PROCEDURE):
            postgres.query(url, statement)
        monkeypatch.setenv("SHOP", url)
        assert asched("import", "jobs.sql", "--timezone", "UTC", "--store", "${SHOP}", cwd=tmp_path).returncode == 0
        command = [sys.executable, "-m", "asched", "run", "jobs.toml"]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as node:
            try:
                eventually(lambda: "BROKEN" in asched("jobs", "--store", "jobs.toml", cwd=tmp_path).stdout)
            finally:
                node.terminate()
        jobs = postgres.query(url, "SELECT owner, job_name, state, failure_count FROM asched.dba_scheduler_jobs")
        runs = postgres.query(url, "SELECT status, output FROM asched.all_scheduler_job_run_details ORDER BY log_id")
        assert (jobs, postgres.query(url, "SELECT * FROM done")) == ([("SHOP", "TIDY", "BROKEN", 2)], [("été",)] * 3)
        assert runs == [(status, "NOTICE: committed\n") for status in ("SUCCEEDED", "FAILED", "FAILED")]


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_a_file_is_read_as_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "in").write_bytes(SCRIPT.replace("\n", line_end).encode(encoding))
    stated = ["--encoding", encoding] if encoding == "cp1252" else []
    report = json.loads(asched("import", "in", *OPTIONS, "--json", *stated, cwd=tmp_path).stdout)
    times = [f"2030-01-31T13:00:0{second}+03:00" for second in (1, 2, 3)]
    assert report["jobs"] == [{"name": "SHOP.TIDY", "line": 3, "enabled": True, "next": times}]
    assert "CALL shop.tidy('été')" in (tmp_path / "jobs.toml").read_text(encoding="utf-8")
    assert stat.S_IMODE((tmp_path / "jobs.toml").stat().st_mode) == 0o600


@pytest.mark.parametrize("text", [SCRIPT, "@daily echo 'préparées à côté de la société'"], ids=["script", "crontab"])
def test_a_job_whose_letters_may_be_misread_is_disabled(tmp_path, text):
    (tmp_path / "in").write_bytes(text.encode("cp1252"))
    report = json.loads(asched("import", "in", *OPTIONS, "--json", cwd=tmp_path).stdout)
    assert (report["jobs"][0]["enabled"], "--encoding" in report["needs_a_person"][0]["why"]) == (False, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in", "--output", "taken.toml"], "taken.toml exists"),
        (["in", "--output", "jobs.txt"], "does not end in .toml"),
        (["in", "--store", "mysql://h/d"], "no store for 'mysql'"),
        (["in", "--system"], "--system is for a crontab"),
        (["missing"], "No such file"),
        (["large"], "over the limit of 50 MB"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, arguments, cause):
    (tmp_path / "in").write_text(SCRIPT, encoding="utf-8")
    (tmp_path / "taken.toml").write_text("mine")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(50_000_001)
    done = asched("import", *arguments, *OPTIONS, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr, (tmp_path / "taken.toml").read_text()) == (2, True, "mine")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["in", "large", "taken.toml"]
