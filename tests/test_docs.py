"""The examples in the docs run, and print what the docs say."""

import json
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import asched

from asched import next_runs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    for page in PAGES:
        found = re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
        for number, ((kind, text), following) in enumerate(zip(found, [*found[1:], ("", "")], strict=False)):
            if kind == language:
                yield pytest.param(text, following[1] if following[0] == "text" else "", id=f"{page.stem}-{number}")


@pytest.mark.parametrize(("code", "output"), list(blocks("python")))
def test_python_examples(pytester, code, output):
    if quoted := re.match(r"# (examples/.*)\n", code):  # Those files have tests of their own.
        assert code.removeprefix(quoted[0]) == (ROOT / quoted[1]).read_text()
        return
    file = pytester.makepyfile(test_example=code)
    if tests := len(re.findall(r"^(async )?def test_", code, re.MULTILINE)):
        pytester.runpytest_subprocess().assert_outcomes(passed=tests)
    else:
        assert subprocess.check_output([sys.executable, file], text=True, timeout=60) == output


@pytest.mark.parametrize(("transcript", "_"), list(blocks("console")))
def test_transcripts(tmp_path, transcript, _):
    (tmp_path / "app.py").write_text(next(blocks("python")).values[0])
    (tmp_path / "crontab").write_text(next(blocks("crontab")).values[0])
    command, *expected = transcript.splitlines()
    printed = asched(*shlex.split(command)[2:], cwd=tmp_path)
    assert [line.rstrip() for line in (printed.stdout + printed.stderr).splitlines()] == expected


@pytest.mark.parametrize(("text", "_"), list(blocks("toml")))
def test_jobs_files(tmp_path, text, _):
    (tmp_path / "jobs.toml").write_text(text)
    done = asched("simulate", "jobs.toml", "--for", "2d", "--json", cwd=tmp_path)
    assert (done.stderr, len(json.loads(done.stdout)["jobs"])) == ("", text.count("[jobs."))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_recipes():
    recipes = re.findall(r"`([^`]+)` \| (2030-.*) \|$", (ROOT / "docs/schedules.md").read_text(), re.MULTILINE)
    after = datetime(2030, 1, 31, 10, tzinfo=UTC)
    assert len(recipes) > 10
    assert [(text, f"{next(next_runs(text, after=after)):%Y-%m-%d %H:%M}") for text, _ in recipes] == recipes
