"""Citations, the lock file and coverage."""

import json

import pytest

from stopgo import Gate
from stopgo.handbook.thresholds import missing_thresholds
from stopgo.policy.cedar_text import parse_rules
from support import forbid, json_lines, schema, stopgo

HANDBOOK = """# Shop handbook

## 1 Refunds

1.1 Never refund more than $500 on one order.

1.2 A refund over $100 must be approved by a manager.

1.3 Never wire money to a customer.

## 2 Mail

Do not send card numbers by mail. Never mail a customer more than 3 times in one day.

## 3 Records

3.1 Never delete an order that has been paid.

3.2 Try to be warm and helpful where you can.
"""
TOOLS = {"refund": schema(amount="integer"), "mail": schema(text="string"), "delete": schema(), "wire": schema()}
CAP = forbid("cap", "refund", "context.input.amount > 500", '@cite("1.1")')
TOML = '[handbook]\nfiles = ["handbook.md"]\n'


@pytest.fixture
def shop(policy):
    def write(rules=CAP, toml="", tools=TOOLS):
        folder = policy(rules, toml=TOML + toml, tools=tools)
        (folder / "handbook.md").write_text(HANDBOOK)
        return folder

    return write


def run(command, folder, *more):
    done = stopgo(command, "--policy", folder, *more)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.slow
def test_a_clause_is_pinned_quoted_and_watched(shop):
    folder = shop()
    status, said = run("check", folder)
    assert status == 1 and "not accepted yet" in said and "main.cedar:1" in said
    assert run("accept", folder)[0] == run("check", folder)[0] == 0
    refusal = Gate(folder).run().decide("refund", {"amount": 900}).message
    assert "Clause: Never refund more than $500 on one order." in refusal

    locked = (folder / "stopgo.lock").read_bytes()
    page = folder / "handbook.html"
    page.write_text("<h2>1 Refunds</h2><p>1.1 Never   <b>refund</b> more than<br>$500 on one order</p>")
    assert run("accept", folder, "--handbook", page)[0] == 0 and (folder / "stopgo.lock").read_bytes() == locked

    (folder / "handbook.md").write_text(HANDBOOK.replace("one order", "one day"))
    status, said = run("check", folder)
    assert status == 1 and "[-order" in said and "{+day" in said
    assert run("accept", folder, "--dry-run")[0] == 1

    (folder / "handbook.md").write_text(HANDBOOK.replace("$500", "$400"))
    status, said = run("accept", folder)
    assert status == 1 and "compares with 500" in said and (folder / "stopgo.lock").read_bytes() == locked

    (folder / "handbook.md").write_text(HANDBOOK.replace("1.1 ", "1.4 "))
    assert "Its words are now in `1.4`" in run("check", folder)[1]


@pytest.mark.slow
def test_a_reworded_sentence_is_found_again(shop):
    listed = json_lines(stopgo("sort", shop() / "handbook.md", "--json"))
    name = next(line["clause"] for line in listed if "card numbers" in line["text"])
    folder = shop(forbid("cards", "mail", "true", f'@cite("{name}")'))
    assert run("accept", folder)[0] == 0
    (folder / "handbook.md").write_text(HANDBOOK.replace("## 2", "## 5").replace("3 times", "4 times"))
    assert run("check", folder)[0] == 0
    (folder / "handbook.md").write_text(HANDBOOK.replace("by mail", "by mail or chat"))
    status, said = run("check", folder)
    assert status == 1 and "It may now be" in said and "or chat" in said


def test_the_lock_can_leave_out_the_words_and_the_tools(shop):
    folder = shop(toml="quote = false", tools=None)
    assert run("accept", folder)[0] == 0
    lock = json.loads((folder / "stopgo.lock").read_text())
    assert lock["tools"] is None and lock["clauses"]["1.1"]["sentences"] == []
    assert Gate(folder).run().decide("anything", {}).permitted


@pytest.mark.parametrize(
    ("condition", "clause", "missing"),
    [
        ('context.a.greaterThan(decimal("5000.00"))', "Over $5,000 needs approval.", []),
        ('context.a.greaterThan(decimal("5000.00"))', "Over 5.000,00 EUR, or $5k.", []),
        ('context.a.greaterThan(decimal("500.00"))', "Over $5,000 needs approval.", ["500.00"]),
        ('context.a.greaterThan(decimal("0.05"))', "A variance of 5%.", []),
        ("context.a > 25 && context.b > 0", "At most twenty-five.", []),
        ("context.a > 6", "At most five (5).", ["6"]),
        ("context.cents > 50000", "At most $500.", []),
        ("context.a > 50000", "At most $500.", ["50000"]),
        ('context.a > duration("1d")', "Within 24 hours.", []),
        ('context.a > duration("14d")', "Within two weeks.", []),
        ('context.a > duration("48h")', "Within 48 days.", ["48h"]),
    ],
)
def test_a_threshold_that_the_clause_lacks_is_found(condition, clause, missing):
    (rule,), _ = parse_rules("x", forbid("x", "x", condition))
    assert missing_thresholds(rule, clause) == missing


def test_a_threshold_can_be_derived(shop):
    assert run("accept", shop(CAP.replace("500", "600")))[0] == 1
    assert run("accept", shop('@derived("with 20% tax") ' + CAP.replace("500", "600")))[0] == 0


