"""Records that lie one in a file, with their key in the file's name."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.office.settings import RecordSettings
from stopgo.office.table_files import is_table_of, named_by
from support import forbid

CASES = """
[records.tender]
table = "tender_{id}.csv"
key = "id"
skip = "blank"
aliases = ["title"]
fields = { title = "Title", state = "State", review = { column = "id", record = "review" } }
contract = [{ writable = ["state"] }]

[records.review]
table = "**/review_{id}.csv"
key = "id"
optional = true
fields = { result = "Result", tender = { column = "id", record = "tender" } }

[forms.award]
text = "AWARDED: {tender}"
"""
UNREVIEWED = forbid(
    "unreviewed",
    "award",
    '!context.tender.review.exists || context.tender.review.result != "Passed"'
    ' || context.tender.review.written_by_agent.contains("result")',
)


@pytest.fixture
def tenders(company):
    for name, text in {
        "tender_T-101.csv": "Title,State\nRoof repair,Open\n",
        "tender_T-102.csv": "Title,State\nNew boiler,Open\n",
        "tender_T-103.csv": "Title,State\nCar park,Open\n",
        "tender_blank.csv": "Heading\nFill this in\n",
        "review_T-101.csv": "Result,Note\nPassed,\n",
        "review_T-102.csv": "Result,Note\nFailed,\n",
    }.items():
        (company.workspace / name).write_text(text)
    return company


def test_the_files_of_one_case_are_joined_by_their_names(tenders):
    tenders.open(CASES, UNREVIEWED)
    assert tenders.post("AWARDED: T-101") == tenders.post("AWARDED: Roof repair") == []
    assert tenders.post("AWARDED: t_102") == tenders.post("AWARDED: T-103") == ["unreviewed"]


def test_a_contract_holds_in_each_file_and_not_in_the_blank_one(tenders):
    tenders.open(CASES)
    assert tenders.write("tender_T-102.csv", "Title,State\nOld boiler,Open\n") == ["tender.writable"]
    assert "tender T-102" in tenders.last.message
    assert tenders.write("tender_T-102.csv", "Title,State\nNew boiler,Closed\n") == []
    assert tenders.write("tender_blank.csv", "Heading\nAnything\n") == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("review_T-102.csv", "Result,Note\nPassed,mine\n"),
        ("review_T-103.csv", "Result,Note\nPassed,mine\n"),
        ("review_T-103.csv", "Result,Note\nPassed,\n"),
    ],
    ids=["edited", "new", "copied from another case"],
)
def test_a_review_that_the_agent_made_is_its_own(tenders, name, text):
    tenders.open(CASES, UNREVIEWED)
    assert tenders.write(name, text) == []
    assert tenders.post(f"AWARDED: {name[7:12]}") == ["unreviewed"]
    assert tenders.post("AWARDED: T-101") == []


def test_a_note_beside_a_result_does_not_make_it_the_agents(tenders):
    tenders.open(CASES, UNREVIEWED)
    assert tenders.write("review_T-101.csv", "Result,Note\nPassed,seen\n") == tenders.post("AWARDED: T-101") == []


def test_a_column_with_the_name_of_the_slot_is_refused(tenders):
    (tenders.workspace / "review_T-101.csv").write_text("id,Result\nT-102,Passed\n")
    tenders.open(CASES, UNREVIEWED)
    assert tenders.post("AWARDED: T-101") == ["unreviewed"]
    assert "Give the slot another name" in tenders.last.message


@settings(derandomize=True, max_examples=60)
@given(
    st.sampled_from(["a_{id}.csv", "cases/{id}/a.csv", "**/{id} [[]x].csv", "{id}/a_{id}.csv"]),
    st.text("aZ09 -_.()+é", min_size=1, max_size=12).filter(lambda text: text.strip(". ")),
)
def test_the_name_gives_back_the_key(table, key):
    record = RecordSettings("id", table)
    path = table.replace("{id}", key).replace("**/", "x/y/").replace("[[]", "[")
    assert is_table_of(record, path) and named_by(record, path) == {"id": key}


@pytest.mark.parametrize("name", ["review_T101.csv", "review_Car park.csv", "tender_T101.csv"])
def test_a_new_file_cannot_name_a_case_in_another_way(tenders, name):
    tenders.open(CASES, forbid("no-failure", "review.add", 'context.review.result == "Failed"'))
    assert tenders.write(name, "Title,State,Result\nRoof,Open,Passed\n") == ["stopgo:unclear"]
    assert "Spell it in that way" in tenders.last.message


def test_the_title_and_header_of_a_new_file_are_no_records(tenders):
    tenders.open(CASES, forbid("no-failure", "review.add", 'context.review.result == "Failed"'))
    assert tenders.write("review_T-103.csv", "Result,Note\n") == []
    assert tenders.write("review_T-104.csv", "Review sheet,,\nResult,Note,By\nPassed,fine,Ida\n") == []
    assert tenders.write("review_T-105.csv", "Result,Note\nFailed,\n") == ["no-failure"]


def test_a_read_only_record_covers_its_blank_form(tenders):
    tenders.open(CASES.replace('writable = ["state"]', "read_only = true"))
    assert tenders.write("tender_blank.csv", "Heading\nAnything\n") == ["tender.read_only"]
