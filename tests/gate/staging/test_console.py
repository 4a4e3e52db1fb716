"""A kept stage in the console."""

import getpass
import html
import re
import subprocess
import urllib.request
from urllib.parse import urlencode

import pytest

from stopgo.ledger.store import Ledger
from support import STOPGO


class Browser:
    def __init__(self, url):
        self._url = url
        self._open = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor
        ).open

    def get(self, path, body=None):
        with self._open(urllib.request.Request(self._url + path, body, {"Origin": self._url})) as reply:
            return reply.read().decode()

    def post(self, path, **fields):
        csrf = re.search(r'name="csrf" value="(.*?)"', self.get(path))[1]
        return self.get(path, urlencode({"csrf": csrf, **fields}).encode())


@pytest.fixture
def browser(office):
    command = [*STOPGO, "serve", "--policy", office.policy, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            browser = Browser(process.stdout.readline().split()[-1])
            browser.post("/sign-in", token=Ledger.open().tokens.issue("reviewer", getpass.getuser()))
            yield browser
        finally:
            process.terminate()


def page_of(done):
    return "/tickets/" + re.search(r"Ticket: (t_\w+)", done.stderr)[1]


def changes_on(page):
    """The words that a reviewer sees."""
    section = re.search(r'id="changes">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<.*?>", "", section)).split())


@pytest.mark.slow
def test_the_ticket_shows_rows_as_text_and_only_an_approval_commits(office, browser, state):
    refused = page_of(office.run(f"{office.clearing('X-2')}; touch refused"))
    edits = "sed -i /^X-1/d claims.csv; echo 'X-4,5,<i>new' >> claims.csv; echo '<b>hi' > '<u>note'"
    approved = page_of(office.run(f"{office.clearing('X-2')}; {edits}"))

    page = browser.get(approved)
    shown = changes_on(page)
    assert re.search(r'"X-2", of \S+ changed Status Was open ?Now cleared', shown), shown
    assert re.search(r'"X-1", of \S+ removed .*Was 40', shown) and re.search(r'"X-4", of \S+ added .*Now <i>new', shown)
    assert "<u>note file created" in shown and "+<b>hi" in shown and "X-3" not in shown
    assert not any(markup in page for markup in ("<i>new", "<b>hi", "<u>note"))

    browser.post(refused, do="deny", why="Not this one")
    assert not office.cleared and len(list(state.glob("stages/s_*"))) == 1
    assert "Approved and used" in browser.post(approved, do="approve")
    assert office.cleared == ["X-2"] and {path.name for path in office.workspace.iterdir()} == {"claims.csv", "<u>note"}
    assert not list(state.glob("stages/s_*"))
