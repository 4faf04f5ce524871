"""Points the application at a database for its test: that of TEST_DATABASE_URL, or a new SQLite file."""

import os
import tempfile

_folder = tempfile.TemporaryDirectory()
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", f"sqlite:///{_folder.name}/trials.db")


def pytest_unconfigure():
    _folder.cleanup()
