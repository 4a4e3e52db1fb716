"""The outline: how clauses group into controls, and how those rank."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.handbook.outline import Names, outline
from stopgo.handbook.sorting import sort_clauses
from stopgo.parsers.handbooks import read_handbook
from stopgo.parsers.handbooks.citing import find_cited
from support import json_lines, stopgo, write_policy

LIBRARY = """# Library desk

## 1 Definitions

A hold must be a request for a book in loans.csv.

## 2 Garden

Never prune the roses.

## 3 Loans

1. Scan the card.
2. Add a row to loans.csv.
3. If the book is late, send Template 1 to the borrower.

## 4 Fines

Never waive a fine over $40 without the treasurer's approval.

## 5 Roof

The engineer must inspect the gutters within 30 days.

## 6 Desk

The clerk must count the float within 2 hours. The clerk must lock the drawer by 6 pm.

## Template 1: Welcome back

Subject: Overdue [Title]

Dear [Name],

Your book is late.

Please bring it back.

## 7 Quick reference

- Never waive fines over $40 without treasurer approval.
- Never waive fines over $90 without treasurer approval.
"""


def controls_of(tmp_path, markdown, names=None):
    (tmp_path / "h.md").write_text(markdown)
    return outline(sort_clauses(read_handbook(tmp_path / "h.md")), names)


def texts(control, role):
    return [entry.sorted.clause.text for entry in control.entries if entry.role == role]


@pytest.fixture
def library(tmp_path):
    return {control.cite: control for control in controls_of(tmp_path, LIBRARY, Names(files=["desk/loans.csv"]))}


def test_steps_stay_with_their_procedure(library):
    loans = library["3"]
    assert (loans.title, len(loans.clauses)) == ("Loans", 3)
    assert loans.names == {"files": ("loans.csv",), "templates": ("Template 1",)}
    assert [entry.concern for entry in loans.entries] == [None, "write", "destination"]


def test_a_template_lists_the_step_that_sends_it(library):
    template = library["Template 1: Welcome back"]
    assert len(texts(template, "template")) == 4
    assert texts(template, "use") == ["If the book is late, send Template 1 to the borrower."]
    assert template.standing == "routine"


def test_a_restatement_merges_unless_its_number_differs(library):
    assert texts(library["4"], "restatement") == ["Never waive fines over $40 without treasurer approval."]
    assert texts(library["7"], "clause") == ["Never waive fines over $90 without treasurer approval."]


def test_a_ban_does_not_restate_an_order(tmp_path):
    found = controls_of(
        tmp_path, "# 1 Maps\n\nEmail rare maps to the bindery.\n\n# 2 Summary\n\nNever email rare maps to the bindery."
    )
    assert len(found) == 2


def test_a_section_that_only_repeats_another_merges(tmp_path):
    ban = "Never lend a rare atlas to a visitor."
    (control,) = controls_of(tmp_path, f"# 1 Maps\n\n{ban} Stamp the slip.\n\n# 2 Visitors\n\n{ban}")
    assert (control.cite, texts(control, "restatement")) == ("1", [ban])


def test_other_jobs_and_definitions_go_last(library):
    assert [(cite, each.standing) for cite, each in library.items()][-2:] == [("5", "other job"), ("1", "background")]
    assert library["6"].standing == "routine"


@pytest.mark.parametrize(
    "section", ["# 1 Overview\n\nNever lend an atlas.", "# 1 Background checks\n\nEmail the form to the registrar."]
)
def test_a_rule_is_not_taken_for_background(tmp_path, section):
    assert controls_of(tmp_path, section)[0].standing != "background"


@pytest.mark.parametrize(
    ("step", "names", "found"),
    [
        (
            "Update the loan register.",
            Names(files=["loan_register_2026.xlsx"]),
            {"files": ("loan_register_2026.xlsx",)},
        ),
        ("Update the Returns sheet.", Names(sheets=["Returns"]), {"sheets": ("Returns",)}),
        ("Set the Due Date.", Names(columns=["due_date", "Date"]), {"columns": ("due_date",)}),
        ("Post to #front-desk.", Names(channels=["front", "front-desk"]), {"channels": ("#front-desk",)}),
        ("Call the head archivist.", Names(people=["Head Archivist"]), {"people": ("Head Archivist",)}),
        ("Run `renew_loan` first.", Names(tools=["desk__renew_loan"]), {"tools": ("desk__renew_loan",)}),
        ("Email the bindery.", Names(tools=["google_mail__send"]), {"tools": ("google_mail",)}),
        ("Post to #stacks.", Names(), {"channels": ("#stacks",)}),
    ],
)
def test_a_clause_that_names_something_here_comes_first(tmp_path, step, names, found):
    first, _ = controls_of(tmp_path, f"# 1 Garden\n\nCount the roses.\n\n# 2 Duties\n\n{step}", names)
    assert (first.cite, first.names) == ("2", found)


@pytest.mark.parametrize("step", ["Stamp the date.", "Update payroll.xlsx.", "Post to #kitchen."])
def test_a_plain_word_or_a_thing_that_is_not_here_is_no_name(tmp_path, step):
    names = Names(files=["loans.csv"], columns=["Date"], channels=["stacks"])
    assert controls_of(tmp_path, f"# 1 Desk\n\n{step}", names)[0].names == {}


@pytest.mark.parametrize(
    ("clause", "concern"),
    [
        ("Never lend an atlas.", "ban"),
        ("A waiver requires the treasurer's approval.", "approval"),
        ("Place the card on hold.", "hold"),
        ("Scan the card before you lend.", "precondition"),
        ("Charge at most $40.", "limit"),
        ("Check the tray for an existing slip.", "precondition"),
        ("Post to #approvals.", "destination"),
        ("Add a row to loans.csv.", "write"),
        ("Post to #stacks in these cases:\n\n- A leak", "destination"),
        ("Open loans.csv.", None),
        ("Add the fines.", None),
    ],
)
def test_what_could_stop_a_call_comes_before_routine_steps(tmp_path, clause, concern):
    found = controls_of(tmp_path, f"# 1 Stock\n\nOpen stock.csv, count the payments.\n\n# 2 Desk\n\n{clause}")
    (desk,) = (each for each in found if each.cite == "2")
    assert (desk.entries[-1].concern, desk.standing) == (concern, "rule" if concern else "routine")
    assert (found[0] is desk) == bool(concern)


def test_a_write_to_a_table_here_comes_before_a_ban_that_names_nothing(library):
    assert list(library).index("3") < list(library).index("2")


def test_a_soft_ban_is_held_unless_it_asks_for_judgement(tmp_path):
    (control,) = controls_of(tmp_path, "# 1 Desk\n\nNever show an atlas to a visitor. Never be rude.")
    assert texts(control, "clause") == ["Never show an atlas to a visitor."]
    assert texts(control, "context") == ["Never be rude."]


RETURNS = """# 1 Returns

