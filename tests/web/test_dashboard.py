"""The dashboard, through ASGI."""

import asyncio
import html
import re
import subprocess
import sys
from urllib.parse import quote_plus, urlencode

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from support import DAY, HOUR, MINUTE, Work

from asched import Chain, InvalidValueError, Job, JobClass, Rule, Scheduler, Step, current_run
from asched.web import READ_ONLY, dashboard
from asched.web.pages import PAGES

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
    await s.create(Job("daily", "work", repeat_interval="0 12 * * *"))
    await sim.advance(seconds=5)
    pages, paths = {}, ["./"]
    for path in paths:
        answer = await client.get(path.partition("#")[0] or "./")
        assert (answer.status_code, "<img" in answer.text) == (200, False)
        pages[path] = answer.text
        links = map(html.unescape, re.findall(r'(?:href|src)="(?!data:)([^"]+)"', answer.text))
        paths += [
            link for link in dict.fromkeys(links) if link not in paths and not link.startswith(("forecast", "zone?"))
        ]
    assert re.findall(r'<g class="(\w+)"', pages["job?name=chain"]) == ["FAILED", "RUNNING", "NOT_STARTED"]
    assert set(re.findall(r'<rect class="([A-Z]+)"', pages["timeline"])) == {"FAILED", "SUCCEEDED", "PLANNED"}
    assert {path.partition("?")[0] for path in pages} >= set(PAGES) - {"", "forecast", "zone", "trouble"}
    await sim.advance(days=1)
    assert "Its history is left" in (await client.get("job?name=gone")).text


async def test_search_filter_and_paging(sim, s, client):
    await s.create(*(Job(f"Mail {n}", "work", enabled=False) for n in range(120)))
    names, path = [], "jobs?search=+MAIL&state=disabled"
    while path:
        page = (await client.get(html.unescape(path))).text
        names += re.findall(r">(Mail \d+)<", page)
        path = (older := re.search(r'href="([^"]+)"[^>]*>Older', page)) and older[1]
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


def text_of(answer):
    main = answer.text.partition("<main")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", main)).split())


def links(answer, label):
    return [html.unescape(each) for each in re.findall(rf'href="([^"]+)"[^>]*>{label}', answer.text)]


async def press(client, answer, label):
    [action, *_] = re.findall(rf'action="([^"]+)"(?:(?!</form>).)*{label}', answer.text)
    return (await client.post(html.unescape(action), headers=OURS)).raise_for_status()


async def test_all_of_a_jobs_attempts_can_be_reached_and_filtered(sim, s, client):
    work = Work(s, "often", error="at first")
    await s.create(Job("j", "often", repeat_interval=MINUTE))
    await sim.advance(seconds=90)
    work.error = None
    await sim.advance(minutes=311)
    ids, following = [], ["job?name=j"]
    while following:
        page = await client.get(following[0])
        ids += links(page, "Attempt ")
        following = links(page, "Older")
    failed = links(await client.get("job?name=j&status=failed"), "Attempt ")
    assert (len(set(ids)), failed) == (313, ids[-2:])
    assert "OSError: at first Started 2030-01-01 03:00:00 UTC" in text_of(await client.get(failed[-1]))


async def test_a_failure_shows_however_much_has_run_since(sim, s, client):
    await s.drop(NASTY)
    await s.create(Job("daily", "bad", repeat_interval=DAY), Job("often", "work", repeat_interval=2 * MINUTE))
    await sim.advance(hours=16)
    page = await client.get("")
    assert "Some jobs are failing" in text_of(page)
    assert "daily FAILED" in text_of(await client.get(links(page, "OSError")[0]))


async def test_a_group_is_retried_or_dropped_after_a_confirmation_and_live_schedules_stay(sim, s, client):
    work = Work(s, "pay", error="no card 17")
    await s.create(*(Job(f"p{n}", "pay") for n in range(3)), Job("hourly", "pay", repeat_interval=HOUR))
    await sim.advance(seconds=1)
    for label, done in [("Retry", "retried"), ("Drop", "dropped")]:
        confirmation = await client.get(links(await client.get("failures"), label)[0])
        assert f"3 jobs were {done}" in text_of(await press(client, confirmation, f"{label} 3 jobs"))
        await sim.advance(seconds=1)
    assert (len(work.runs), [job.name for job in await s.jobs()]) == (7, [NASTY, "hourly"])


