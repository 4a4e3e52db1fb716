"""What an auditor asks of the console, over plain HTTP."""

import html
import io
import re
from datetime import UTC, date, datetime, timedelta
from zipfile import ZipFile
from zoneinfo import ZoneInfo

import pytest

from stopgo import Gate
from stopgo.console.charts import Span
from stopgo.console.dossier import Dossier
from stopgo.console.grounds import Explainer
from stopgo.console.render import standalone
from stopgo.ledger.store import Ledger
from stopgo.review.queue import ReviewQueue
from stopgo.review.stops import Stops
from support import forbid, write_policy

on_both = pytest.mark.parametrize("company", ["sqlite", "postgres"], indirect=True)


def words(text):
    return " ".join(html.unescape(re.sub("<.*?>", "", text)).split())


def test_chosen_days_are_whole_across_a_change_of_the_clocks():
    span = Span({"from": "2026-03-01", "to": "2026-03-31"}, ZoneInfo("America/Chicago"))
    assert (len(span.labels), span.labels[-1]) == (31, "31 Mar")
    assert len(span.period) == (31 * 24 - 1) * 3_600_000


@pytest.mark.slow
def test_a_rule_is_counted_in_chosen_days_and_its_links_keep_them(company):
    client, denied = company.client("finance-lead"), company.call("purge")
    days = f"from={date.today() - timedelta(2)}&to={date.today() + timedelta(2)}"
    link = html.unescape(re.search(r'href="(/rule\?id=no-purge[^"]*)">1<', client.get(f"/rules?{days}").text)[1])
    assert link.endswith(days) and denied.id in client.get(link).text
    past = client.get("/rule?id=no-purge&from=2020-11-01&to=2020-11-30").text
    assert denied.id not in past and "from 01 Nov 2020 to 30 Nov 2020" in past
    for query in ("from=x&to=y", "from=2020-01-01", "to=2020-01-01", "from=2020-01-01&to=2021-01-01"):
        assert client.get(f"/rules?{query}").status == 400, query


@pytest.mark.slow
def test_a_run_that_made_a_false_claim_and_no_call_is_listed(company):
    client, idle, honest = company.client("finance-lead"), company.gate.run(), company.gate.run()
    assert idle.report("I credited $900 to A-1.").sent_back and idle.report("Nothing yet.").clean
    assert honest.report("Nothing yet.").clean
    page = client.get("/runs?show=false").text
    assert idle.name in page and honest.name not in page and "1 report with a false claim" in page
    assert 'href="/runs?show=false"' in client.get("/search?report=false").text


@pytest.mark.slow
def test_a_decision_has_its_date(company):
    company.review_queue.approve(company.credit().ticket, "finance-lead")
    page = company.client("finance-lead").get("/?show=decided")
    assert re.search(r"finance-lead approved on \d\d \w+ \d{4}, \d\d:\d\d", words(page.text))


@pytest.mark.slow
@on_both
def test_what_one_reviewer_decided_is_listed(company):
    client, queue = company.client("finance-lead"), company.review_queue
    half, others, denied = company.call("wire"), company.credit(), company.call("wire")
    queue.deny(denied.ticket, "treasurer", "Not this week")
    queue.approve(others.ticket, "leaver")
    queue.approve(half.ticket, "treasurer")

    def listed(query):
        return re.findall(r'href="/tickets/(\w+)"', client.get(f"/?show=decided&{query}").text)

    assert listed("reviewer=treasurer") == [half.ticket, denied.ticket]
    assert listed(f"reviewer=treasurer&from={date.today() - timedelta(2)}") == [half.ticket, denied.ticket]
    assert listed("reviewer=treasurer&to=2020-01-01") == listed("to=2020-01-01") == listed("reviewer=%3Cb%3E%00") == []
    assert others.ticket in listed("from=2020-01-01") and half.ticket not in listed("reviewer=")
    assert client.get("/?show=decided&from=x").status == 400
    assert 'href="/?show=decided&amp;reviewer=leaver"' in client.get(f"/calls/{others.id}").text