@pytest.mark.slow
def test_each_clause_is_on_its_rung(shop, tmp_path):
    rules = CAP + forbid("ask", "refund", "context.input.amount > 100", '@cite("1.2") @defer')
    rules += forbid("watch", "mail", "true", '@cite("Mail") @observe') + forbid("no-wire", "wire", "true")
    folder = shop(rules, '[handbook.never_granted]\n"1.3" = ["wire*", "network"]\n')
    lines = json_lines(stopgo("coverage", "--policy", folder, "--json", "--html", tmp_path / "page.html"))
    rungs = [(line["clause"].split("#")[0], line["rung"], line["shared"]) for line in lines if "clause" in line]
    assert rungs == [
        *[("1.1", "enforced", False), ("1.2", "reviewed", False), ("1.3", "impossible", False)],
        *[("2", "measured", True)] * 2,
        *[("3.1", "prose", False), ("3.2", "prose", False)],
    ]
    assert [line["unguarded"] for line in lines if "unguarded" in line] == ["delete", "mail"]
    assert 'class="rung enforced hard"' in (tmp_path / "page.html").read_text()
    status, said = run("coverage", folder, "--max-prose", "0")
    assert status == 1 and "Never delete an order" in said
    status, said = run("coverage", folder, "--max-prose", "1")
    assert status == 1 and "1 hard clause in prose and 2 covered only through a section" in said
    assert run("coverage", folder, "--max-prose", "1", "--count-sections")[0] == 0
    assert run("coverage", folder, "--max-unguarded", "1")[0] == 1


def test_what_enforces_nothing_does_not_count_as_coverage(shop, tmp_path):
    folder = shop(toml='[handbook.never_granted]\n"1.3" = ["wire"]\n')
    run("accept", folder)
    (folder / "handbook.md").write_text(HANDBOOK.replace("one order", "one `<script>` order"))
    status, said = run("coverage", folder, "--html", tmp_path / "page.html")
    assert status == 1 and "the agent has `wire`" in said and "`cap` does not count" in said
    page = (tmp_path / "page.html").read_text()
    assert "<script>" not in page and "rung enforced hard" not in page


@pytest.mark.slow
def test_measures_and_never_granted_are_pinned_and_watched(policy):
    toml = TOML + '[handbook.never_granted]\n"1.3" = ["network"]\n[measures.warm]\ncite = "3.2"\n'
    folder = policy(CAP, toml=toml, tools=TOOLS, actions='@measure("3.1")\ndef kept(run): ...\n')
    (folder / "handbook.md").write_text(HANDBOOK)
    assert run("accept", folder)[0] == run("check", folder)[0] == 0
    edition = HANDBOOK.replace("wire", "lend").replace("warm", "brisk").replace("3.1", "3.4")
    (folder / "handbook.md").write_text(edition)
    errors = [line for line in json_lines(stopgo("check", "--policy", folder, "--json")) if line["level"] == "error"]
    assert [line["file"] for line in errors] == ["actions.py", "stopgo.toml", "stopgo.toml"]
    for line, part in zip(errors, ("now in `3.4`", "{+brisk+}", "{+lend+}"), strict=True):
        assert part in line["message"]
    assert "@measure" in (folder / "actions.py").read_text().splitlines()[errors[0]["line"] - 1]
    assert run("accept", folder)[0] == 1


@pytest.mark.slow
def test_an_item_is_pinned_and_quoted_with_its_lead_in(shop):
    text = "## 1 Orders\n\nYou must not:\n\n- delete an order\n- wire money\n"
    book = shop() / "list.md"
    book.write_text(text)
    name = json_lines(stopgo("sort", book, "--json"))[1]["clause"]
    folder = shop(forbid("keep", "delete", "true", f'@cite("{name}")'))
    assert run("accept", folder, "--handbook", book)[0] == 0
    assert "Clause: You must not: delete an order" in Gate(folder).run().decide("delete", {}).message
    assert "You must not: wire money" in run("coverage", folder, "--handbook", book)[1]
    book.write_text(text.replace("must not", "may"))
    status, said = run("check", folder, "--handbook", book)
    assert status == 1 and "[-must not:-] {+may:+}" in said
    assert "`keep` does not count" in run("coverage", folder, "--handbook", book)[1]


@pytest.mark.slow
def test_citations_are_checked_when_a_server_cannot_start(shop):
    folder = shop(toml='[servers.shop]\ncommand = ["./no-such-server"]\n', tools=None)
    status, said = run("check", folder)
    assert status == 2 and "not accepted yet" in said and "accept --clauses --dry-run" in said
    alone = ("accept", folder, "--clauses", "--dry-run")
    assert [run(*alone)[0], run(*alone[:-1])[0], run(*alone)[0]] == [1, 0, 0]


@pytest.mark.slow
def test_one_file_of_corrections_serves_two_handbooks(policy):
    folder = policy(CAP, toml='[handbook]\nfiles = ["a.md", "b.md"]\n', tools=TOOLS)
    ban = "## 1.1 Mail\n\nNever send a card number to a customer by {}.\n"
    for name, way in (("a.md", "mail"), ("b.md", "chat")):
        (folder / name).write_text(ban.format(way))
    for name, label in (("a.md", "soft"), ("b.md", "none")):
        (line,) = json_lines(stopgo("sort", folder / name, "--policy", folder, "--json"))
        done = stopgo("sort", folder / name, "--policy", folder, "--set", f"{line['clause']}={label}")
        assert (line["label"], done.returncode, done.stderr) == ("hard", 0, "")
    done = stopgo("coverage", "--policy", folder, "--json")
    assert [line["label"] for line in json_lines(done) if "label" in line] == ["soft", "none"]
    assert "correction" not in done.stderr
    (folder / "a.md").write_text("Be kind.")
    (folder / "b.md").write_text("Be quick.")
    assert stopgo("coverage", "--policy", folder).stderr.count("fits no clause") == 2
