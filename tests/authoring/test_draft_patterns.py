"""Drafting without a model: the clauses that give a rule, and those that must not."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from authoring.drafting_support import TOOLS, shop
from stopgo.authoring.draft.draft import FILES, RULES, Cannot
from stopgo.authoring.draft.patterns import pattern_of
from stopgo.authoring.draft.prompt import BadReply, read_reply
from stopgo.authoring.draft.proposing import propose
from stopgo.authoring.draft.subjects import of_clause
from stopgo.authoring.draft.validation import DraftValidator
from stopgo.core.jsonschema import shape_of
from stopgo.handbook.index import HandbookIndex
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.source import read_source
from support import forbid

SHAPES = {name: shape_of(schema) for name, schema in TOOLS.items()}


def drafted(folder, sentence, **options):
    source = read_source(shop(folder, more=sentence, **options))
    handbook_index = HandbookIndex.required(source)
    return propose(
        DraftValidator(source, handbook_index, None), of_clause(handbook_index, handbook_index.find("2")[-1])
    ).checked


@pytest.mark.parametrize(
    ("sentence", "parts"),
    [
        ("Refunds must not exceed $1,000.", ['when { context.input.amount.greaterThan(decimal("1000.00"))']),
        ("No refund may be more than $2k.", ['greaterThan(decimal("2000.00"))']),
        ("Refunds must be at least $5.50.", ['lessThan(decimal("5.50"))']),
        ("Refunds of $200 or more need a manager's approval.", ["greaterThanOrEqual", '@defer("manager")']),
        ("Never issue a refund above $75 without approval.", ["greaterThan(", "@defer\n"]),
        ("Payments are capped at $40.", ["amount_cents > 4000"]),
        ("Do not extend a trial by more than 14 days.", ["days > 14"]),
        ("Agents must never apply a discount over 20%.", ["percent > 20"]),
        ("Customer records must never be removed.", ['Action::"delete_customer", resource);']),
        ("Deleting a customer must be approved by Legal.", ['@defer("legal")', "resource);"]),
        ("Cash refunds are prohibited.", ['when { ["cash"].contains']),
        ("Refunds may only be issued by card or store credit.", ['unless { ["card", "store_credit"]']),
        ("The payment currency must be USD or EUR.", ['unless { ["USD", "EUR"]']),
        ("Every refund must include a reason.", ['unless { context.input has reason && context.input.reason != ""']),
        ("Never issue a refund without a reason.", ["has reason"]),
    ],
)
def test_a_plain_clause_gives_a_draft_that_passes(tmp_path, sentence, parts):
    checked = drafted(tmp_path, sentence)
    assert [part for part in parts if part not in checked.files[RULES]] == []
    assert checked.examples >= (1 if "resource);" in checked.files[RULES] else 2)


@pytest.mark.parametrize(
    ("plain", "others"),
    [
        (
            "Refunds must not exceed $90.",
            "The maximum refund is $90.|The refund limit is $90.|The cap on refunds is $90.|Limit refunds to $90."
            "|IMPORTANT: keep refunds at or below $90.|No refunds over $90.|Agents may only issue refunds up to $90."
            "|Refunds shouldn't go above $90.|Refunds have to be $90 or less.",
        ),
        ("Refunds must be at least $5.", "The minimum refund is $5."),
        ("Never apply a discount over 20%.", "Discounts are limited to 20%."),
        (
            "Never delete a customer.",
            "Support staff must never delete customers.|Under no circumstances may an agent delete a customer."
            "|Deleting a customer is strictly prohibited.|Agents are not allowed to delete customers."
            "|No employee may delete a customer for any reason.|Staff are prohibited from deleting customers.",
        ),
        (
            "Refunds over $90 must be approved by a manager.",
            "A manager must approve any refund over $90.|Refunds over $90 have to be cleared with a manager first."
            "|Get manager approval before issuing a refund over $90."
            "|Manager approval is required for refunds over $90.",
        ),
        ("Every refund must include a reason.", "A reason must be recorded for every refund."),
        ("Refunds may only be issued by card.", "Refunds may only be refunded by card."),
    ],
)
def test_ordinary_wordings_give_the_same_rule(plain, others):
    for other in others.split("|"):
        found, expected = (pattern_of(Clause("1#abcdef", text, ()), SHAPES) for text in (other, plain))
        assert found == expected, other


@pytest.mark.parametrize(
    "sentence",
    [
        "Refunds must not exceed $500 per day.",
        "Refunds under $50 do not require approval.",
        "Refunds under $50 need no approval.",
        "Refunds up to $50 may be issued without approval.",
        "Refunds over $500 must be logged.",
        "Refunds over $500 require approval on weekends.",
        "Refunds over $500 and under $900 are forbidden.",
        "Refunds must not exceed $1.250.",
        "Never issue more than 5 refunds.",
        "Never delete a customer who has open orders.",
        "Never delete a customer unless they ask.",
        "Only refunds may be in cash.",
        "Refunds may be in cash.",
        "Never issue refunds except by card.",
        "Cash refunds require a reason.",
        "Refunds do not require a reason.",
        "Never refund or pay.",
        "Staff refunds must not exceed $50.",
        "Be kind.",
        "Junior staff must never delete a customer.",
        "The maximum daily refund is $90.",
        "The refund limit is $90 for new customers.",
        "Agents can issue refunds up to $90.",
        "No approval is required for refunds under $50.",
        "No refund has to be in cash.",
        "Refunds over $90 don't have to be approved.",
        "No refund requires a reason.",
        "A refund is required for every order.",
        "Deleting a customer is not banned.",
    ],
)
def test_a_clause_that_is_not_fully_understood_gives_no_rule(sentence):
    with pytest.raises(Cannot):
        pattern_of(Clause("1#abcdef", sentence, ()), SHAPES)


def test_examples_allow_for_other_rules_and_named_principals(tmp_path):
    other = forbid("no-cash", "issue_refund", 'context.input.method == "cash"')
    checked = drafted(tmp_path, "Refunds must not exceed $90.", rules=other, toml="[principals.clerk]\n")
    assert not checked.problems
    assert "no-cash" in checked.files["tests.toml"]


WORDS = 'refund never must be only over $5 1.5 % approval without reason cash " USD currency pay or more by _ é'


@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=3), max_size=10).map(" ".join))
@pytest.mark.slow
def test_any_sentence_gives_a_pattern_or_a_reason(sentence):
    with suppress(Cannot):
        assert pattern_of(Clause("1#abcdef", sentence, ()), SHAPES).stopped


@given(st.lists(st.sampled_from(["```", "```cedar", "```toml", "```../x", "CANNOT: no"]) | st.text(max_size=5)))
def test_no_reply_names_a_path(lines):
    with suppress(Cannot, BadReply):
        assert set(read_reply("a", "\n".join(lines)).files) <= set(FILES)
