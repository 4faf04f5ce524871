"""The example services: in simulation, and under two uvicorn workers with a real browser."""

import runpy
import subprocess
import sys
from pathlib import Path

import httpx
import installed
import pytest
from playwright.sync_api import expect, sync_playwright
from postgres import free_port
from support import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
TOKEN = "a-token-for-the-tests"


@pytest.fixture(autouse=True)
def _surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DASHBOARD_TOKEN", TOKEN)
    monkeypatch.delenv("ASCHED_STORE", raising=False)


async def test_a_week_of_it(sim):
    service, mails = runpy.run_path(EXAMPLES / "service.py"), []
    sim.stand_in("send_mail", lambda to, subject: mails.append((sim.now().day, subject)))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(service["app"]), base_url="http://test")
    async with service["lifespan"](service["app"]), client:
        await client.post("/sign-up", params={"email": "new@example.com"})
        await sim.advance(days=1)
        sim.stand_in("load", raises=ConnectionError())
        await sim.advance(days=6)
    assert mails == [(1, "Welcome"), (1, "The figures are in"), (3, "nightly is broken"), (4, "How is it going?")]


@pytest.fixture
def address(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "service:app", f"--app-dir={EXAMPLES}", "--workers=2", f"--port={port}"]
    with open("log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log) as uvicorn:
        try:
            eventually(lambda: Path("log").read_text().count("startup complete") == 2)
            yield f"http://127.0.0.1:{port}"
        finally:
            uvicorn.terminate()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        chromium = installed.program("chromium", "chromium")
        browser = playwright.chromium.launch(executable_path=chromium, env=installed.environment())
        yield browser.new_page(viewport={"width": 1000, "height": 800})
        browser.close()


def test_breaking_and_mending_a_job_in_the_dashboard(address, page, tmp_path):
    def press(name):
        page.get_by_role("button", name=name).focus()
        with page.expect_navigation():
            page.keyboard.press("Enter")

    def shows(text):
        expect(page.locator("main")).to_contain_text(text, timeout=30_000)

    problems = []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    httpx.post(f"{address}/sign-up?email=new@example.com", trust_env=False).raise_for_status()
    (down := tmp_path / "warehouse.down").touch()
    page.goto(f"{address}/ops/?token={TOKEN}")
    page.get_by_role("link", name="Jobs", exact=True).click()
    page.get_by_label("Name").fill("NIGHT")
    press("Search")
    page.get_by_role("link", name="nightly").click()
    for text in ("failed 1 time in a row", "It is broken since"):
        press("Run now")
        shows(text)  # With no reload by hand.
    expect(page.locator("g.FAILED")).to_contain_text("load")
    expect(page.locator("details[open]").first).to_contain_text("the warehouse does not answer")

    job = page.url
    for width, scheme in [(375, "dark"), (1000, "light")]:
        page.set_viewport_size({"width": width, "height": 830})
        page.emulate_media(color_scheme=scheme)
        for name, url in {
            "job": job,
            **{each or "overview": f"{address}/ops/{each}" for each in ("jobs", "timeline", "")},
        }.items():
            page.goto(url)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            page.screenshot(path=f"{name}-{scheme}.png")

    down.unlink()
    press("a success re-enables it")
    shows("It runs next at")
    eventually(lambda: "The figures are in" in Path("log").read_text())
    log = Path("log").read_text()
    assert ([log.count(f": {subject}") for subject in ("Welcome", "nightly is broken")], problems) == ([1, 1], [])


def test_the_orders_service_on_each_database(pytester, database, monkeypatch):
    monkeypatch.setenv("TEST_DATABASE_URL", database.url)
    pytester.runpytest_subprocess(EXAMPLES / "orders", "-pno:cacheprovider").assert_outcomes(passed=1)
    assert database.from_outside("SELECT status FROM orders ORDER BY id") == [("shipped",), ("cancelled",)]


def test_the_tenants_service(pytester):
    pytester.runpytest_subprocess(EXAMPLES / "tenants", "-pno:cacheprovider").assert_outcomes(passed=1)
