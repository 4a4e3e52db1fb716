"""The console in Chromium."""

import shutil
from contextlib import contextmanager

import pytest

from identity_support import providing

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
    def visit(path, **options):
        faults = []
        with browser.new_context(base_url=company.url, **options) as context:
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("request", lambda request: request.url.startswith(company.url) or faults.append(request.url))
            page.goto(path)
            page.get_by_label("Reviewer token").fill(company.tokens.issue("reviewer", "finance-lead"))
            page.get_by_role("button", name="Sign in").click()
            page.wait_for_url(company.url + path)
            yield page
        assert faults == []

    return visit


def test_approve_and_the_retry_runs_once(visit, company):
    deferred = company.credit()
    with visit(f"/tickets/{deferred.ticket}") as page:
        page.get_by_role("button", name="Approve once").click()
        expect(page.locator("#state")).to_have_text("Approved")
    assert company.retry(deferred).permitted
    assert not company.retry(deferred).permitted


def test_deny_and_grant_without_javascript(visit, company):
    deferred, other = company.credit(), company.credit(777)
    with visit(f"/tickets/{deferred.ticket}", java_script_enabled=False) as page:
        page.get_by_label("Reason").fill("Offer a payment plan.")
        page.get_by_role("button", name="Deny").click()
        expect(page.locator("#state")).to_have_text("Denied")
        page.goto(f"/tickets/{other.ticket}")
        page.get_by_text("grant calls like it").click()
        page.get_by_label("Further calls").press("Enter")
        page.get_by_label("Further calls").fill("2")
        page.get_by_role("button", name="Approve and grant").click()
        expect(page.locator("#state")).to_have_text("Approved")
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
        for path in (page.url, f"/tickets/{nested.ticket}", f"/calls/{nested.id}", "/", "/grants", run, "/rules"):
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
        expect(page.locator("tbody tr").first).to_contain_text(newer.ticket)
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
