"""One PostgreSQL server for a whole run of the benchmarks, with its default durability."""

import os
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import postgres

query = postgres.query

SERVERS = ExitStack()


@cache
def start_server(_size: int = 0) -> None:
    if "BENCHMARK_POSTGRES" not in os.environ:
        os.environ["BENCHMARK_POSTGRES"] = SERVERS.enter_context(postgres.server(durable=True)).url


def url_of(name: str) -> str:
    return os.environ["BENCHMARK_POSTGRES"].removesuffix("postgres") + name


def new_database(name: str = "scratch") -> str:
    for statement in (f"DROP DATABASE IF EXISTS {name} WITH (FORCE)", f"CREATE DATABASE {name}"):
        query(url_of("postgres"), statement)
    return url_of(name)
