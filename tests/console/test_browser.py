"""The console in Chromium."""

import json
import os
import re
import select
import shutil
import signal
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

from gate.staging.conftest import Office
from identity_support import providing, write_certificates
from stopgo.ledger.store import Ledger
from stopgo.policy.starter import PACKS
from support import STOPGO, stopgo

playwright_api = pytest.importorskip("playwright.sync_api")
expect, sync_playwright = playwright_api.expect, playwright_api.sync_playwright
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script></dd><b>Approved</b>'

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser, company):
    """Opens a link and signs in. A script error, a CSP violation or an outside request fails the test."""

    @contextmanager
    def visit(path, site=company, reviewer="finance-lead", **options):
        faults = []
        with browser.new_context(base_url=site.url, **options) as context:
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
            page.goto(path)
            page.get_by_label("Reviewer token").fill(site.tokens.issue("reviewer", reviewer))
            page.get_by_role("button", name="Sign in").click()
            page.wait_for_url(site.url + path)
            yield page
        assert faults == []

    return visit


@pytest.fixture(scope="module")
def served_demo(tmp_path_factory):
    """`stopgo demo --serve`, which makes its folder in the temporary one."""
    pytest.importorskip("mcp")
    scratch = tmp_path_factory.mktemp("demo")
    env = {name: value for name, value in os.environ.items() if not name.startswith("STOPGO_")}
    command = [*STOPGO, "demo", "--json", "--serve", "--port", "0"]
    with subprocess.Popen(command, env={**env, "TMPDIR": str(scratch)}, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stdout if line.startswith("The console is at")).split()[-1]
            (folder,) = scratch.glob("stopgo-demo-*")
            ledger = Ledger.open(folder / "state")
            with closing(ledger.db):
                yield SimpleNamespace(url=url, tokens=ledger.tokens, policy=folder / "policy")
        finally:
            process.send_signal(signal.SIGINT)


