import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    playwright = sync_playwright().start()
    yield playwright.chromium.launch(executable_path=CHROMIUM)
    playwright.stop()


@pytest.fixture
def visit(browser):
    """Open a page. The test fails if it asks another place for anything, or if the console or a dialog speaks."""
    tab, events, homes = browser.new_page(), [], []
    tab.set_default_timeout(60_000)
    for kind in ("console", "pageerror", "dialog"):
        tab.on(kind, lambda event: events.append(str(event)))
    tab.on("request", lambda request: request.url.startswith(("data:", *homes)) or events.append(request.url))

    def go(page, view="", width=1280):
        homes.append(page if isinstance(page, str) else page.as_uri())
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto(f"{homes[-1]}#{view}")
        return tab

    yield go
    tab.close()
    assert events == []


def rows(tab, selector):
    script = """(selector) => [...document.querySelectorAll(`${selector} tbody tr`)]
        .filter((row) => row.checkVisibility()).map((row) => [...row.cells].map((cell) => cell.textContent))"""
    return tab.evaluate(script, selector)


def settled(tab):
    """Wait until the gallery shows the view that the address asks for."""
    tab.wait_for_function("() => document.querySelector('#tiles').ariaBusy === 'false'", polling=5)
    return tab


def examples(tab, view):
    """Follow a link to examples, and return how many the status line counts."""
    tab.evaluate("async (view) => (await import('cocobridge/view.js')).showExamples(view)", view)
    return int(settled(tab).inner_text("#status").split()[0].replace(",", ""))
