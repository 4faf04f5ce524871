"""PostgreSQL's way to write the SQL views. The functions that it calls are in schema.sql."""

from collections.abc import Sequence

from asched.core.definitions.value_types import SqlType


def _path(path: str) -> str:
    return f"'{{{path.replace('.', ',')}}}'"


class PostgresDialect:
    now = "date_part('epoch', statement_timestamp()) * 1e6"
    tab = "chr(9)"

    def __init__(self) -> None:
        parsed = self.parsed_table("job", "id, kind, state, holder", ["runtime", "definition", "shown"])
        self.jobs = f"{parsed} AS job"

    def table(self, name: str) -> str:
        return f"asched.{name}"

    def view(self, name: str) -> str:
        return self.table(name)

    def parsed_table(self, name: str, plain: str, json: Sequence[str]) -> str:
        parsed = ", ".join(f"{self.parse(column)} AS {column}" for column in json)
        # Without the OFFSET, the server would parse a text anew for each value that is read from it.
        return f"(SELECT {plain}, {parsed} FROM {self.table(name)} OFFSET 0)"

    def parse(self, text: str) -> str:
        return f"asched.parse({text})"

    def part(self, json: str, path: str) -> str:
        return f"({json} #> {_path(path)})"

    def value(self, json: str, path: str, sql_type: SqlType) -> str:
        text = f"({json} #>> {_path(path)})"
        match sql_type:
            case SqlType.NAME:
                return f"upper({text})"
            case SqlType.NUMBER:
                return f"{text}::bigint"
            case SqlType.FLAG:
                return f"{text}::boolean"
            case SqlType.INSTANT:
                return self.instant(f"{text}::bigint")
            case SqlType.DURATION:
                return f"{text}::bigint * interval '1 microsecond'"
            case SqlType.SCHEDULE:
                return f"asched.repeats({self.part(json, path)})"
            case _:
                return text

    def instant(self, micros: str) -> str:
        return f"asched.instant({micros})"

    def time_since(self, micros: str) -> str:
        return f"greatest(clock_timestamp() - {self.instant(micros)}, '0')"

    def count_of(self, arguments: str) -> str:
        return f"asched.count_of({arguments})"

    def length(self, json: str, path: str) -> str:
        return f"jsonb_array_length({self.part(json, path)})"

    def elements(self, json: str, path: str, name: str) -> str:
        items = f"jsonb_array_elements({self.part(json, path)}) WITH ORDINALITY"
        return f"LATERAL (SELECT value, (ordinality - 1)::int AS key FROM {items}) AS {name}"

    def member(self, json: str, key: str) -> str:
        return f"({json} -> {key})"

    def dbms_job_number(self, name: str) -> tuple[str, str]:
        return f"{name} ~ '^DBMS_JOB[$]_[0-9]+$'", f"substr({name}, 11)::numeric"

    def schema_in(self, name: str) -> str:
        return f"substring({name} FROM '^([A-Z0-9_$#]+)[.]')"
