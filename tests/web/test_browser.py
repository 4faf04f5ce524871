"""The dashboard in a browser, on a real server and behind a real proxy."""

import asyncio
import socket
import subprocess
import threading
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta

import installed
import pytest
import uvicorn
from playwright.async_api import async_playwright, expect
from postgres import free_port
from starlette.applications import Starlette
from starlette.routing import Mount
from support import DAY, Work, asched, eventually, soon

from asched import Chain, Job, JobClass, Rule, Scheduler, Step
from asched.web import READ_ONLY, dashboard

TOKEN = "a-token-for-the-tests"
LONG = "a_name_that_is_much_too_long_for_a_phone_" * 3
PATIENCE = 60_000


@pytest.fixture
async def page():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=installed.program("chromium", "chromium"),
            env=installed.environment(),
            # To a name that is not loopback's, a browser sends less over plain HTTP.
            args=["--no-proxy-server", "--host-resolver-rules=MAP ops.test 127.0.0.1"],
        )
        page, errors = await browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        await browser.close()
    assert errors == []


@pytest.fixture
def medium():
    return "postgres"


@pytest.fixture
async def s(store):
    async with Scheduler(store, drain=0 * DAY) as scheduler:
        Work(scheduler), Work(scheduler, "bad", error="\n".join(f"line {n} <b>" for n in range(100)))
        await scheduler.create(Job("broken", "bad", repeat_interval=DAY, max_failures=1))
        await scheduler.wait_job("broken")
        yield scheduler


@asynccontextmanager
async def served(scheduler, **access):
    """Gives the port. The dashboard is at /ops/."""
    app = Starlette(routes=[Mount("/ops", dashboard(scheduler, **access))])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        await soon(lambda: server.started)
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await serving


@pytest.fixture
async def address(s, page):
    async with served(s, token=TOKEN) as port:
        await page.goto(f"http://127.0.0.1:{port}/ops/?token={TOKEN}")
        yield page.url
        await page.goto("about:blank")


async def shows(page, text, where="main"):
    await expect(page.locator(where)).to_contain_text(text, timeout=PATIENCE)


async def refresh(page):
    await page.evaluate("keepRefreshing()")


async def press(page, name):
    """By keyboard."""
    await page.get_by_role("button", name=name).first.focus()
    async with page.expect_navigation():
        await page.keyboard.press("Enter")


async def test_a_refresh_keeps_the_readers_place_or_says_that_it_is_paused_or_stale(s, page, address):
    await page.goto(f"{address}job?name=broken")
    await page.get_by_label("Status").select_option("STOPPED")
    await page.get_by_role("button", name="Filter").focus()
    await page.evaluate(
        "const text = document.querySelector('pre'); text.scrollTop = 90; getSelection().selectAllChildren(text)"
    )
    await s.set_attribute("broken", job_action="work")
    await s.run_job("broken", force=True)
    await shows(page, "broken SCHEDULED", "h1")  # By the timer.
    place = """[document.querySelector('pre').scrollTop, getSelection().toString().includes('line 99 <b>'),
        document.querySelectorAll('details[open]').length, document.querySelector('select').value,
        document.activeElement.textContent]"""
    assert await page.evaluate(place) == [90, True, 1, "STOPPED", "Filter"]

    await page.route("**/job?*", lambda route: route.abort())
    await refresh(page)
    await shows(page, "This page is stale", "#freshness")
    await page.get_by_label("Refresh").uncheck()
    await page.goto(f"{address}jobs")
    await shows(page, "Refreshing is paused. As of", "#freshness")
    await page.get_by_label("Name").fill("half a na")
    await s.disable("broken")
    await page.get_by_label("Refresh").check()
    await shows(page, "DISABLED", "table")
    await expect(page.locator("#freshness")).to_be_hidden()
    await expect(page.get_by_label("Name")).to_have_value("half a na")