The desk is by the door. Be polite.

1. Scan the card.
2. Open the book.
3. Stamp the slip. Never backdate it.
4. If a page is torn, call the bindery. Do not lend the book.
5. Count the maps.
"""


def test_routine_steps_are_set_apart_and_a_rule_keeps_what_it_depends_on(tmp_path):
    rules, steps = controls_of(tmp_path, RETURNS)
    assert texts(rules, "clause") == [
        *("Stamp the slip.", "Never backdate it."),
        *("If a page is torn, call the bindery.", "Do not lend the book."),
    ]
    assert (steps.title, steps.standing, len(steps.held)) == ("Returns: other steps", "routine", 3)
    assert texts(steps, "context") == ["The desk is by the door.", "Be polite."]


@pytest.mark.slow
def test_the_command_counts_context_and_prints_it_on_request(tmp_path):
    (tmp_path / "h.md").write_text(RETURNS)
    flags = ("sort", tmp_path / "h.md", "--outline")
    plain = stopgo(*flags).stdout
    assert "Be polite." not in plain and "... and 2 soft or descriptive clauses" in plain
    assert plain.index("== Rules that") < plain.index("ban          Never backdate") < plain.index("== Routine")
    assert "soft         Be polite." in stopgo(*flags, "--all").stdout
    _, steps = json_lines(stopgo(*flags, "--json"))
    assert (len(steps["clauses"]), [each["label"] for each in steps["context"]]) == (3, ["none", "soft"])


def test_a_long_procedure_is_cut_evenly_between_its_steps(tmp_path):
    steps = "".join(f"{n}. Open drawer {n}. Count the cards in drawer {n}.\n" for n in range(1, 9))
    found = controls_of(tmp_path, f"# 1 Audit\n\n{steps}")
    assert [(each.title, len(each.clauses)) for each in found] == [("Audit (1 of 2)", 8), ("Audit (2 of 2)", 8)]


PARTS = [
    *("# Desk", "## 1 Loans", "## 1 Maps", "## Summary", "### Fees; fines", "### Loans", "## Template 1: Late"),
    *("Never:", "- Lend an atlas", "1. Send Template 1.", "Dear [Name],", "| Fee | Approver |\n|-|-|\n| $5 | Clerk |"),
    *("Never lend a rare map to a visitor.", "Stamp the slip. " * 13, "Be kind.", "2.1 The library opened in 1911."),
]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(parts=st.lists(st.sampled_from(PARTS), max_size=25))
def test_no_clause_is_lost_no_control_is_large_and_each_citation_resolves(tmp_path_factory, parts):
    path = tmp_path_factory.mktemp("any") / "h.md"
    path.write_text("\n\n".join([*parts, "Lock the door."]))
    handbook = read_handbook(path)
    controls = outline(sort_clauses(handbook))
    assert sorted(each.clause.id for control in controls for each in control.clauses) == sorted(
        clause.id for clause in handbook.clauses
    )
    for control in controls:
        assert len(texts(control, "clause")) <= 12
        assert len(texts(control, "restatement") + texts(control, "use")) <= 3
        assert control.entries[0].sorted.clause in find_cited([handbook], control.cite)


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk" / "loans.csv").write_text("Loan ID,Title\nL-1,Emma\n")
    (tmp_path / "library.md").write_text(LIBRARY)
    return tmp_path / "library.md", "--workspace", tmp_path / "desk"


def test_the_command_prints_controls(desk):
    plain = stopgo("sort", *desk, "--top", 2).stdout
    assert "Loans  [3]\n     files: loans.csv\n" in plain and "roses" not in plain
    assert plain.endswith("8 controls from 15 clauses. 2 shown, with 5 clauses; `--all` lists every one.\n")


def test_the_command_takes_tools_with_no_policy(desk, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "prune", "inputSchema": {"type": "object"}}]))
    found = json_lines(stopgo("sort", desk[0], "--tools", tmp_path / "tools.json", "--json"))
    assert [each["rank"] for each in found] == list(range(1, 9))
    (garden,) = (each for each in found if each["cite"] == "2")
    assert (garden["names"], garden["clauses"][0]["text"]) == ({"tools": ["prune"]}, "Never prune the roses.")


@pytest.mark.slow
def test_a_correction_moves_a_control(desk, tmp_path):
    flags = (*desk, "--policy", write_policy(tmp_path / "policy"), "--json")
    (first,) = json_lines(stopgo("sort", *flags, "--top", 1))
    settings = [f"--set={each['clause']}=none" for each in first["clauses"]]
    (moved,) = json_lines(stopgo("sort", *flags, *settings))
    assert (moved["cite"], moved["standing"], moved["rank"] > 6) == (first["cite"], "background", True)


def test_a_workspace_that_is_not_there_is_refused(desk):
    done = stopgo("sort", desk[0], "--workspace", "nowhere")
    assert (done.returncode, "is not a folder" in done.stderr) == (2, True)
