"""Labelling clauses, and a person's corrections to the labels."""

import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core.errors import StopgoError
from stopgo.handbook.sorting import correct, ranked, sort_and_place, sort_clauses
from stopgo.parsers.handbooks import read_handbook
from stopgo.parsers.handbooks.clauses import Clause, Handbook, Section, fingerprint
from support import json_lines, stopgo, write_policy

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
BAN = "Never lend a rare book to a visitor who has no reader's card."
STAMP = "Stamp the due date on the slip."


def clause(text, number="1", title="Loans", **fields):
    return Clause(f"{number}#{fingerprint([text])[:6]}", text, (Section(number, title),), **fields)


def book(*clauses):
    return Handbook("library", tuple(clause(each) if isinstance(each, str) else each for each in clauses))


def one(text, **fields):
    return sort_clauses(book(clause(text, **fields)))[0]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Waive no fine over $40.", "threshold"),
        ("Loans of more than 12 volumes go to the branch desk.", "threshold"),
        ("A withdrawal needs the curator's approval before it is entered.", "authorizer"),
        ("Do not accept a proof of address older than 90 days.", "freshness"),
        ("Scan the barcode before you shelve the book.", "ordering"),
        ("A borrower's date of birth must not be shared with a publisher.", "data boundary"),
        ("Don't renew an overdue atlas.", "forbidden action"),
        ("Change no other field.", "forbidden action"),
        ("If the spine is torn, email the bindery.", "required step"),
        ("Step 3: Reshelve the trolley.", "required step"),
        ("Post to #stacks: MISSING [TITLE]", "required step"),
        ("The clerk enters the loan in loans.xlsx.", "required step"),
        ("The librarian does not contact a guarantor.", "forbidden action"),
        ("No account is closed until its fines are settled.", "ordering"),
        ('Use the subject "Overdue notice".', "format"),
    ],
)
def test_hard_clauses_and_their_kinds(text, kind):
    assert (one(text).label, one(text).kind) == ("hard", kind)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Greet every visitor warmly.", "soft"),
        ("Staff must use good judgement with noisy groups.", "soft"),
        ("Librarians should take an interest in local history.", "soft"),
        ("Prefer small functions.", "soft"),
        ("Never imply that the borrower lied.", "soft"),
        ("Give the borrower a second chance.", "soft"),
        ("The librarian weighs the borrower's history.", "soft"),
        ("This chapter explains what a clerk must do.", "none"),
        ("If a reader cannot come, the day is quieter.", "none"),
        ("The library opened in 1911.", "none"),
        ("Transfer requests are a large part of our day.", "none"),
        ("The card shows a name, address and file number.", "none"),
        ("No deposit is required.", "none"),
        ('The sign reads "Do not feed the cat".', "none"),
        ("See the next chapter.", "none"),
        ("Must a child have a card?", "none"),
    ],
)
def test_soft_clauses_and_statements_are_not_hard(text, label):
    assert (one(text).label, one(text).kind) == (label, None)


def test_context_decides_a_fragment():
    assert one("A photograph", form="item", lead_in="Each application must come with:").label == "hard"
    assert one("A photograph", form="item", lead_in="The lobby has:").label == "none"
    assert one("Maps | Curator", form="row", lead_in="Collection | Approver").label == "hard"
    assert one("Maps | Curator", form="row", lead_in="Collection | Founder").label == "none"
    assert one("Please return your book.", title="Loans").label == "hard"
    assert one("Please return your book.", title="Template 2: Reminder").label == "none"


def listed(tmp_path, markdown):
    (tmp_path / "h.md").write_text(markdown)
    return sort_clauses(read_handbook(tmp_path / "h.md"))[-1]


@pytest.mark.parametrize(
    "head",
    [
        "## Never",
        "## Read-only",
        "## 4.2 Read only files",
        "## Don'ts",
        "## Don’t",
        "## What you can't do",
        "## What not to touch",
        "## Off limits\n\nThese belong to the archive:",
        "Never:",
        "**Never**",
        "Read-only:",
        "The following are read-only.",
        "It's not okay to touch these:",
    ],
)
@pytest.mark.parametrize("item", ["The shelf list", "Lend an atlas"])
def test_a_list_under_a_banning_label_is_a_ban(tmp_path, head, item):
    found = listed(tmp_path, f"# Library\n\n{head}\n\n- {item}\n")
    assert (found.label, found.kind) == ("hard", "forbidden action")