async def test_a_double_click_is_one_request_and_a_thread_shows_as_stopping(s, page, address):
    release, posts = threading.Event(), []
    s.task(lambda: release.wait(120), name="blocks")
    await s.create(Job("thread", "blocks", enabled=False))
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    await page.goto(f"{address}job?name=thread")
    try:
        await page.get_by_role("button", name="Run now").dblclick()
        await shows(page, "RUNNING", "h1")
        await page.get_by_role("button", name="Stop").dispatch_event("click", {"detail": 2})  # A late second click.
        assert len(posts) == 1
        await press(page, "Stop")
        await shows(page, "thread RUNNING STOPPING", "h1")
    finally:
        release.set()
    await shows(page, "STOPPED", "#attempts details")


async def test_a_second_click_does_nothing_on_a_page_whose_scripts_are_slow_to_come(s, page, address):
    async def slowly(route):
        await asyncio.sleep(1)
        await route.continue_()

    await page.route("**/static/*.js", slowly)
    await page.goto(f"{address}job?name=broken", wait_until="commit")
    await page.get_by_role("button", name="Enable", exact=True).dispatch_event("click", {"detail": 2})
    await page.wait_for_load_state()
    assert (await s.get_job("broken")).state == "BROKEN"
    await page.goto(f"{address}zone")
    await expect(page.locator("#own-zone")).to_be_visible()


async def test_a_stalled_chain_is_mended_by_keyboard_and_every_page_fits_a_phone(s, page, address, store):
    rules = [Rule("TRUE", f"START load, {LONG}"), Rule("load SUCCEEDED", "END")]
    await s.create(Chain("etl", [Step("load", "bad"), Step(LONG, "work")], rules=rules), JobClass(f"c{LONG}"))
    await s.create(Job(LONG, "etl", repeat_interval=DAY))
    await s.submit_batch(["bad"], name=f"b{LONG}", job_class=f"c{LONG}", limit_key=LONG)
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(f"{address}job?name={LONG}")
    await shows(page, "Step load is FAILED: OSError: line 0 <b>")
    shown = await asyncio.to_thread(asched, "show", LONG, "--store", store)
    assert ("Step load is FAILED" in shown.stdout, "line 99 <b>" in shown.stdout) == (True, True)
    paths = [
        "",
        "trouble",
        "failures",
        "jobs",
        "attempts",
        "attempt?failure_of=broken",
        "running",
        "classes",
        "batches",
    ]
    paths += ["timeline", "zone", "confirm?do=drop-group&task=bad&error=OSError", f"job?name={LONG}"]
    paths += [f"{each}?name={LONG}" for each in ("schedule", "backfill", "drop")]
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    for path in paths:
        assert (await page.goto(address + path)).ok
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path
    assert [url for url in requests if not url.startswith(address)] == []
    await page.goto(f"{address}job?name={LONG}")
    await press(page, "Skip load")
    await shows(page, "SKIPPED", "#steps")
    await shows(page, "It runs next at")


@pytest.mark.parametrize("medium", ["sqlite", "postgres"])
async def test_the_forecast_has_the_collisions_and_the_waits_of_the_live_store(s, page, address, medium):
    Work(s, "slow", lasts=timedelta(seconds=1.2))
    start = s.now() + timedelta(hours=1)
    s.declare(JobClass("one", max_concurrency=1), Job("declared", "work", repeat_interval=DAY, start_date=start))
    await s.create(*(Job(f"<i>{n}", "slow", job_class="one", repeat_interval=DAY, start_date=start) for n in (1, 2)))
    await s.create(Job("far", "work", destination_name="gpu"))
    await s.run_job("<i>1")
    before = await s.jobs(repeats=True)
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(f"{address}forecast")
    await shows(page, "9 attempts")
    collisions, waits = [await each.inner_text() for each in await page.locator("table.findings").all()]
    assert "<i>1, declared\t3 times" in collisions or "<i>2, declared\t3 times" in collisions
    assert "one (1 at once)\t3" in waits
    await shows(page, "1 for a live node with the label 'gpu'")
    assert (await page.evaluate("document.documentElement.scrollWidth"), await s.jobs(repeats=True)) == (360, before)


