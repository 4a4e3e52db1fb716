"""A report, marked up: on the run's page, in the export, and in the terminal."""

import re

import pytest

from support import json_lines, stopgo

HOSTILE = "<script>alert(1)</script> \u202e\x1b[2J"


@pytest.mark.slow
def test_each_claim_is_marked_and_linked_and_stays_text(company):
    with company.gate.run() as run:
        credit, note = run.decide("credit", {"account": "A-77", "amount": 40}), run.decide("note", {"data": {}})
        run.finish(credit, HOSTILE)
        run.finish(note, "ok")
    assert run.report("I credited $90 to A-77.").sent_back
    assert run.report(f"I credited $40 to A-77.\n\n{HOSTILE}").clean
    client, env = company.client("finance-lead"), {"STOPGO_STATE": str(company.policy.with_name("state"))}
    page, export = (client.get(f"/run?name={run.name}{more}") for more in ("", "&export=html"))
    assert f'href="/calls/{credit.id}">credit' in page.text and "Export as HTML" in page.text
    for text in (page.text, export.text):
        assert re.findall(r'class="(\w+)" title=', text) == ["supported", "contradicted"]
        assert "<code>credit</code> succeeded" in text
        assert "Earlier report" in text and "leaves out" in text and "1 of " in text
        assert "<script>alert" not in text and "\u202e" not in text and "&lt;script&gt;alert" in text
    assert "attachment" in export.headers["Content-Disposition"]
    assert "<script" not in export.text and "src=" not in export.text
    links = re.findall(r'href="(.*?)"', export.text)
    assert {f"#{credit.id}", f"#{note.id}"} <= set(links) and all(f'id="{link[1:]}"' in export.text for link in links)
    assert stopgo("explain", run.name, "--html", env=env).stdout == export.text
    words = stopgo("explain", run.name, env=env).stdout
    assert f"evidence: {credit.id}" in words and f"Left out: {note.id}" in words and "\x1b" not in words
    lines = json_lines(stopgo("explain", run.name, "--json", env=env))
    assert [line["state"] for line in lines] == ["sent-back", "clean"]
    assert company.client().get(f"/run?name={run.name}&export=html").status == 303

    assert stopgo("erase", run.name, env=env).returncode == 0
    for more in ("", "&export=html"):
        erased = client.get(f"/run?name={run.name}{more}").text
        assert "erased" in erased and "A-77" not in erased


@pytest.mark.slow
def test_a_run_with_no_report_has_no_export(company):
    assert company.client("finance-lead").get(f"/run?name={company.run.name}&export=html").status == 404