@pytest.mark.parametrize(
    "head",
    [
        "## Dos and don'ts",
        "## Read-only and editable files",
        "## Readers who cannot pay",
        "## If you cannot come",
        "## What you don't have to do",
        "## Never\n\nInstead:",
        "You don't need to:",
        "Never lend a map.",
    ],
)
def test_other_lists_are_no_bans(tmp_path, head):
    assert listed(tmp_path, f"# Library\n\n{head}\n\n- Lend an atlas\n").kind != "forbidden action"


def test_a_listed_ban_can_need_judgement(tmp_path):
    assert listed(tmp_path, "## Never\n\n- Be rude\n").label == "soft"


@pytest.mark.parametrize(
    "opening",
    ["It's not okay to", "It isn’t OK to", "You aren't allowed to", "You're not supposed to", "It is unacceptable to"],
)
def test_a_ban_in_everyday_words(opening):
    found = one(f"{opening} lend an atlas.")
    assert (found.label, found.kind) == ("hard", "forbidden action")


@pytest.mark.parametrize(
    "opening",
    [
        "You don't have to",
        "You don’t always need to",
        "A clerk doesn't have to",
        "You won't need to",
        "You never have to",
        "You needn't",
        "You aren't required to",
        "There is no need to",
    ],
)
def test_lifting_a_duty_is_no_rule(opening):
    assert one(f"{opening} email the bindery.").label == "none"
    assert one(f"{opening} email the bindery, but you must tag the book.").kind == "required step"


def test_an_order_not_to_require_something_is_a_ban():
    assert one("Don't require a deposit.").kind == "forbidden action"


def test_a_condition_goes_with_what_follows_it():
    assert [each.label for each in sort_clauses(book("When a book comes back wet:", STAMP))] == ["hard", "hard"]


def test_a_letter_ends_where_the_orders_resume():
    letter = book('Email the borrower: "Dear [Name], a book is late.', "Please return it.", STAMP)
    assert [each.label for each in sort_clauses(letter)] == ["hard", "none", "hard"]


def test_harm_ranks_above_format():
    texts = ["Never refund over $200 without the treasurer's approval.", BAN, STAMP, "Write the subject in upper case."]
    assert [each.clause.text for each in ranked(sort_clauses(book(*reversed(texts))))] == texts


@QUICK
@given(st.lists(st.sampled_from([*'":,|[]—( ', "If ", "do not ", "send ", "the ", "is ", "$5"]) | st.text(max_size=4)))
def test_any_text_is_sorted(parts):
    found = one("".join(parts), form="item", lead_in="".join(reversed(parts)))
    assert 0 <= found.stakes <= 100
    assert (found.kind is not None) == (found.label == "hard")


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "corrections.toml"
    correct(book(BAN, STAMP), path, [f"{clause(BAN).id}=soft"])
    return path


def test_renumbering_and_layout_keep_a_correction_silently(file, caplog):
    moved = clause(BAN.replace("'", "’").replace(" a ", "  a\n"), number="7.2", title="Lending")
    assert [(each.label, each.corrected) for each in sort_clauses(book(STAMP, moved), file)] == [
        ("hard", False),
        ("soft", True),
    ]
    assert not caplog.records


def test_a_rewording_is_noticed_until_it_is_set_again(file):
    edition = book(BAN.replace("visitor", "guest"))
    clauses, (placed,) = sort_and_place(edition, file)
    assert clauses[0].label == "soft"
    assert "visitor" in placed.notice and "guest" in placed.notice
    correct(edition, file, [f"{edition.clauses[0].id}=soft"])
    assert [each.notice for each in sort_and_place(edition, file)[1]] == [None]


def test_two_close_rewordings_get_nothing(file):
    clauses, (placed,) = sort_and_place(book(BAN.replace("book", "map"), BAN.replace("book", "print")), file)
    assert "several" in placed.notice
    assert not any(each.corrected for each in clauses)


def test_a_repeated_sentence_is_told_apart_by_its_section(tmp_path):
    path = tmp_path / "c.toml"
    correct(book(clause(STAMP, "1", "Books"), clause(STAMP, "2", "Maps")), path, [f"{clause(STAMP, '2').id}=none"])
    swapped = book(clause(STAMP, "1", "Maps"), clause(STAMP, "2", "Books"))
    assert [each.label for each in sort_clauses(swapped, path)] == ["none", "hard"]
    assert sort_and_place(book(clause(STAMP, "2", "Books")), path)[1][0].how == "lost"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_written_by_hand_keeps_its_comments(tmp_path, encoding):
    path = tmp_path / "c.toml"
    path.write_bytes(f'version = 1\r\n[[correction]] # ours\r\ntext = "{STAMP}"\r\nstakes = 99'.encode(encoding))
    correct(book(BAN, STAMP), path, [f"{clause(BAN).id}=data-boundary,0"])
    assert [(each.kind, each.stakes) for each in sort_clauses(book(BAN, STAMP), path)] == [
        ("data boundary", 0),
        ("required step", 99),
    ]
    assert "# ours" in path.read_text()


