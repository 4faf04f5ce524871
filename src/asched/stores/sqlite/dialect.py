"""SQLite's way to write the SQL views. It has no types for times, so they are texts in UTC and numbers of seconds."""

from collections.abc import Sequence

from asched.core.definitions.value_types import SqlType


def _path(path: str) -> str:
    return f"'$.{path}'" if path else "'$'"


class SqliteDialect:
    jobs = (
        "(SELECT job.*, stored.data AS definition FROM asched_job AS job "
        "JOIN asched_job_definition AS stored ON stored.job = job.id) AS job"
    )
    now = "(julianday('now') - julianday('1970-01-01')) * 86400e6"
    tab = "char(9)"

    def table(self, name: str) -> str:
        return f"asched_{name}"

    def view(self, name: str) -> str:
        return name

    def parsed_table(self, name: str, plain: str, json: Sequence[str]) -> str:
        return self.table(name)

    def parse(self, text: str) -> str:
        return text

    def part(self, json: str, path: str) -> str:
        return f"json_extract({json}, {_path(path)})"

    def value(self, json: str, path: str, sql_type: SqlType) -> str:
        value = self.part(json, path)
        match sql_type:
            case SqlType.NAME:
                return f"upper({value})"
            case SqlType.INSTANT:
                return self.instant(value)
            case SqlType.DURATION:
                return f"{value} / 1e6"
            case SqlType.SCHEDULE:
                return f"CASE typeof({value}) WHEN 'integer' THEN ({value} / 1e6) || ' seconds' ELSE {value} END"
            case _:
                return value

    def instant(self, micros: str) -> str:
        return f"strftime('%Y-%m-%d %H:%M:%S+00:00', {micros} / 1000000, 'unixepoch')"

    def time_since(self, micros: str) -> str:
        return f"max(0, strftime('%s', 'now') - {micros} / 1000000)"

    def count_of(self, arguments: str) -> str:
        return f"(SELECT count(*) FROM json_each(coalesce({arguments}, '[]')))"

    def length(self, json: str, path: str) -> str:
        return f"json_array_length({json}, {_path(path)})"

    def elements(self, json: str, path: str, name: str) -> str:
        return f"json_each({json}, {_path(path)}) AS {name}"

    def member(self, json: str, key: str) -> str:
        # Not by a path, in which a key with a quote in it cannot be written.
        return f"(SELECT member.value FROM json_each({json}) AS member WHERE member.key = {key})"

    def dbms_job_number(self, name: str) -> tuple[str, str]:
        return f"{name} GLOB 'DBMS_JOB$_[0-9]*'", f"CAST(substr({name}, 11) AS INTEGER)"

    def schema_in(self, name: str) -> str:
        first = f"nullif(substr({name}, 1, instr({name}, '.') - 1), '')"
        return f"CASE WHEN {first} NOT GLOB '*[^A-Z0-9_$#]*' THEN {first} END"
