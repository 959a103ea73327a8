"""The system's Chromium. Import the fixtures `chromium` and `browse` where they are needed."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from tidings.console.visit import SESSION_COOKIE

_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole session: while Playwright runs, its thread cannot start another event loop."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def browse(chromium):
    """`browse(url, token)` opens a page. A script's error or a breach of the security policy fails the test."""
    contexts, errors = [], []

    def open_page(url, token=None, **options):
        context = chromium.new_context(**options)
        contexts.append(context)
        context.set_default_timeout(60_000)
        if token:
            context.add_cookies(
                [{"name": SESSION_COOKIE, "value": token, "domain": urlsplit(url).hostname, "path": "/"}]
            )
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda said: errors.append(said.text) if "Content Security Policy" in said.text else None)
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []


def aside(function):
    """Calls what needs an event loop of its own, such as `town.deliver`, while Playwright holds this thread's."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def serious_issues(page):
    """What axe-core finds serious or critical, with the elements at fault."""
    from axe_playwright_python.sync_playwright import Axe

    # Preloading fetches the stylesheets from a script, which the page's policy forbids.
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
    return [
        (violation["id"], [node["html"][:150] for node in violation["nodes"][:3]])
        for violation in found
        if violation["impact"] in ("serious", "critical")
    ]
