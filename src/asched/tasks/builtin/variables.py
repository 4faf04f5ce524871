"""The environment variables that a command gets."""

import json
import os

from asched.tasks.current_run import CurrentRun

_LONGEST_PAYLOAD = 100_000  # In bytes. Linux starts no program that has a variable of over 128 KiB.


def as_under_cron() -> dict[str, str]:
    import pwd

    variables = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh", "HOME": os.path.expanduser("~")}
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container may run under a number that has no name.
        return variables
    return variables | {"LOGNAME": user, "USER": user}


def about_run(run: CurrentRun) -> dict[str, str]:
    variables = {
        "ASCHED_JOB": run.job_name,
        "ASCHED_RUN_KEY": run.run_key,
        "ASCHED_SCHEDULED_AT": run.scheduled_at.isoformat(),
        "ASCHED_ATTEMPT": str(run.attempt),
    }
    if isinstance(run.credential, str):
        variables["ASCHED_CREDENTIAL"] = run.credential
    if (event := run.event) is None:
        return variables
    variables |= {"ASCHED_EVENT": event.name, "ASCHED_EVENT_AT": event.at.isoformat()}
    if event.job_name is not None:
        variables["ASCHED_EVENT_JOB"] = event.job_name
        if isinstance(event.payload, dict) and "reason" in event.payload:
            variables["ASCHED_EVENT_REASON"] = str(event.payload["reason"]).replace("\x00", "\ufffd")
    if len(payload := json.dumps(event.payload)) <= _LONGEST_PAYLOAD:
        variables["ASCHED_EVENT_PAYLOAD"] = payload
    return variables
