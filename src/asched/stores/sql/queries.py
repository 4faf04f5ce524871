"""Loads a store's named queries from its .sql files."""

import re
from importlib.resources import files

# For each table, the columns that hold a row's JSON, and the others that help to salvage it.
_JSON_COLUMNS = {
    "job": ["job.runtime", "{definition_of_job}"],
    "history": ["history.data"],
    "definition": ["definition.data"],
    "node": ["node.data"],
}
_PLAIN_COLUMNS = {
    "job": "job.id, job.key, job.lane, job.rank, job.due, job.node",
    "history": "history.at, history.key, history.is_run",
    "definition": "definition.id, definition.key",
    "node": "node.id",
}


def read_sql(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def read_queries(package: str, as_array: str, format_call: str, definition_of_job: str) -> dict[str, str]:
    """In a query, `{job}` stands for the JSON of a job's row, and so on for the other tables.

    Such a query gets a twin, "NAME by column", which gives each row as an array of its columns. That one is used when
    the JSON cannot be read. `as_array` is the dialect's call that makes an array, and `format_call` its printf.
    """
    text = "".join(read_sql(package, name) for name in ("queries.sql", "limit_queries.sql", "summary_queries.sql"))
    queries = dict(re.findall(r"^-- name: (\w+)\n(.*?);$", text, re.MULTILINE | re.DOTALL))
    for table, templates in _JSON_COLUMNS.items():
        placeholder = f"{{{table}}}"
        columns = [each.format(definition_of_job=definition_of_job) for each in templates]
        by_column = as_array.format(", ".join([_PLAIN_COLUMNS[table], *columns]))
        for name, query in list(queries.items()):
            if placeholder in query:
                queries[name] = query.replace(placeholder, _as_one_json(columns, format_call))
                queries[f"{name} by column"] = query.replace(placeholder, by_column)
    return queries


def _as_one_json(columns: list[str], format_call: str) -> str:
    # An empty or missing text would drop out of a list unnoticed. '?' makes the list unreadable instead.
    if len(columns) == 1:
        return f"coalesce(nullif({columns[0]}, ''), '?')"
    return f"{format_call}('[%s,%s]', {', '.join(columns)})"  # With a text missing, this is unreadable too.
