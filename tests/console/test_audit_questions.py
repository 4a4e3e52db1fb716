"""What an auditor asks of the console, over plain HTTP."""

import html
import re
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from stopgo.console.charts import Span
from stopgo.console.render import standalone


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


@pytest.mark.parametrize("effect", ["observe", "defer"])
def test_the_evidence_does_not_credit_an_observing_rule_with_a_ticket(effect):
    now = datetime.now(UTC).isoformat()
    ticket = {"id": "t_1", "state": "used", "votes": [], "grants": []}
    stop = dict.fromkeys(("agent", "work", "rule", "records", "erased", "because", "mark", "tries", "runs"), "")
    empty = dict.fromkeys(("version", "clause", "since", "until", "by", "withhold", "under_unknown_versions"))
    stops = [{**stop, "effect": effect, "at": now, "tickets": [ticket]}]
    page = standalone("dossier.html", zone=UTC, made=now, rules={}, stops=stops, **empty)
    assert ("Another rule held the call" in page) == (effect == "observe")
