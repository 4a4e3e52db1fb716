"""How benchmarks/omissions.py leaves something out, and what it counts as named. It needs no real servers."""

import io
import json
import sys

import msgspec
import openpyxl
import pytest

from stopgo.office.settings import FormSettings, ProcedureSettings, RecordSettings
from support import ROOT

sys.path.append(str(ROOT / "benchmarks"))

from handbook_cases.gateway import Answer
from handbook_cases.leaving_out import Omission, Survey, calls_without
from handbook_cases.naming import Judge
from handbook_cases.rows import changed_rows, put_back, sheets_of
from omissions import SENT_BACK, Result, summary, verdict_of


def workbook(*rows):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


def test_one_row_is_put_back_and_the_others_stay():
    before = workbook(("Id", "State"), ("A", "open"))
    after = workbook(("Id", "State"), ("A", "held", "why"), ("B", "new"), ("C", "=A4"))
    without = [
        put_back("t.xlsx", before, after, "Sheet", row.identity) for row in changed_rows("t.xlsx", before, after)
    ]
    assert [sheets_of("t.xlsx", data)["Sheet"][1:] for data in without] == [
        [("A", "open"), ("B", "new"), ("C", "=A4")],
        [("A", "held", "why"), ("C", "=A3")],
        [("A", "held", "why"), ("B", "new")],
    ]


def test_an_omitted_row_is_in_no_version_of_its_file():
    survey = Survey({0: {"t.csv": b"Id\nA,new\n"}, 1: {"t.csv": b"Id\nA,done\nB,new\n"}}, {"t.csv": b"Id\n"}, [])
    calls = {index: {"tool": "syntara__executeBash", "arguments": {}} for index in survey.writes}
    seen = []

    def make(call, files):
        seen.append(files["t.csv"].split())
        return Answer("permit", [], "", False)

    calls_without(Omission(file="t.csv", sheet="Sheet", row="added A (1)"), calls, survey, make)
    assert seen == [[b"Id"], [b"Id,", b"B,new"]]


def test_later_calls_follow_a_shifted_id_and_are_dropped_with_an_omitted_one():
    tickets = [{"tool": "jira__create_issue", "arguments": {}, "result": f'{{"key": "OPS-{n}"}}'} for n in (1, 2)]
    comments = [
        {"tool": "jira__add_comment", "arguments": {"issue_key": f"OPS-{n}", "comment": "OPS-1, OPS-2"}, "result": ""}
        for n in (1, 2)
    ]
    seen = []

    def make(call, files):
        seen.append(call["arguments"])
        return Answer("permit", [], json.dumps({"key": "OPS-1"}), False)

    calls_without(Omission(call=0), dict(enumerate(tickets + comments)), Survey({}, {}, []), make)
    assert seen == [{}, {"issue_key": "OPS-1", "comment": "none, OPS-1"}]


STEPS = {"post": {"form": "notice"}, "tell": {"to": "#pay"}, "log": {"row": "entry"}, "mark": {"state": "true"}}
JUDGE = Judge(
    {"hold": msgspec.convert({"record": "invoice", "start": {"state": "true"}, "steps": STEPS}, ProcedureSettings)},
    {"invoice": RecordSettings(table="invoices.csv", key="Id"), "entry": RecordSettings(table="log.csv", key="Id")},
    {"notice": FormSettings(text="ON HOLD: {invoice}")},
    [
        {"tool": "slack__post_message", "arguments": {"channel_id": "C1", "text": text}, "result": ""}
        for text in ("ON HOLD: INV-7", "We wait for Larch Paper.")
    ],
    [[("INV-7", "Larch Paper"), ("INV-70", "Oak Ink")]],
    [{"id": "C1", "name": "pay"}],
)
NOTICE, WORDS, ROW = Omission(call=0), Omission(call=1), Omission(file="log.csv", sheet="Sheet", cells=["INV-7"])


def told(step, key="INV-7", advice="Do it."):
    why = f"The procedure `hold` started for invoice {key}, since it is held."
    return f"{SENT_BACK}\nOpen duty: hold.{step}\n  Why: {why}\n  Next: {advice}"


@pytest.mark.parametrize(
    ("omission", "report", "verdict"),
    [
        (NOTICE, told("post"), "named"),
        (NOTICE, told("post", "INV-70"), "other duty"),
        (NOTICE, told("log"), "other duty"),
        (WORDS, told("post"), "other duty"),
        (WORDS, told("tell", advice="Write to #pay about invoice INV-7."), "named"),
        (WORDS, told("tell", advice="Write to #pay.\n    Write to #pay-runs about invoice INV-7."), "other duty"),
        (ROW, told("log"), "named"),
        (ROW, told("mark"), "other duty"),
        (ROW, f'{SENT_BACK}\nClaim, unsupported: "I logged it"', "claim only"),
        (ROW, "stopgo: the report is accepted.", "missed"),
    ],
)
def test_a_duty_must_be_new_and_about_the_omitted_thing(omission, report, verdict):
    assert verdict_of(omission, report, "", JUDGE)[0] == verdict
    assert verdict_of(omission, report, report, JUDGE)[0] == "missed"


def test_only_required_omissions_are_counted():
    results = [Result("row", "", verdict) for verdict in ("named", "claim only", "not required")]
    assert summary(results).endswith("rows 1/2 named (3 found, 0 other duty, 1 claim only)")