async def test_a_stalled_chain_leads_with_its_step_and_can_be_mended(sim, s, client):
    work = Work(s, "flaky", error="no rows")
    names = [f"step_{n}_with_a_name_that_is_rather_long" for n in range(21)]
    inner = Chain("inner", [Step("deep", "work", pause_before=True)])
    steps = [Step("first", "flaky"), *(Step(name, "work") for name in names), Step("nested", "inner")]
    rules = [Rule("TRUE", f"START first, {', '.join(names)}"), Rule("first SUCCEEDED", "START nested")]
    await s.create(
        inner, Chain("c", steps, rules=[*rules, Rule("nested SUCCEEDED", "END")]), Job("j", "c", auto_drop=False)
    )
    await sim.advance(minutes=2)
    page = await client.get("job?name=j")
    assert "j CHAIN_STALLED Step first is FAILED: OSError: no rows" in text_of(page)
    assert "<h2>Running" not in (await client.get("")).text
    assert "Running Nothing. Stalled" in text_of(await client.get("running"))
    await press(client, page, "Redo first")
    await sim.advance(seconds=1)
    page = await press(client, await client.get("job?name=j"), "Skip first")
    assert (len(work.runs), "first SKIPPED" in text_of(page)) == (2, True)
    await sim.advance(seconds=1)
    nested = await client.get(links(await client.get("job?name=j"), "nested<")[0])
    assert "Steps of nested, in the present run" in text_of(nested)
    await press(client, nested, "Go nested.deep")
    await sim.advance(minutes=2)
    assert "deep SUCCEEDED" in text_of(await client.get("job?name=j&within=nested"))
    assert "first SKIPPED" in text_of(await client.get("job?name=j"))


async def test_the_timeline_has_no_false_gap_and_leads_with_failures(sim, s, client):
    Work(s, "quick")
    await s.create(*(Job(f"j{n}", "quick", repeat_interval=6 * HOUR, delay=n * 6 * HOUR / 500) for n in range(500)))
    await s.set_attribute("j3", job_action="bad")
    await sim.advance(hours=30, minutes=3)
    page = await client.get("timeline")
    totals = page.text.partition('aria-label="All jobs')[2].partition("</svg>")[0]
    assert {int(x) for x in re.findall(r'<rect class="\w+" x="(\d+)"', totals)} == set(range(288))
    assert re.findall(r'<span><a href="job\?name=([^"]+)', page.text)[:3] == ["j3", quote_plus(NASTY), "j499"]
    assert "FAILED: Wed 01-02 03:02:09, for 0 seconds" in page.text
    assert set(re.findall(r"<i style[^>]*>\w+ (..:..)", page.text)) == {"00:00", "06:00", "12:00", "18:00"}
    assert ('class="now"' in page.text, len(links(page, "Older"))) == (True, 1)
    assert links(await client.get("timeline?search=J25"), "j")[-1] == "job?name=j25"


async def test_every_time_on_a_page_is_in_the_viewers_zone(sim, s, client):
    options = {"repeat_interval": "0 9 * * *", "timezone": "Europe/Berlin", "start_date": sim.now()}
    await s.create(Job("berlin", "bad", max_failures=1, **options), Job("later", "work", **options))
    await sim.advance(days=1)
    await s.pause()
    await sim.advance(days=1)
    assert (await client.get("zone", params={"to": " asia/tokyo", "back": "//elsewhere"})).url == "http://test/a/b/"
    for path in ("", "jobs", "job?name=berlin", "job?name=later", "attempts", "attempt?failure_of=berlin"):
        page = await client.get(path)
        assert set(re.findall(r"\d\d:\d\d:\d\d ?([A-Z]+|\+00)", page.text)) == {"JST"}
        assert "Times in Asia/Tokyo" in page.text
    assert (await client.get("zone?to=Mars")).status_code == 400