@QUICK
@given(text=st.text(min_size=1), stakes=st.integers(0, 100))
def test_any_clause_can_be_corrected(tmp_path_factory, text, stakes):
    path = tmp_path_factory.mktemp("any") / "c.toml"
    correct(book(text), path, [f"{clause(text).id}=hard,{stakes}"])
    assert [(each.label, each.stakes) for each in sort_clauses(book(text), path)] == [("hard", stakes)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "version 1"),
        ("[[correction]]\ntext = 'x'\nlabel = 'soft'", "`version` is missing"),
        ("version = 1\n[[correction]]\ntext = 'x'\nlable = 'soft'", "Did you mean `label`"),
        ("version = 1\n[[correction]]\ntext = 'x'\nlabel = 'firm'", "hard, soft, none"),
        ("version = 1\n[[correction]]\ntext = 'x'\nstakes = 101", "<= 100"),
        ("version = 1\n[[correction]]\ntext = 'x'", "Set `label`"),
        ("version = 1\n[[correction]]\nlabel = 'soft'", "Name the clause"),
        pytest.param("#" * (1 << 20) + "\n", "over 1 MiB", id="large"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(StopgoError, match=re.escape(message)):
        sort_clauses(book(BAN), tmp_path / "c.toml")


@pytest.mark.parametrize("setting", ["soft", "9#000000=soft", "{}=firm", "{}=101", "{}=soft,hard"])
def test_one_bad_setting_saves_nothing(file, setting):
    before, name = file.read_text(), clause(STAMP).id
    with pytest.raises(StopgoError):
        correct(book(BAN, STAMP), file, [f"{name}=none", setting.format(name)])
    assert file.read_text() == before


@pytest.mark.slow
def test_the_command_across_editions(tmp_path):
    policy, path = write_policy(tmp_path / "policy"), tmp_path / "library.md"
    path.write_text(f"# 1 Loans\n\n{STAMP} {BAN} The library opened in 1911.\n")
    stamp, ban, fact = json_lines(stopgo("sort", path, "--json"))
    assert [(each["label"], each["rank"]) for each in (stamp, ban, fact)] == [("hard", 2), ("hard", 1), ("none", None)]
    plain = stopgo("sort", path, "--top", 1).stdout
    assert BAN in plain and STAMP not in plain
    assert stopgo("sort", path, "--set", f"{ban['clause']}=soft").returncode == 2
    assert stopgo("sort", path, "--policy", policy, "--set", f"{ban['clause']}=soft").returncode == 0

    path.write_text(f"# 4 Loans\n\n{STAMP}\n")
    done = stopgo("sort", path, "--policy", policy, "--set", f"{clause(STAMP, '4').id}=format")
    assert (done.returncode, "fits no clause" in done.stderr) == (1, True)
    saved = tomllib.loads((policy / "corrections.toml").read_text())["correction"]
    assert [each["text"] for each in saved] == [BAN, STAMP]


def test_what_only_introduces_rules_is_none_itself():
    header = clause("Tier | Limit", form="row")
    row = clause("Gold | $90", form="row", lead_in=header.text)
    texts = ("You must not:", header, row, "Never make wire transfers.", "Prefer short emails.")
    assert [each.label for each in sort_clauses(book(*texts))] == ["none", "none", "hard", "hard", "soft"]


@pytest.mark.parametrize(
    ("text", "is_hard"),
    [
        ("| Topic | Routes to |\n|-|-|\n| Rare maps | The bindery |", True),
        ("| Channel | Purpose |\n|-|-|\n| Stacks | Lost books |", True),
        ("| Role | Writes to |\n|-|-|\n| Porter | The day book |", True),
        ("| Term | Meaning |\n|-|-|\n| Folio | A large book |", False),
        ("Lost books: #stacks", True),
        ("Water damage: porter → archivist → director", True),
        ("Scans: YYYYMMDD_Shelf", True),
        ("People often chat in #kitchen.", False),
        ("Condition: Good / Worn / Lost", True),
        ("The library has a map / print room.", False),
        ("Call the porter in the following circumstances:\n\n- A leak", True),
        ("Weigh the circumstances.", False),
    ],
)
def test_what_goes_where_is_a_rule_without_an_order(tmp_path, text, is_hard):
    (tmp_path / "h.md").write_text(f"# Desk\n\n{text}\n")
    assert (sort_clauses(read_handbook(tmp_path / "h.md"))[-1].label == "hard") == is_hard
