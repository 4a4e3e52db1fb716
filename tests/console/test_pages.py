"""What the pages say, and what their forms do."""

import re
from urllib.parse import urlencode

import pytest

from stopgo.console.escaping import whole

on_both = pytest.mark.parametrize("company", ["sqlite", "postgres"], indirect=True)


@on_both
@pytest.mark.slow
def test_a_ticket_leads_with_the_rule_and_the_facts(company):
    text = company.client("finance-lead").get(f"/tickets/{company.credit(memo='Trust me').ticket}").text
    order = ("the amount, 900, is over 250", "Clause 2.4", "at most 250", "forbid (", "payer", "get_account", " s ago")
    places = [text.index(part) for part in (*order, "What the agent wrote", "Trust me")]
    assert places == sorted(places) and text.count("Repeats the agent") == 1


@on_both
@pytest.mark.slow
def test_an_unclear_ticket_names_what_was_not_checked(company):
    text = company.client("finance-lead").get(f"/tickets/{company.credit(account='A-?').ticket}").text
    assert re.search(r"(?s)two accounts match.*could not be checked.*large-credit", text)
    assert "Approve and grant" not in text


def test_a_long_value_is_collapsed_and_whole():
    shown = whole({"a": ["x" * 5000 + "end"]})
    assert "Collapsed" in shown and "x" * 5000 + "end" in shown


@on_both
def test_the_page_says_why_the_viewer_cannot_approve(company):
    for reviewer, deferred, why in (
        ("requester", company.credit(), "on behalf of"),
        ("treasurer", company.credit(), "is not in the group"),
        ("finance-lead", company.call("export"), "no room in its budget"),
    ):
        client, path = company.client(reviewer), f"/tickets/{deferred.ticket}"
        text = client.get(path).text
        assert why in text and 'value="approve"' not in text
        assert (client.post(path, do="approve").status, company.state_of(deferred)) == (409, "pending")
    assert "Waiting for budget" in client.get("/").text + client.get("/?page=999").text


@on_both
def test_a_grant_needs_its_quorum_and_can_be_revoked(company):
    deferred, lead, treasurer = company.call("wire"), company.client("finance-lead"), company.client("treasurer")
    path, terms = f"/tickets/{deferred.ticket}", {"do": "grant", "rule": "wire", "uses": 5, "seconds": 3600}
    assert lead.post(path, **terms).status == 409
    assert lead.post(path, same=0, **terms).status == 303
    assert "1 of 2 approvals" in lead.get(path).text
    (grant,) = company.review_queue.grants.of_ticket(deferred.ticket)
    assert 'value="sign"' in treasurer.get("/grants").text and 'value="sign"' not in lead.get("/grants").text
    treasurer.post("/grants", do="sign", id=grant.id)
    assert company.retry(deferred).permitted and company.retry(deferred).grants == (grant.id,)
    lead.post("/grants", do="revoke", id=grant.id)
    assert not company.retry(deferred).permitted


@on_both
def test_a_sampled_call_can_be_marked_wrong(company):
    company.run.finish(company.call("note"), "noted")
    client, path = company.client("finance-lead"), f"/tickets/{company.review_queue.queue('audit')[-1].id}"
    assert path in client.get("/audit").text
    assert re.search(r"(?s)noted.*It was wrong", client.get(path).text)
    client.post(path, do="deny")
    assert "Was wrong" in client.get("/audit?show=decided").text


@on_both
def test_time_in_view_is_measured_by_the_server(company):
    deferred, client = company.credit(), company.client("finance-lead")
    company.ledger.db.run("UPDATE tickets SET opened = opened - 90000 WHERE id = ?", deferred.ticket)
    client.get(f"/tickets/{deferred.ticket}")
    client.post(f"/tickets/{deferred.ticket}", do="approve", looked=90_000)
    assert company.ledger.db.row("SELECT seconds FROM votes WHERE ticket = ?", deferred.ticket)[0] < 90_000


@on_both
def test_rules_show_hits_and_rubber_stamps(company):
    company.call("no_such_tool")
    company.call("purge")
    for _ in range(5):
        ticket = company.call("wire").ticket
        for reviewer in ("finance-lead", "treasurer"):
            company.review_queue.approve(ticket, reviewer, looked=1)
    for span in ("48h", "30d", "junk"):
        text = company.client("finance-lead").get(f"/rules?span={span}").text
        cards = {card.partition('"')[0]: card for card in text.split('id="rule-')}
        assert "Always approved within seconds" in cards["wire"] and "100%" in cards["wire"]
        assert '<rect class="deny"' in cards["no-purge"] and "Built in" in cards["stopgo:unknown-tool"]


@on_both
@pytest.mark.slow
def test_a_timeline_is_paged_and_renders_once_erased(company):
    run, client = company.gate.run("../a run?&#"), company.client("finance-lead")
    run.user_said("Please <b>help</b>")
    deferred = run.decide("credit", {"account": "A-secret", "amount": 300})
    company.review_queue.deny(deferred.ticket, "finance-lead", "A secret reason")
    pending = run.decide("credit", {"account": "A-secret", "amount": 301})
    for _ in range(20):
        run.finish(permitted := run.decide("note", {"data": {}}), "secret result")
    path = "/run?" + urlencode({"name": run.name})
    assert path in client.get("/runs").text
    text = client.get(path).text
    assert all(part in text for part in ("&lt;b&gt;help", "A secret reason", "secret result", "Page 1 of 2"))
    assert permitted.id not in text and permitted.id in client.get(f"{path}&page=2").text

    company.ledger.db.run("DELETE FROM payloads WHERE record IN (SELECT n FROM records WHERE run = ?)", run.name)
    for page in (path, f"/calls/{permitted.id}", f"/tickets/{deferred.ticket}", f"/tickets/{pending.ticket}"):
        response = client.get(page)
        assert response.status == 200 and "erased" in response.text and "secret" not in response.text
    assert 'value="approve"' not in response.text


@on_both
def test_a_missing_page_is_404_and_a_bad_page_number_is_ignored(company):
    client = company.client("finance-lead")
    for path in ("/tickets/t_0", "/tickets/%00%ff", "/calls/c_0", "/run", "/run?name=stopgo:operations", "/other"):
        assert client.get(path).status == 404
    for page in ("0", "-1", "x", "9" * 40):
        assert client.get(f"/?page={page}").status == 200


@pytest.mark.slow
def test_a_shared_ticket_says_what_it_covers(company):
    page = company.client("finance-lead").get(f"/tickets/{company.credit(13).ticket}").text
    assert "covers every call by" in page and "Approve all such calls" in page
    assert "Approve and grant" not in page and "<i>payer" not in page


@pytest.mark.slow
def test_a_runs_page_shows_its_scope(company):
    run = company.gate.run(scope={"tools": "cred*"})
    assert re.search(r"(?s)>Scope<.*cred\*", company.client("finance-lead").get(f"/run?name={run.name}").text)
