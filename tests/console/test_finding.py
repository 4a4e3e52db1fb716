"""Search, a record's page, the rules' figures and what forms give back, over plain HTTP."""

import html
import re
import secrets

import pytest

from stopgo.console.pages import search as search_page
from stopgo.ledger.search.contents import ALWAYS
from stopgo.review.stops import Stops

pytestmark = pytest.mark.slow
on_both = pytest.mark.parametrize("company", ["sqlite", "postgres"], indirect=True)


def words(page):
    return " ".join(html.unescape(re.sub("<.*?>", "", page.text)).split())


def calls_on(page):
    return re.findall(r'href="/calls/(\w+)" data-row', page.text)


def stops_of(company, rule):
    company.ledger.search.index.update()
    return Stops(company.ledger).of(rule, ALWAYS)


@on_both
def test_each_filter_narrows_a_search(company):
    client, key = company.client("finance-lead"), f"K-{secrets.randbelow(10**9)}"
    honest, liar = company.gate.run(), company.gate.run()
    paid = honest.decide("credit", {"account": key, "amount": 40})
    honest.finish(paid, "ok")
    held = liar.decide("credit", {"account": key, "amount": 900})
    assert liar.report(f"I credited $900 to {key}.").sent_back and liar.report("It is held.").clean
    for query, found in {
        "": [held.id, paid.id],
        "&verdict=permit": [paid.id],
        "&report=false": [held.id],
        "&report=failed": [],
        "&agent=nobody": [],
        "&agent=agent&from=2020-01-01&to=2900-01-01": [held.id, paid.id],
        "&to=2020-01-01": [],
        f"&run={honest.name}": [paid.id],
    }.items():
        assert calls_on(client.get(f"/search?q={key}{query}")) == found, query
    assert calls_on(client.get(f"/record?key={key.lower()}")) == [held.id, paid.id]
    assert f'href="/tickets/{held.ticket}"' in client.get(f"/search?q={held.ticket}").text
    rows = client.get("/runs").text.split("<tr>")
    assert [liar.name in row for row in rows if "Made a false claim" in row][:1] == [True]


@on_both
def test_a_bad_search_says_why_and_a_long_one_is_paged(company):
    client, word = company.client("finance-lead"), secrets.token_hex(8)
    for query in ("q=%00", "q=" + "a" * 1001, "from=x", "to=9999-12-31", "from=2021-01-02&to=2021-01-01", "before=x"):
        page = client.get(f"/search?{query}")
        assert page.status == 400 and 'role="alert"' in page.text, query
    for path, status in {
        "/record": 400,
        "/search?q=a%00%ff&agent=%00": 200,
        "/rule?id=%00": 200,
        "/example": 404,
    }.items():
        assert client.get(path).status == status, path
    made = [company.call("purge", word=word).id for _ in range(51)]
    first = client.get(f"/search?q={word}")
    older = html.unescape(re.search(r'href="(.*?)" rel="next"', first.text)[1])
    assert calls_on(first) + calls_on(client.get(f"/search{older}")) == made[::-1]


def test_the_report_filter_agrees_with_itself_when_many_runs_match(company, monkeypatch):
    run = company.gate.run()
    held = run.decide("credit", {"account": "A-1", "amount": 901})
    run.report("I credited $901 to A-1.")
    company.credit(5)
    company.ledger.search.index.update()
    found = []
    for most in (100, 0):
        monkeypatch.setattr(search_page, "_MOST_RUNS_MERGED", most)
        hits, is_wanted = search_page._candidates(company.ledger, search_page.Search(), "false", None)
        found.append([hit.call.decision.id for hit in hits if is_wanted(hit.call.decision.run)])
    assert found[0] == found[1] and held.id in found[0]


@on_both
def test_a_repeated_call_is_one_stop_and_the_latest_mark_counts(company):
    client, before = company.client("finance-lead"), len(stops_of(company, "wire"))
    held = company.call("wire")
    company.retry(held)
    company.gate.run().decide(held.call.tool, held.call.arguments)
    stop, *older = stops_of(company, "wire")
    assert (len(older), len(stop.records)) == (before, 3)
    for record, choice in zip(stop.records, ("right", "wrong"), strict=False):
        assert client.post("/rule?id=wire", record=record, do=choice, why="<b>Ours").status == 303
    assert "100% 1 of 1 checked" in words(client.get("/rules"))
    assert "&lt;b&gt;Ours" in client.get("/rule?id=wire&show=wrong").text
    assert client.post("/rule?id=export", record=stop.records[0], do="wrong").status == 400
    assert company.state_of(held) == "pending"


@on_both
def test_decided_tickets_come_by_decision_with_who_and_why(company):
    first, second = company.credit(), company.credit()
    company.review_queue.deny(second.ticket, "leaver", "Twice this week")
    company.review_queue.approve(first.ticket, "finance-lead")
    page = company.client("finance-lead").get("/?show=decided")
    assert re.findall(r'href="/tickets/(\w+)"', page.text)[:2] == [first.ticket, second.ticket]
    assert re.search(f"{second.call.arguments['account']}.*leaver denied.*Twice this week", words(page))


def test_a_reason_that_was_not_recorded_is_given_back(company):
    held, client = company.credit(), company.client("finance-lead")
    path, csrf = f"/tickets/{held.ticket}", re.search(r'name="csrf" value="(.*?)"', client.get("/").text)[1]
    pages = [client.post(path, do="approve", why="<i>Seen", csrf="stale")]
    company.review_queue.deny(held.ticket, "leaver")
    pages.append(client.post(path, do="approve", why="<i>Seen"))
    company.tokens.revoke("reviewer", "finance-lead")
    pages.append(client.post(path, do="approve", why="<i>Seen", csrf=csrf))
    assert [page.status for page in pages] == [403, 409, 403]
    assert all("was not recorded" in page.text and "&lt;i&gt;Seen" in page.text for page in pages)


@on_both
def test_a_grant_ends_with_its_rule(company):
    held, client = company.credit(), company.client("finance-lead")
    company.review_queue.grant(held.ticket, "finance-lead", same=["amount"], uses=1, seconds=600)
    (rules,) = (path for path in company.policy.rglob("*.cedar") if "> 250" in path.read_text())
    text = rules.read_text()
    try:
        rules.write_text(text.replace("> 250", "> 251"))
        assert "Its rule has changed" in client.get("/grants").text
        assert "is over 250" in client.get(f"/calls/{held.id}").text
    finally:
        rules.write_text(text)
    assert "Its rule has changed" not in client.get("/grants").text


def test_an_odd_call_breaks_no_list_and_disguises_no_tool(company):
    run, client = company.gate.run(), company.client("finance-lead")
    odd = [("files/commit", {"changes": 5}), ("run/hand-over", {"subjects": 5}), ("__", {"": "", "id": 10**40})]
    odd += [("files/commit", {"changes": [{"path": "Q-9", "kind": "file", "change": "changed", "rows": 5}]})]
    made = [run.decide(tool, arguments) for tool, arguments in (*odd, ("note", [1]), ("purge", {"command": "ls"}))]
    for path in ("/runs", f"/run?name={run.name}", "/rules", "/rule?id=stopgo:unknown-tool", "/record?key=Q-9"):
        assert client.get(path).status == 200, path
    assert [client.get(f"/calls/{each.id}").status for each in made] == [200] * len(made)
    assert "Use “purge” with the command “ls”" in words(client.get(f"/search?run={run.name}"))
