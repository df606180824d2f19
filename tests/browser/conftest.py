"""Real Chromium, from PATH, before a real `nodbot serve`."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.test_serve import started
from tests.web.hosting import MEI, PEOPLE, address

PATIENCE = 30_000  # it only ends a test that has already failed


@pytest.fixture(scope="session")
def chromium():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    assert found, "These tests need chromium on PATH."
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


class Bot:
    """`troubles` are errors in a page's console, such as breaches of the CSP, and dialogs."""

    def __init__(self, site, chromium):
        self.site, self._chromium, self._contexts = site, chromium, []
        self.troubles, self.requests, self._settings = [], [], ""

    def start(self, source="", settings=""):
        self._settings = PEOPLE + settings
        self.site.settings(f"[web]\nport = 0\n{self._settings}")
        self.site.workflow(source)
        self.process = started(self.site)
        self.url = address(self.process)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.site.settings(f"[web]\nport = {self.url.rpartition(':')[2]}\n{self._settings}")
        self.process = started(self.site)

    def tab(self, token=MEI, **options):
        context = self._chromium.new_context(base_url=self.url, **options)
        self._contexts.append(context)
        context.on("console", lambda line: line.type == "error" and self._complain(line.text))
        context.on("weberror", lambda error: self._complain(str(error.error)))
        context.on("dialog", lambda dialog: self._complain(dialog.message) or dialog.dismiss())
        context.on("request", lambda request: self.requests.append(request.url))
        page = context.new_page()
        page.goto("/login?next=/chat")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        page.wait_for_url("/chat")
        return page

    def _complain(self, text):
        if "net::ERR_" not in text:  # the server was killed on purpose
            self.troubles.append(text)

    def close(self):
        for context in self._contexts:
            context.close()


@pytest.fixture
def bot(site, chromium):
    made = Bot(site, chromium)
    yield made
    made.close()
    assert made.troubles == []
    assert [url for url in made.requests if not url.startswith(f"{made.url}/")] == []