async def test_a_schedule_is_previewed_and_a_backfill_counted_before_either_is_done(sim, s, client):
    await s.create(Job("j", "work", repeat_interval="0 12 * * *"))
    assert 'role="alert"' in (refused := await client.get("schedule?name=j&repeat_interval=0 25 * * *")).text
    assert "Set this" not in refused.text
    preview = await client.get("schedule?name=j&repeat_interval=0 9 * * MON&timezone=europe/berlin")
    assert "Mon 2030-01-07 08:00:00 UTC" in text_of(preview)
    assert (await s.get_job("j")).repeat_interval == "0 12 * * *"
    assert "It runs next at 2030-01-07 08:00:00 UTC" in text_of(await press(client, preview, "Set this"))
    assert "2029-12-20 00:00:00 UTC" in text_of(await client.get("backfill?name=j&start=2029-12-20&end=2029-12-02"))
    counted = await client.get("backfill?name=j&start=1 dec 2029&end=2029-12-17")
    assert "Its backfill has 3 runs left" in text_of(await press(client, counted, "Run it 3 times"))


async def test_a_run_with_no_node_is_queued_and_every_page_says_why(sim):
    async with Scheduler("jobs.db", execute=False) as s, client_of(dashboard(s, authorize=lambda _: True)) as client:
        Work(s)
        await s.create(Job("j", "work", repeat_interval="0 12 * * *"), Job("far", "work", destination_name="gpu"))
        page = await press(client, await press(client, await client.get("job?name=j"), "Run now"), "Disable")
        assert "DISABLED QUEUED A run by hand is queued, and will start though" in text_of(page)
        assert "QUEUED" not in text_of(await press(client, page, "Cancel"))
        for path in ("", "failures", "jobs", "running", "classes", "batches", "timeline", "job?name=j"):
            assert "No live node runs jobs" in (await client.get(path)).text
        assert re.search("Nothing is running.* 1 REMOTE", text_of(await client.get("")))


async def test_long_lists_say_that_they_go_on(sim, s, client):
    await s.create(*(JobClass(f"c{n}") for n in range(60)), *(Job(f"j{n}", "work", delay=DAY) for n in range(60)))
    for n in range(60):
        await s.break_job(f"j{n}", "reason " + "x" * n)
        await s.submit_batch(["work"], job_class=f"c{n}")
    await sim.advance(seconds=1)
    overview = await client.get("")
    for label in ("More jobs need", "All failures", "All that are under way", "All classes", "All batches"):
        page = await client.get(links(overview, label)[0])
        assert links(await client.get(links(page, "(?:Next|Older)")[0]), "(?:Previous|Newest)")


@pytest.mark.parametrize(
    "access", [{"authorize": lambda _: READ_ONLY}, {"authorize": lambda _: True, "read_only": True}]
)
async def test_looking_without_changing(sim, s, access):
    async with client_of(dashboard(s, **access)) as client:
        for path in ("", "failures", "classes", f"job?{urlencode({'name': NASTY})}"):
            page = (await client.get(path)).text
            assert ("Read-only" in page, 'method="post"' in page, "…</a>" in page) == (True, False, False)
        answer = await client.post("job", params={"name": NASTY, "do": "enable"}, headers=OURS)
    assert (answer.status_code, (await s.get_job(NASTY)).state) == (403, "BROKEN")


async def test_a_wrong_token_and_a_foreign_form_are_told_so(sim, client):
    assert "That token is wrong" in (await client.get("?token=guess")).text
    for body in (b"", b"key=", b"key=guess"):
        answer = await client.post("job?do=pause", content=body, headers={"Origin": "http://other"})
        assert (answer.status_code, "proxy_set_header Host" in answer.text) == (403, True)


async def test_a_failure_in_a_nested_chain_says_what_to_redo_and_goes_once_that_is_skipped(sim, s, client):
    rules = [Rule("TRUE", "START nest"), Rule("nest SUCCEEDED", "END")]
    await s.create(Chain("inner", [Step("y", "bad")]), Chain("c", [Step("nest", "inner")], rules=rules))
    await s.create(Job("j", "c", repeat_interval=DAY))
    await sim.advance(seconds=1)
    page = await client.get("job?name=j")
    assert re.search("Step nest.y is FAILED.* redo or skip nest as a whole", text_of(page))
    assert "Steps that have failed" not in (await press(client, page, "Skip nest")).text
