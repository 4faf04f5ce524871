"""What `asched import` makes of crontabs."""

import os

import pytest

from asched import InvalidValueError, Scheduler


@pytest.mark.parametrize(
    ("command", "name", "shell", "stdin"),
    [
        ("cd /srv && ./manage.py clearsessions >/dev/null", "manage_clearsessions", None, None),
        ("flock -n /run/x.lock nice -n 19 /usr/bin/php7.4 /srv/cron.php", "cron", None, None),
        ("echo '#1' \"a\\b\" # not a comment", "echo", None, None),
        ("tar czf /b/$(date +\\%F).tgz .", "tar_czf", "tar czf /b/$(date +%F).tgz .", None),
        ("mail joe%Dear Joe,%%100\\% done", "mail_joe", "mail joe", "Dear Joe,\n\n100% done\n"),
        ("docker ps --format '{{.ID}}' <in >out", "docker_ps", None, None),
        ("sqlplus -s / <<< 'exec dbms_scheduler.run_job(1)'", "sqlplus", None, None),
    ],
)
def test_a_command_is_handed_on_as_cron_would(imported, command, name, shell, stdin):
    result = imported(f"\t5  4\t* * *  {command}  \n")
    job = result.jobs[name]
    assert (job["shell"], job.get("stdin"), result.flagged) == (shell or command, stdin, [])


@pytest.mark.parametrize(
    ("line", "cause", "is_enabled"),
    [
        ("0 */48 * * * x", "does not mean every 48 hours", True),
        ("0 0 * * * x > /log/$(date +%F)", "first bare %", True),
        ("0 0 * * * curl http://h/a%20b", "first bare %", True),
        ("0 22-2 * * * x", "runs backwards", False),
        ("0 0 30 feb * x", "never comes", False),
        ("0 24 * * * x", "an hour from 0 to 23", False),
        ("@reboot x", "service manager", False),
        ("@every 5m x", "not cron's", False),
        ("*/5 * * * * * x", "more than five", False),
        ("0 0 * * * root x", "--system", False),
        ("0 0 * * * {{ app_dir }}/x", "placeholder", False),
        ("0 0 * * * @bindir@/x", "placeholder", False),
        ("0 0 * * * x \\", "does not join lines", False),
        ("CRON_TZ=Mars/Base 0 0 * * * x", "not a known time zone", False),
    ],
)
def test_a_line_that_needs_a_person_says_why(imported, line, cause, is_enabled):
    result = imported(f"0 1 * * * first\n{line}\n0 2 * * * last")
    assert (result.flagged, len(result.jobs), len(result.enabled)) == ([2], 3, 2 + is_enabled)
    assert cause in result.report
    assert f"# Line 2: {line}\n" in result.text


@pytest.mark.parametrize("line", ["{{ minute }} * * * * x", "0 0 * * x", "0 0 * * *", "export A=1", "0 0 * * * a\0b"])
def test_a_line_that_is_no_job_costs_only_itself(imported, line):
    result = imported(f"0 1 * * * first\n{line}\n0 2 * * * last")
    assert (result.flagged, result.enabled) == ([2], ["first", "last"])


def test_zones_comments_and_users(imported):
    result = imported(
        """
        # The manual of a new crontab.
        # m h  dom mon dow   command
        MAILTO=root
        CRON_TZ="asia/tokyo"
        # Before the market opens
        0 8 * * Mon-Friday root open
        CRON_TZ=
        -0 8 * * 5-0 root open
        TZ=America/New_York 0 8 * * * root open
        0 8 * * * mail open
        0 8 * * * /bin/open
        """,
        has_users=True,
    )
    assert [times[0] for times in result.next.values()][:3] == ["01-31 23:00", "02-01 08:00", "01-31 13:00"]
    assert (result.enabled, result.flagged) == (["open", "open_2", "open_3"], [10, 11])
    assert ("# Before the market opens\n# Line 6" in result.text, "manual" in result.text) == (True, False)


async def test_a_command_runs_from_home_in_its_shell_with_only_crons_variables(imported, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SECRET", "hunter22")
    text = """
        SHELL=/bin/bash
        NOTE = ' $HOME # as it is '
        0 0 1 1 * echo "$PWD|$0|$PATH|$NOTE|$SECRET|$(cat)"%in
    """
    async with Scheduler.from_file(imported(text, store=":memory:").path) as scheduler:
        run = await scheduler.run_job("echo")
    assert run.output == f"{os.path.realpath(tmp_path)}|/bin/bash|/usr/bin:/bin| $HOME # as it is ||in\n"


def test_every_job_can_be_imported_disabled(imported):
    result = imported("@daily a\n@hourly b", disabled=True)
    assert (result.enabled, result.next["b"]) == ([], ["01-31 11:00", "01-31 12:00", "01-31 13:00"])


@pytest.mark.parametrize("text", ["", "Dear all,\nno jobs today."])
def test_other_files_are_refused(imported, text):
    with pytest.raises(InvalidValueError, match="neither a statement of Oracle's nor a line of a crontab"):
        imported(text)


def test_one_line_with_a_user_casts_doubt_on_the_others(imported):
    assert imported("0 1 * * * root /a.sh\n0 2 * * * postgres vacuumdb -a\n0 3 * * * /b.sh").enabled == ["b"]
