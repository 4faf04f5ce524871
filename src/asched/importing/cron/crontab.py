"""Goes through a crontab line by line."""

import re
from collections import Counter
from datetime import datetime

from asched import InvalidValueError
from asched.core.definitions import checks
from asched.importing.cron import commands
from asched.importing.cron.timing import ENTRY, FIELD, read_timing
from asched.importing.outcome import Entry, Outcome
from asched.schedules.cron import ZONE_PREFIX
from asched.schedules.zones import zone_name

VARIABLE = re.compile(r"""(["']?)([A-Za-z_][\w.]*+)\1\s*+=\s*+(.*)""")
_COLUMN_TITLES = re.compile(r"#\s*m\s+h\s+dom|#[\s*]*(?:user-name\s+)?command to be executed|#\s*\*(?:\s+\*){4}\s*$")
_USER = re.compile(r"([A-Za-z_][\w.-]*+\$?)(?::\S++)?\s++(\S.*)")
_MAX_VARIABLES = 200  # Each job may need them all in its own table.
_NOT_CARRIED = {
    "RANDOM_DELAY": "jobs start on time. For a random delay, give them jitter",
    "MAILFROM": "asched sends no mail",
    "CONTENT_TYPE": "asched sends no mail",
    "CONTENT_TRANSFER_ENCODING": "asched sends no mail",
}
_DEFAULTS = {
    "schedule_limit": ("5m", "cron makes up for no downtime"),
    "restart_on_recovery": (False, "nor does it run a job again after a crash"),
    "inherit_env": (False, "commands get cron's few variables, and not asched's own"),
    "cwd": ("~", ""),
}


def read_crontab(text: str, zone: str, as_of: datetime, *, has_users: bool) -> Outcome:
    reader = _Reader(zone, as_of, has_users)
    for number, line in enumerate(text.split("\n"), 1):
        reader.read(number, line.strip())
    reader.doubt_user_column()
    return reader.outcome