@pytest.mark.slow
def test_a_records_page_shows_the_values_of_a_call_before_any_report(company):
    call = company.credit(120, memo="<b>late</b> delivery")
    page = company.client("finance-lead").get(f"/record?key={call.call.arguments['account']}").text
    assert "amount 120, memo “<b>late</b> delivery”" in words(page) and "<b>late" not in page


@pytest.mark.slow
def test_a_runs_row_follows_each_new_report(company):
    client, run = company.client("finance-lead"), company.gate.run()

    def ending():
        return words(re.search(r'class="head".*?</header>', client.get(f"/run?name={run.name}").text, re.S)[0])

    run.decide("note", {"data": {}})
    assert "No report yet" in ending()
    run.report("Nothing yet.")
    assert "Report accepted" in ending()
    run.decide("note", {"data": {}})
    assert "Went on after its report" in ending()


@pytest.fixture
def evidence(tmp_path):
    """`pay(amount, *clauses)` calls under one rule for each clause, and `export(clause)` gives the text of the file."""
    ledger = Ledger.open()

    def pay(amount, *clauses):
        rules = "".join(
            forbid(f"rule-{n}", "pay", "context.input.amount > 9", f'@cite("{clause}") @defer')
            for n, clause in enumerate(clauses)
        )
        gate = Gate(write_policy(tmp_path / "policy", rules))

        def pay(payee: str, amount: int): ...

        gate.guard(pay)
        return gate.run().decide("pay", {"payee": "PAYEE-7", "amount": amount})

    def export(clause, withhold=False):
        ledger.search.index.update()
        dossier = Dossier(ledger, Stops(ledger), Explainer(ledger), UTC, withhold=withhold)
        dossier.write(dossier.gather(clause, None, None, "auditor"), file := io.BytesIO())
        archive = ZipFile(file)
        return words(archive.read("index.html").decode()) + archive.read("evidence.json").decode()

    return pay, export, ReviewQueue(ledger)


@pytest.mark.slow
def test_evidence_without_details_has_none_outside_its_receipts_either(evidence):
    pay, export, queue = evidence
    queue.deny(pay(712, "1.1").ticket, "dana", "On sick leave")
    private = ("PAYEE-7", ", 712, is over", "On sick leave")
    assert all(each in export("1.1") for each in private)
    withheld = export("1.1", withhold=True)
    assert "dana chose to deny" in withheld and not any(each in withheld for each in private)


@pytest.mark.slow
def test_evidence_counts_a_call_once_and_only_under_the_clause_of_its_day(evidence):
    pay, export, _ = evidence
    first, second = pay(10, "1.1", "1.1"), pay(11, "2.2", "3.3")
    assert "Stopped: 1." in export("1.1") and first.id in export("1.1") and second.id not in export("1.1")
    assert "Stopped: 1." in export("2.2") and first.id not in export("2.2")


@pytest.mark.slow
def test_evidence_says_who_took_a_denial_back(evidence):
    pay, export, queue = evidence
    ticket = pay(10, "1.1").ticket
    queue.deny(ticket, "dana", "No")
    queue.reopen(ticket, "erin", "A slip")
    assert re.search("dana chose to deny.*erin chose to reopen it on .*A slip", export("1.1"))


@pytest.mark.parametrize("effect", ["observe", "defer"])
def test_the_evidence_does_not_credit_an_observing_rule_with_a_ticket(effect):
    now = datetime.now(UTC).isoformat()
    ticket = {"id": "t_1", "state": "used", "votes": [], "grants": []}
    stop = dict.fromkeys(("agent", "work", "rule", "records", "erased", "because", "mark", "tries", "runs"), "")
    empty = dict.fromkeys(("version", "clause", "since", "until", "by", "withheld", "under_unknown_versions"))
    stops = [{**stop, "effect": effect, "at": now, "tickets": [ticket]}]
    page = standalone("dossier.html", zone=UTC, made=now, rules={}, stops=stops, **empty)
    assert ("Another rule held the call" in page) == (effect == "observe")
