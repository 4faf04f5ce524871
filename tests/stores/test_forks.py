"""A process may fork while its node has a SQLite store open."""

import subprocess
import sys

import pytest

BEGINNING = """
import os, sqlite3, sys, threading, time
from asched import Client, Scheduler

s = Scheduler(sys.argv[1])

@s.task
def work():
    pass

def fork_to_submit(name, after=lambda: None):
    if child := os.fork():
        return child
    after()
    s.sync.submit(work, name=name, enabled=False)
    os._exit(0)

def succeeded(child):
    return os.waitpid(child, 0)[1] == 0

s.start()
"""

IN_A_TRANSACTION = """
from asched.stores.sqlite.workers import Writer

writing, transaction = threading.Event(), Writer._transaction

def slow(self):
    Writer._transaction = transaction
    writing.set()
    time.sleep(0.3)
    return transaction(self)

Writer._transaction = slow
parent = threading.Thread(target=lambda: s.sync.submit(work, name="parent", enabled=False))
parent.start()
writing.wait()
assert succeeded(fork_to_submit("child"))
parent.join()
"""

WHILE_THE_NODE_WAITS_FOR_THE_FORKING_THREAD = """
from asched.stores.sqlite.workers import Writer

waiting, try_to_begin = threading.Event(), Writer._try_to_begin
db = sqlite3.connect(sys.argv[1])
db.execute("BEGIN IMMEDIATE")
Writer._try_to_begin = lambda self: waiting.set() or try_to_begin(self)
parent = threading.Thread(target=lambda: s.sync.submit(work, name="parent", enabled=False))
parent.start()
waiting.wait()
assert succeeded(os.fork() or os._exit(0))
db.close()
parent.join()
assert succeeded(fork_to_submit("child"))
"""

AND_THE_PARENT_STOPS_FIRST = """
s.sync.submit(work, name="parent", enabled=False)
stopped, tell = os.pipe()
child = fork_to_submit("child", after=lambda: os.read(stopped, 1))
s.stop()
os.write(tell, b".")
assert succeeded(child)
"""

AND_THE_NODE_STAYS_ALIVE = """
s.sync.submit(work, name="parent", enabled=False)

def sees_the_node():
    if [node.live for node in Client(sys.argv[1]).sync.nodes()] != [True]:
        os._exit(1)

assert succeeded(fork_to_submit("child", after=sees_the_node))
assert s.sync.wait_job(s.sync.submit(work)).status == "SUCCEEDED"
"""

END = """
print(sorted(job.name for job in s.sync.jobs()), sqlite3.connect(sys.argv[1]).execute("PRAGMA quick_check").fetchall())
"""


@pytest.mark.parametrize(
    "fork",
    [
        IN_A_TRANSACTION,
        WHILE_THE_NODE_WAITS_FOR_THE_FORKING_THREAD,
        AND_THE_PARENT_STOPS_FIRST,
        AND_THE_NODE_STAYS_ALIVE,
    ],
    ids=["in a transaction", "holding the write lock", "parent stops first", "node stays alive"],
)
def test_parent_and_child_both_write(tmp_path, fork):
    program = [sys.executable, "-Wignore", "-c", BEGINNING + fork + END, tmp_path / "jobs.db"]
    ended = subprocess.run(program, capture_output=True, text=True, timeout=60)
    assert (ended.stderr, ended.stdout) == ("", "['child', 'parent'] [('ok',)]\n")