class _Reader:
    def __init__(self, zone: str, as_of: datetime, has_users: bool) -> None:
        self._file_zone, self._as_of, self._has_users = zone, as_of, has_users
        self.outcome = Outcome(
            defaults={key: value for key, (value, _) in _DEFAULTS.items()},
            reasons={key: reason for key, (_, reason) in _DEFAULTS.items() if reason},
        )
        self._zone = zone
        self._variables: dict[str, str] = {}
        self._doubts: dict[str, int] = {}  # The variables that need a person, each with its line.
        self._remarks: list[str] = []
        self._names: set[str] = set()
        self._uses: Counter[str] = Counter()

    def read(self, number: int, line: str) -> None:
        if line.startswith("#"):
            self._comment(number, line)
            return
        try:
            checks.text("The line", line)
        except InvalidValueError:
            self.outcome.flag(number, "This line has a NUL in it, or is over the limit of 1 MiB. Mend it.")
            return
        prefix = ZONE_PREFIX.match(line)
        if prefix and (entry := ENTRY.match(line, prefix.end())):
            self._job(number, entry, prefix[1])
        elif variable := VARIABLE.fullmatch(line):
            self._variable(number, variable[2], _unquoted(variable[3]))
        elif entry := ENTRY.match(line):
            self._job(number, entry, self._zone)
        elif line:
            why = commands.placeholder_in(line) or "This is neither a job, with five time fields, nor a variable."
            self.outcome.flag(number, why)
            self.outcome.originals[number] = line
        self._remarks = []

    def doubt_user_column(self) -> None:
        """Where one line has a user, the first word of any other may be one too."""
        first_words = [(job, job.values["shell"].split()[0]) for job in self.outcome.jobs]
        line = next((job.line for job, word in first_words if word in commands.USERS), None)
        for job, word in first_words:
            if line is not None and word not in commands.USERS and _USER.fullmatch(job.values["shell"]):
                job.flag(job.line, f"{word} may be a user, as on line {line}. If so, pass --system.")

    def _comment(self, number: int, line: str) -> None:
        text = line.lstrip("#").strip()
        if _COLUMN_TITLES.search(line[:200]):  # It ends the explanation that a new crontab comes with.
            self._remarks = []
        elif (entry := ENTRY.match(text)) and entry["rest"]:
            self.outcome.ignore(number, "a job that is commented out")
        elif text:
            self._remarks.append(text)

    def _variable(self, number: int, name: str, value: str) -> None:
        self._doubts.pop(name, None)
        problem = commands.placeholder_in(value)
        if name == "MAILTO":
            self._mail_to(number, value)
            return
        if name in _NOT_CARRIED:
            self.outcome.ignore(number, f"{name}: {_NOT_CARRIED[name]}")
            return
        if name == "CRON_TZ":
            try:
                self._zone = zone_name(value) if value else self._file_zone
            except InvalidValueError as error:
                problem = str(error)
        elif len(self._variables) == _MAX_VARIABLES and name not in self._variables:
            raise InvalidValueError(f"line {number}: it has over {_MAX_VARIABLES} variables, the limit. Split it.")
        else:
            self._variables = {**self._variables, name: value}  # Earlier jobs share the earlier dict.
        if problem is not None:
            self._doubts[name] = number
            self.outcome.flag(number, f"{name}: {problem}")

    def _mail_to(self, number: int, address: str) -> None:
        if address in ("", "root"):
            self.outcome.ignore(number, "MAILTO for nobody, or for root: output is kept in each job's history")
        else:
            self.outcome.flag(
                number,
                "MAILTO: asched sends no mail, and keeps output in each job's history. "
                'For alerts, add a job with event = "job_failed".',
            )

    def _job(self, number: int, line: re.Match[str], zone: str) -> None:
        written, user = line["rest"] or "", None
        if self._has_users and (with_user := _USER.fullmatch(written)):
            user, written = with_user[1], with_user[2]
        command, stdin = commands.split_input(written)
        if not command.strip():
            self.outcome.flag(number, "This line has no command.")
            self.outcome.originals[number] = line.string
            return
        job = Entry("jobs", self._name_for(command), number, source=line.string, remarks=self._remarks)
        self.outcome.entries.append(job)
        self._set_timing(job, line["timing"], zone, has_more_fields=bool(FIELD.fullmatch(written.split()[0])))
        job.values["shell"] = command
        if stdin is not None:
            job.values["stdin"] = stdin
        if self._variables.get("HOME"):
            job.values["cwd"] = self._variables["HOME"]
        if self._variables:
            job.values["env"] = self._variables
        self._check(job, written, user)

    def _set_timing(self, job: Entry, written: str, zone: str, *, has_more_fields: bool) -> None:
        if has_more_fields and not written.startswith("@"):
            return
        timing = read_timing(written, self._as_of)
        if timing.text is not None:
            job.values["repeat_interval"] = timing.text
        if timing.problem is not None:
            job.flag(job.line, timing.problem, disables=not timing.is_as_before)
        try:
            if (name := zone_name(zone)) != self._file_zone:
                job.values["timezone"] = name
        except InvalidValueError as error:
            job.flag(job.line, str(error))

    def _check(self, job: Entry, written: str, user: str | None) -> None:
        line = job.line
        for why in commands.obstacles(written):
            job.flag(line, why)
        if self._has_users and user is None:
            job.flag(line, "It has no user before its command. If the file has no user column, leave out --system.")
        elif user not in (None, "root"):
            job.flag(line, f"It ran as {user}, and would run as asched's own user. Run it by runuser or sudo.")
        if "stdin" in job.values and commands.is_cut_by_mistake(job.values["shell"], job.values["stdin"]):
            why = "Cron cut the command at its first bare %, and so does this job. If that was not meant, put it back."
            job.flag(line, why, disables=False)
        for name, set_at in self._doubts.items():
            job.flag(line, f"It depends on {name}, of line {set_at}.")

    def _name_for(self, command: str) -> str:
        name = stem = commands.name_for(command)
        while name in self._names:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem] + 1}"
        self._names.add(name)
        return name


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value