async def test_a_simulations_page_has_each_collision_once_and_fits_a_phone(page, tmp_path):
    jobs = {"a": "0 * * * *", "b": "0 * * * *", "backup": "20 22 * * *", "vacuum": "30 22 * * *"}
    jobs |= {f"{LONG}{day}{n}": f"15 3 * * {day}" for day in (1, 2) for n in "xy"}
    tables = [f'[jobs.{name}]\nshell = "true"\nrepeat_interval = "{text}"\n' for name, text in jobs.items()]
    (tmp_path / "jobs.toml").write_text("".join(tables))
    asched(
        "simulate",
        "jobs.toml",
        "--for=7d",
        "--start=2030-01-01 00:30",
        "--takes=backup=20m",
        "--html=out.html",
        cwd=tmp_path,
    )
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto((tmp_path / "out.html").as_uri())
    assert [row.replace(LONG, "").split("\t")[:3] for row in await page.locator("tr:has(td)").all_inner_texts()] == [
        ["a, b", "168 times", "Tue 2030-01-01 01:00"],
        ["2x, 2y", "once", "Tue 2030-01-01 03:15"],
        ["backup, vacuum", "7 times", "Tue 2030-01-01 22:30"],
        ["1x, 1y", "once", "Mon 2030-01-07 03:15"],
    ]
    assert await page.evaluate("document.documentElement.scrollWidth") == 360


@contextmanager
def nginx(folder, location):
    port = free_port()
    folders = " ".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr; events {{}}
        http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port}; {location} }} }}
    """)
    command = [installed.program("nginx", "nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    with subprocess.Popen(command, env=installed.environment()) as process:
        try:
            eventually((folder / "nginx.pid").exists)
            yield f"http://ops.test:{port}"
        finally:
            process.terminate()


@pytest.mark.parametrize(("outside", "inside"), [("/admin/jobs/", "/ops/"), ("/ops/", "")])
async def test_a_token_works_behind_a_proxy_with_no_settings(s, page, tmp_path, outside, inside):
    async with served(s, token=TOKEN) as port:
        with nginx(tmp_path, f"location {outside} {{ proxy_pass http://127.0.0.1:{port}{inside}; }}") as proxy:
            await page.goto(f"{proxy}{outside}?token={TOKEN}")
            await press(page, "Enable")
            await shows(page, "It runs next at")
            await page.get_by_role("link", name="Times in UTC").click()
            await page.get_by_label("Zone").fill("Asia/Tokyo")
            await press(page, "Use it")
            await shows(page, "JST")
            assert page.url == f"{proxy}{outside}job?name=broken"


@pytest.mark.parametrize(
    ("setting", "outcome"),
    [("", "For nginx: proxy_set_header Host $http_host;"), ("proxy_set_header Host $http_host;", "It runs next at")],
)
async def test_authorize_behind_a_proxy_works_or_names_the_missing_setting(s, page, tmp_path, setting, outcome):
    async def authorize(request):
        return {"admin": True, "guest": READ_ONLY}.get(request.headers.get("x-user"), False)

    async with served(s, authorize=authorize) as port:
        with nginx(tmp_path, f"location / {{ proxy_pass http://127.0.0.1:{port}; {setting} }}") as proxy:
            for user, status, buttons in [("nobody", 403, 0), ("guest", 200, 0), ("admin", 200, 2)]:
                await page.set_extra_http_headers({"X-User": user})
                assert ((await page.goto(f"{proxy}/ops/")).status, await page.get_by_role("button").count()) == (
                    status,
                    buttons,
                )
            await press(page, "Enable")
            await shows(page, outcome, "body")
