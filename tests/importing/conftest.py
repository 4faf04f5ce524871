import tomllib
from datetime import UTC, datetime
from textwrap import dedent

import pytest

from asched import Scheduler
from asched.importing.conversion import Options, convert

AS_OF = datetime(2030, 1, 31, 10, tzinfo=UTC)  # A Thursday.


class Imported:
    """The result of an import. Making one checks that the file loads."""

    def __init__(self, folder, text, zone="UTC", **options):
        self.outcome, self.text = convert(text, "input", Options(zone=zone, as_of=AS_OF, **options))
        self.path = folder / "jobs.toml"
        self.path.write_text(self.text, encoding="utf-8")
        self.scheduler = Scheduler._from_file(self.path, needs_variables=False)
        self.file = tomllib.loads(self.text)
        self.jobs = self.file.get("jobs", {})
        self.flagged = sorted({each.line for each in self.outcome.needs_a_person})
        self.report = "\n".join(each.why for each in [*self.outcome.needs_a_person, *self.outcome.ignored])
        self.enabled = [job.name for job in self.outcome.jobs if job.is_enabled]
        self.next = {
            job.name: [f"{at.astimezone(UTC):%m-%d %H:%M:%S}".removesuffix(":00") for at in job.next_runs]
            for job in self.outcome.jobs
        }


@pytest.fixture(scope="session")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    return lambda text, **options: Imported(folder, dedent(text).removeprefix("\n"), **options)
