"""The sweep's application on real PostgreSQL, where transactions overlap. `make soak` runs this file.

The simulated store runs one transaction at a time, so no seed there can find a race between two. Here the clock is
still simulated, but each node has its own connections, and the server pauses at random inside their transactions.
A seed fixes the application's choices, but not the order of commits.
"""

import argparse
import asyncio
import logging
import time
from itertools import count

import postgres
from sweep import scenario

from asched import Scheduler
from asched.sim import Simulation

PAUSE = """
CREATE FUNCTION asched.pause() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM pg_sleep(0.03 * random() ^ 6); RETURN NULL; END $$
"""


def run(url, seed):
    """Odd seeds add the simulation's own faults."""

    async def make_store():
        async with Scheduler(url):
            pass

    postgres.query(url, "DROP SCHEMA IF EXISTS asched CASCADE")
    asyncio.run(make_store())
    postgres.query(url, PAUSE)
    for table in ("job", "step_result", "event", "history", "turn", "wakeup", "start", "tally"):
        when = f"AFTER INSERT OR DELETE ON asched.{table}"
        postgres.query(url, f"CREATE TRIGGER pause {when} FOR EACH STATEMENT EXECUTE FUNCTION asched.pause()")
    Simulation(seed=seed, real_stores=True, faults=seed % 2 == 1).run(lambda sim: scenario(sim, url))


def main():
    parser = argparse.ArgumentParser(description="Run seeds on PostgreSQL, until one fails or the time is up.")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    logging.disable()
    with postgres.server() as server:
        for seed in count(options.first):
            run(server.url, seed)
            if time.monotonic() > deadline:
                break
    print(f"{seed + 1 - options.first:,} seeds passed on PostgreSQL, from {options.first}")


if __name__ == "__main__":
    main()
