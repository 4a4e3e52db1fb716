"""Coverage counts the clauses that are cited themselves, and every view has the same count."""

import re
from collections import Counter

from stopgo.console.pages.handbook import export
from stopgo.handbook.coverage import coverage_of
from stopgo.handbook.index import HandbookIndex
from stopgo.policy.compiled import Policy
from stopgo.policy.source import read_source
from support import forbid, json_lines, schema, stopgo

HANDBOOK = """## 1 Refunds

Never refund more than $500. Try to be warm and helpful where you can.

## 2 Mail

Do not send card numbers by mail. Never mail a customer more than 3 times in one day.

## 3 Orders

Orders come from the shop.

## 4 Rest

""" + " ".join(f"Never delete more than {number} orders." for number in range(2, 14))
TOML = '[handbook]\nfiles = ["handbook.md"]\n'


def shop(policy, rules):
    folder = policy(rules, toml=TOML, tools={"refund": schema(amount="integer")})
    (folder / "handbook.md").write_text(HANDBOOK)
    return folder


def coverage(folder):
    source = read_source(folder)
    return coverage_of(Policy(source), HandbookIndex.of(source))


def citing(name, cite, more=""):
    return forbid(name, "refund", "context.input.amount < 0", f'@cite("{cite}") {more}')


def test_a_section_stands_for_its_only_hard_clause(policy):
    found = coverage(shop(policy, citing("a", "1; 2; 3")))
    assert [each.counted for each in found.clauses[:5]] == ["enforced", "section", "section", "section", "enforced"]
    assert (
        found.headline == "Hard clauses that are cited themselves: 1 of 15. Only through a section: 2. Only prose: 12."
    )


def test_the_shown_id_makes_a_clause_count_at_its_own_rung(policy):
    shown = stopgo("coverage", "--policy", shop(policy, citing("wide", "2"))).stdout
    [clause] = re.findall(r"(\S+) +wide +Do not send card numbers", shown)
    found = coverage(shop(policy, citing("wide", "2") + citing("ask", clause, "@defer")))
    assert [(each.counted, each.by) for each in found.clauses[2:4]] == [("reviewed", ("ask",)), ("section", ("wide",))]


def test_text_json_and_html_have_one_count(policy):
    folder = shop(policy, citing("a", "1; 2; 3"))
    found = coverage(folder)
    text, page = stopgo("coverage", "--policy", folder).stdout, export(found)
    lines = json_lines(stopgo("coverage", "--policy", folder, "--json"))
    in_json = Counter(line["counted"] for line in lines if line.get("counted"))
    marked = Counter(re.findall(r'id="clause-\d+" class="[^"]*" title="[^"]*, (\w+)"', page))
    in_text = {row: sum(map(int, counts)) for row, *counts in re.findall(r"(?m)^(\w+) +(\d+) +(\d+) +(\d+)$", text)}
    assert in_json == marked == +Counter(in_text) == {"enforced": 2, "section": 3, "prose": 12}
    assert text.startswith(found.headline) and found.headline in page
    assert "the first 10 of 12" in page
