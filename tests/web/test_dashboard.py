"""The dashboard, through ASGI."""

import asyncio
import html
import re
import subprocess
import sys
from urllib.parse import urlencode

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from support import DAY, HOUR, MINUTE, Work

from asched import Chain, InvalidValueError, Job, JobClass, Rule, Scheduler, Step, current_run
from asched.web import dashboard

TOKEN = "correct horse battery"
NASTY = "<img src=x>'\"/../?&#"
OURS = {"Sec-Fetch-Site": "same-origin"}


def client_of(app):
    mounted = Starlette(routes=[Mount("/a/b", app)])
    return httpx.AsyncClient(transport=httpx.ASGITransport(mounted), base_url="http://test/a/b/", follow_redirects=True)


@pytest.fixture
async def s(sim):
    async with Scheduler("jobs.db") as scheduler:
        Work(scheduler, lasts=MINUTE), Work(scheduler, "bad", error=NASTY)
        await scheduler.create(Job(NASTY, "bad", repeat_interval=HOUR, max_failures=2, comments=NASTY))
        await sim.advance(hours=3)
        yield scheduler


@pytest.fixture
async def client(s):
    async with client_of(dashboard(s, token=TOKEN)) as client:
        assert (await client.get("jobs", params={"token": TOKEN})).url == "http://test/a/b/jobs"
        yield client


@pytest.mark.parametrize("options", [{}, {"token": ""}, {"token": "short"}, {"authorize": True}])
def test_it_is_never_open_by_default(options):
    with pytest.raises(InvalidValueError):
        dashboard(Scheduler("jobs.db"), **options)


async def test_strangers_see_and_change_nothing(sim, s):
    async def is_admin(request):
        return request.headers.get("user") == "admin" or "an answer that is not True"

    change = f"job?{urlencode({'name': NASTY, 'do': 'enable'})}"
    for app in (dashboard(s, token=TOKEN), dashboard(s, authorize=is_admin)):
        async with client_of(app) as stranger:
            answers = [await stranger.get(path) for path in ("", "?token=wrong", "?token=", "jobs", "static/style.css")]
            assert {answer.status_code for answer in [*answers, await stranger.post(change, headers=OURS)]} == {403}
    async with client_of(app) as admin:
        admin.headers["user"] = "admin"
        for headers in ({}, {"Origin": "http://other"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            assert (await admin.post(change, headers=headers)).status_code == 403
        await admin.get(change)
        assert (await s.get_job(NASTY)).state == "BROKEN"
        assert "It runs next at" in (await admin.post(change, headers={"Origin": "http://test"})).text


async def test_every_link_works_and_text_stays_text(sim, s, client):
    rules = [Rule("TRUE", "START a"), Rule("a COMPLETED OR b FAILED", "START b"), Rule("b FAILED", "START a")]
    chain = Chain("c", [Step("a", "bad"), Step("b", "work"), Step("<img>", "work")], rules=rules)
    await s.create(chain, Job("chain", "c"), Job("gone", "work", start_date=sim.now() + DAY / 2))
    await sim.advance(seconds=5)
    pages, paths = {}, ["./"]
    for path in paths:
        answer = await client.get(path)
        assert (answer.status_code, "<img" in answer.text) == (200, False)
        pages[path] = answer.text
        links = map(html.unescape, re.findall(r'(?:href|src)="(?!data:)([^"]+)"', answer.text))
        paths += [link for link in dict.fromkeys(links) if link not in paths]
    assert re.findall(r'<g class="(\w+)"', pages["job?name=chain"]) == ["FAILED", "RUNNING", "NOT_STARTED"]
    assert set(re.findall(r'<rect class="([A-Z]+)"', pages["timeline"])) == {"FAILED", "RUNNING", "PLANNED"}
    await sim.advance(days=1)
    assert "Its history is left" in (await client.get("job?name=gone")).text


async def test_search_filter_and_paging(sim, s, client):
    await s.create(*(Job(f"Mail {n}", "work", enabled=False) for n in range(120)))
    names, path = [], "jobs?search=+MAIL&state=disabled"
    while path:
        page = (await client.get(html.unescape(path))).text
        names += re.findall(r">(Mail \d+)<", page)
        path = (older := re.search(r'href="([^"]+)">Older', page)) and older[1]
    assert names == [f"Mail {n}" for n in reversed(range(120))]


async def test_refusals_are_explained(sim, client):
    for path, status in [("job?name=absent", 404), ("job", 400), ("jobs?state=x", 400), ("jobs?before=-1", 400)]:
        assert (await client.get(path)).status_code == status
    assert "no run to stop" in (await client.post("job", params={"name": NASTY, "do": "stop"}, headers=OURS)).text


def test_asched_web_prints_an_address_on_loopback_with_a_token(tmp_path):
    async def names():
        async with Scheduler(tmp_path / "jobs.db") as s:
            return [node.name for node in await s.nodes()]

    asyncio.run(names())
    command = [sys.executable, "-m", "asched", "web", "--store=jobs.db", "--port=0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as web:
        try:
            address = web.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            assert httpx.get(address.partition("?")[0], trust_env=False).status_code == 403
            assert "No live node runs jobs" in httpx.get(address, follow_redirects=True, trust_env=False).text
        finally:
            web.terminate()
    assert (web.returncode, len(asyncio.run(names()))) == (0, 1)


async def test_progress_and_the_tasks_defaults_are_shown(sim, s, client):
    @s.task(timeout=HOUR, max_failures=2, comments=NASTY)
    async def load(total: int | None):
        current_run().progress(2.5, total)
        await asyncio.sleep(60)

    await s.create(
        Job("j", load, arguments=[10], max_failures=5),
        Job("empty", load, arguments=[0]),
        Chain("c", [Step("a", load, arguments=[None])]),
        Job("chain", "c"),
    )
    await sim.advance(seconds=3)
    overview, job, chain = [(await client.get(path)).text for path in ("./", "job?name=j", "job?name=chain")]
    assert [text in overview for text in ("2.5 of 10 (25%)", "2.5 of 0", "2.5 done")] == [True] * 3
    assert '<progress value="2.5" max="10"' in job
    assert "<b>a</b> 2.5 done" in chain
    assert re.findall(r"<th>(\w+)<td>[^<]*<span[^>]*>\(the task's\)", job) == ["timeout", "comments"]
    assert ("<th>max_failures<td>5<tr>" in job, "<img" in job) == (True, False)


async def test_pauses_classes_batches_and_backfills_show(sim, s, client):
    await s.create(JobClass(NASTY + "class", key_concurrency=1), Job("daily", "work", repeat_interval="0 12 * * *"))
    await s.submit_batch(["work"] * 3, name=NASTY, job_class=NASTY + "class", limit_key=NASTY)
    await sim.advance(seconds=1)
    await s.pause(NASTY + "class")
    await s.pause()
    await s.backfill("daily", sim.now() - 2 * DAY, sim.now())
    await sim.advance(seconds=30)
    page = (await client.get("")).text
    assert "<img" not in page
    for words in ("Everything is paused, and has been for 30 seconds", "each key 1 at once", "1 running, 2 waiting"):
        assert words in page
    [batch] = re.findall(r'href="(jobs\?batch=[^"]+)"', page)
    assert (await client.get(html.unescape(batch))).text.count('href="job?name=') == 3
    assert "Give up the backfill" in (await client.get("job?name=daily")).text
    for left, resume in enumerate(re.findall(r'action="(job\?do=resume[^"]*)"', page)):
        assert len(await s.paused()) == 2 - left
        await client.post(html.unescape(resume), headers=OURS)
    assert await s.paused() == []
