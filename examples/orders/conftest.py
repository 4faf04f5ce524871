"""Points the service at a database for its test: that of TEST_DATABASE_URL, or a new SQLite file."""

import os
import tempfile

_folder = tempfile.TemporaryDirectory()
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", f"sqlite+aiosqlite:///{_folder.name}/orders.db")


def pytest_unconfigure():
    _folder.cleanup()