@contextmanager
def https_proxy(folder, url):
    """Ends TLS and passes the bytes on, as a proxy that keeps the Host header does."""
    write_certificates(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            inner = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
            with inner, suppress(OSError), tls.wrap_socket(self.request, server_side=True) as outer:
                while data := (ready := select.select([outer, inner], [], [])[0][0]).recv(65536):
                    (inner if ready is outer else outer).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def click_twice(page, name):
    """Clicks a button, and then the same spot of the page that follows."""
    box = page.get_by_role("button", name=name, exact=True).bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    with page.expect_navigation():
        page.mouse.click(*spot)
    page.wait_for_load_state()
    assert not page.evaluate("([x, y]) => !!document.elementFromPoint(x, y).closest('button')", spot)
    page.mouse.click(*spot)


def test_approve_and_the_retry_runs_once(visit, company):
    deferred = company.credit()
    with visit(f"/tickets/{deferred.ticket}") as page:
        click_twice(page, "Approve once")
    assert company.state_of(deferred) == "approved"
    assert company.retry(deferred).permitted
    assert not company.retry(deferred).permitted


def test_deny_and_grant_without_javascript(visit, company):
    deferred, other = company.credit(), company.credit(777)
    with visit(f"/tickets/{deferred.ticket}", java_script_enabled=False) as page:
        page.get_by_label("Reason").fill("Offer a payment plan.")
        page.get_by_role("button", name="Deny").click()
        expect(page.locator("#state")).to_have_text("Denied")
        page.goto(f"/tickets/{other.ticket}")
        page.get_by_label("Reason").fill("The same each week.")
        page.get_by_text("grant calls like it").click()
        page.get_by_label("Further calls").press("Enter")
        page.get_by_label("Further calls").fill("2")
        page.get_by_role("button", name="Approve and grant").click()
        expect(page.locator("#state")).to_have_text("Approved")
        expect(page.locator(".vote")).to_contain_text("The same each week.")
    assert "Offer a payment plan." in company.retry(deferred).message
    assert [company.credit(amount).permitted for amount in (778, 777, 777, 777)] == [False, True, True, False]


def test_untrusted_text_stays_text_and_fits_a_phone(visit, company):
    deferred = company.credit(memo=f"{MARKUP} \u202egpj.exe\U000e0041 {'W' * 400}")
    nested = company.call("wire", **{f"{MARKUP}\u2066": ["\u202e" * 700]})
    company.review_queue.grant(nested.ticket, "treasurer", same=["data"], uses=1, seconds=600, why=MARKUP)
    with visit(f"/tickets/{deferred.ticket}", viewport={"width": 340, "height": 700}, color_scheme="dark") as page:
        expect(page.locator("#arguments")).to_contain_text(MARKUP)
        expect(page.locator("#arguments mark")).to_have_text(["U+202E", "U+E0041"])
        expect(page.locator("#facts")).to_contain_text("good <i>payer</i>U+200B")
        run = f"/run?name={company.run.name}&page=999"
        lists = ("/", "/grants", run, "/runs", "/rules", "/rule?id=wire", "/search?q=onerror", "/record?key=onerror")
        for path in (page.url, f"/tickets/{nested.ticket}", f"/calls/{nested.id}", *lists):
            page.goto(path)
            page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
            assert page.locator("main img, main script, main i").count() == 0
            assert not set(page.content()) & set("\u202e\u2066\u200b\U000e0041")
            assert page.evaluate("document.documentElement.scrollWidth") <= 340, path


def test_the_keyboard_moves_and_focuses_but_never_decides(visit, company):
    company.credit(9_000_001)
    second = company.credit(9_000_000)
    company.credit(8_999_999)
    with visit("/") as page:
        for key in ("j", "j", "j", "k", "Enter"):
            page.keyboard.press(key)
        page.wait_for_url(f"**/tickets/{second.ticket}")
        page.keyboard.type("radq")
        expect(page.get_by_label("Reason")).to_have_value("adq")
        for key in ("Escape", "d", "a"):
            page.keyboard.press(key)
        expect(page.get_by_role("button", name="Approve once")).to_be_focused()
        assert company.state_of(second) == "pending"
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_have_text("Approved")


def test_live_updates_keep_the_focus_and_the_typing(visit, company):
    first = company.credit(9_100_000)
    with visit("/") as page:
        page.keyboard.press("j")
        newer = company.credit(9_200_000)
        expect(page.locator("tbody a").first).to_have_attribute("href", f"/tickets/{newer.ticket}")
        page.keyboard.press("Enter")
        page.wait_for_url(f"**/tickets/{first.ticket}")
        page.get_by_label("Reason").fill("Half a thou")
        company.review_queue.deny(first.ticket, "leaver")
        expect(page.locator("#state")).to_have_text("Denied")
        expect(page.get_by_role("button", name="Approve once")).to_be_disabled()
        expect(page.get_by_label("Reason")).to_be_focused()
        expect(page.get_by_label("Reason")).to_have_value("Half a thou")
        company.tokens.revoke("reviewer", "finance-lead")
        expect(page.get_by_role("status")).to_contain_text("signed out")


def test_a_link_opens_after_signing_in_at_a_provider_on_another_site(browser, policy, serve, tmp_path):
    folder = policy()
    with serve(folder) as server:
        url = server.url.replace("127.0.0.1", "localhost")
        with providing(tmp_path, [f"{url}/sign-in/callback"]) as provider:
            provider.account("lead", "approvers")
            (folder / "stopgo.toml").write_text(
                f'review.console_url = "{url}"\nreviewers.finance.provider_groups = ["approvers"]\n[sign_in]\n'
                f'issuer = "{provider.issuer}"\nca_file = "{provider.ca}"\n'
                'client_id = "console"\nclient_secret = "secret of console"'
            )
            with browser.new_context(ignore_https_errors=True) as context:
                # The provider's own page asks for a font from the internet.
                context.route(lambda asked: not asked.startswith((url, provider.issuer)), lambda route: route.abort())
                page = context.new_page()
                page.goto(f"{url}/runs")
                page.get_by_role("link", name="Sign in with your company account").click()
                page.locator("[name=login]").fill("lead")
                page.locator("[name=password]").fill("x")
                page.get_by_role("button", name="Sign-in").click()
                page.get_by_role("button", name="Continue").click()
                page.wait_for_url(f"{url}/runs")
                expect(page.get_by_text("lead@example.test")).to_be_visible()


def test_a_grant_needs_two_people_and_a_draft_outlasts_a_reload(visit, company):
    deferred = company.call("wire")
    with visit(f"/tickets/{deferred.ticket}") as page:
        page.get_by_label("Reason").fill("Payroll day.")
        page.reload()
        expect(page.get_by_label("Reason")).to_have_value("Payroll day.")
        page.get_by_text("grant calls like it").click()
        page.get_by_role("button", name="Approve and grant").click()
        expect(page.locator("#progress")).to_contain_text("1 of 2 approvals")
        expect(page.get_by_role("button", name="Deny")).to_be_hidden()
    assert not company.retry(deferred).permitted
    with visit("/grants", reviewer="treasurer") as page:
        click_twice(page, "Sign")
    assert [company.retry(deferred).permitted for _ in range(3)] == [True, True, False]


def test_a_ticket_shows_changed_rows_and_approving_commits_them(visit, policy, serve, tmp_path):
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    office = Office(tmp_path / "office", policy)
    ticket = re.search(r"Ticket: (t_\w+)", office.run(office.clearing("X-2")).stderr)[1]
    with serve(office.policy) as server:
        server.tokens = Ledger.open().tokens
        with visit(f"/tickets/{ticket}", server) as page:
            expect(page.locator("h1")).to_contain_text("wants to change claims.csv, and was held because the amount")
            expect(page.locator("#changes :is(.was, .now)")).to_have_text(["Was open", "Now cleared"])
            page.get_by_role("button", name="Approve once").click()
            expect(page.locator("#state")).to_have_text("Approved and used")
            page.goto("/record?key=X-2")
            expect(page.locator("#calls")).to_contain_text(
                re.compile("Changed: row . of .*Status from “open” to “cleared”")
            )
    assert office.cleared == ["X-2"]


def test_the_demos_tickets_open_in_plain_words(visit, served_demo):
    with visit("/", served_demo, viewport={"width": 375, "height": 667}) as page:
        expect(page.locator("tbody tr").first).to_be_in_viewport(ratio=1)
        page.get_by_role("link", name="Send remittance for invoice I-52").click()
        expect(page.locator("h1")).to_contain_text("came from the note of invoice I-52")
        shown = page.locator("main").inner_text()
        assert "accounts@brindle-linen.example" in shown and not re.search(r"forbid|unknown|\b[tc]_\w{12}", shown)
        page.get_by_text("The rule as it is written").click()
        expect(page.locator("pre")).to_be_visible()
        page.goto("/?show=duties")
        expect(page.locator("tbody tr")).to_contain_text(["PO-35"])
        page.goto("/handbook")
        enforced = page.locator("tr", has_text="A rule denies it.").locator("[data-label=Clauses]")
        expect(enforced).to_have_text(str(page.locator(".handbook .rung.enforced").count()))


def test_an_expense_is_found_among_sixty_runs(visit, served_demo):
    with visit("/runs", served_demo) as page:
        row = page.locator("tr", has_text="Pay expense claim X-220.")
        expect(row).to_contain_text("Halted")
        row.get_by_role("link", name="4 denied").click()
        expect(page.locator("#calls tbody tr")).to_have_count(4)
        page.get_by_role("link", name="expenses-20").first.click()
        expect(page.locator(".note.bad")).to_contain_text("kept trying")
        page.get_by_label("Search").fill("x-238")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Expense X-238", exact=True).click()
        expect(page.locator("#calls .pill")).to_have_text(["Done", "Denied"])
        page.goto("/record?key=PO-33")
        expect(page.locator("#calls")).to_contain_text("Sent: a post in #purchasing")
        page.goto("/search?q=3,400")
        page.get_by_text("Filters").click()
        page.get_by_label("Verdict").select_option("deny")
        page.get_by_role("button", name="Search").click()
        page.get_by_role("link", name="Pay expense X-88").click()
        expect(page.locator("#facts")).to_contain_text(re.compile(r"3,400.00\s*This total includes this call"))
        page.goto("/run?name=credits-1")
        expect(page.locator(".head .pill")).to_have_text("Erased")
        assert "P-21" not in page.content()
        page.goto("/run?name=demo")
        expect(page.locator(".head .pill")).to_have_text(["Report accepted", "Made a false claim"])
        with page.expect_download() as saved:
            page.get_by_role("link", name="Export as HTML").click()
        text = saved.value.path().read_text()
        assert saved.value.suggested_filename == "report-demo.html"
        assert "needs the approval of a Finance Manager" in text and "Finance Assistant" in text and "UTC" not in text


def test_rules_count_work_and_a_wrong_stop_becomes_a_failing_test(visit, served_demo, tmp_path):
    policy = shutil.copytree(served_demo.policy, tmp_path / "copy")
    shutil.copy(PACKS / "example/stopgo.lock", policy)
    shutil.rmtree(policy / "tests")
    rules = (
        "large-expense-approver",
        "monthly-expense-ceiling",
        "large-credit",
        "unvouched-destination",
        "recall.held",
    )
    with visit("/rules", served_demo) as page:
        figures = {"large-expense-approver": ["6", "0"], "smaller-credit": ["0", "9"], "revoke-badge": ["1", "0"]}
        for rule, counts in figures.items():
            assert page.locator(f"#rule-{rule} .figures dd").all_inner_texts()[:2] == counts
        expect(page.locator("#rule-smaller-credit")).to_contain_text("67% 2 of 3 checked")
        ranked = page.locator("article h2 a").all_inner_texts()
        assert ranked.index("revoke-badge") < ranked.index("smaller-credit")
        for rule in rules:
            page.goto(f"/rule?id={rule}")
            page.get_by_text("Was the rule right").first.click()
            page.get_by_role("button", name="It was wrong").click()
            with page.expect_download() as saved:
                page.get_by_role("link", name="Save as a test example").click()
            saved.value.save_as(policy / "tests" / saved.value.suggested_filename)
    failed = stopgo("test", "--policy", policy).stdout
    assert all(re.search(f"expected permit, got (deny|defer) by {rule}$", failed, re.M) for rule in rules), failed
    money = policy / "rules/money.cedar"
    money.write_text(money.read_text().replace('"2000.00"', '"4000.00"').replace('"5000.00"', '"9000.00"'))
    assert len(re.findall("expected", stopgo("test", "--policy", policy).stdout)) == len(rules) - 2


def test_the_evidence_on_a_clause_is_one_file_whose_receipts_verify(visit, served_demo, tmp_path):
    with visit("/evidence", served_demo) as page:
        for last_day, folder in (("", "all"), ("2020-01-01", "none")):
            page.get_by_role("combobox").select_option("2.4")
            page.get_by_label("To", exact=True).fill(last_day)
            with page.expect_download() as saved:
                page.get_by_role("button", name="Export").click()
            ZipFile(saved.value.path()).extractall(tmp_path / folder)
    found, none = (json.loads((tmp_path / each / "evidence.json").read_text()) for each in ("all", "none"))
    assert none["stops"] == [] and none["rules"] == {"large-credit": [], "smaller-credit": []}
    assert [re.search(r"(\d+)\.00", each["text"])[1] for each in found["rules"]["smaller-credit"]] == ["100", "150"]
    assert len(found["rules"]["large-credit"]) == 1
    assert sum(stop["rule"] == "large-credit" for stop in found["stops"]) == 7
    assert re.search("finance-lead</b> chose to deny .* credited last week", (tmp_path / "all/index.html").read_text())
    checked = stopgo("verify", found["receipts"]["credits-7"], "--key", "keys.txt", cwd=tmp_path / "all")
    assert checked.returncode == 0 and len(list(tmp_path.glob("all/receipts/*"))) == len(found["receipts"])


@pytest.mark.parametrize("company", ["postgres"], indirect=True)
def test_a_console_on_postgresql_works_behind_an_https_proxy(visit, company, tmp_path):
    deferred = company.credit()
    account = deferred.call.arguments["account"]
    with https_proxy(tmp_path, company.url) as url, company.edited("[review]", f'[review]\nconsole_url = "{url}"'):
        company.client().get("/sign-in")  # The console reads its settings again.
        site = SimpleNamespace(url=url, tokens=company.tokens)
        with visit(f"/search?q={account}", site, ignore_https_errors=True) as page:
            assert all(cookie["secure"] for cookie in page.context.cookies())
            page.get_by_role("link", name="It waits for a decision.").click()
            page.get_by_role("button", name="Approve once").click()
            expect(page.locator("#state")).to_have_text("Approved")
            page.goto("/evidence")
            with page.expect_download() as saved:
                page.get_by_role("button", name="Export").click()
            assert deferred.ticket in ZipFile(saved.value.path()).read("index.html").decode()
    assert company.retry(deferred).permitted
