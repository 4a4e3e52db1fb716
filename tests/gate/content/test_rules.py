"""Rules on content: what loads, what a classifier can do, and the library."""

import asyncio
import json
import sys
import traceback
from dataclasses import dataclass

import pytest

from stopgo import Gate, PolicyError, Verdict, Withheld
from stopgo.ledger.chain import Chain
from support import forbid, stopgo

CARD = "4111 1111 1111 1111"
REDACT = forbid("cards", "ToolResult", 'context.detected.contains("card")', '@redact("card")')
STAFF = forbid("staff", "ToolResult", 'context.detected.contains("staff")')
PATTERNS = "[patterns]\nstaff = 'EMP-\\d+'\n"
FLAGGED = 'context.flags.contains("bad")'
CLASSIFIER = """
import threading
@classifier("bad", timeout=0.5)
def judge(text):
    if "hang" in text:
        threading.Event().wait(5)
    return {"crash": None, "odd": ["other"], "evil": ["bad"]}.get(text.split()[-1], [])
"""


@pytest.mark.parametrize(
    ("rules", "toml", "actions", "told"),
    [
        ("", "[patterns]\n\nstaff = '(?=a)'", None, "stopgo.toml:3: `staff` is not an RE2"),
        ("", "[patterns]\ncard = 'a'", None, "Rename `card`"),
        ("", "[patterns]\nstaff = 'a*'", None, "matches the empty text"),
        (STAFF, "", None, 'is never "staff"'),
        (forbid("r", "ToolResult", "true", '@redact("cards")'), "", None, "Did you mean `card`"),
        (forbid("r", "ToolResult", "true", "@redact"), "", None, "Say what to blank"),
        (forbid("r", "pay", "true", '@redact("card")'), "", None, "`@redact` is for"),
        (forbid("r", "ToolResult", "true", "@defer"), "", None, "cannot defer"),
        (forbid("r", "ToolInput", FLAGGED), "", None, "No @classifier is on calls"),
        ("", "", CLASSIFIER, "never asked"),
        (forbid("r", "ToolInput", FLAGGED).replace("forbid", "permit"), "", CLASSIFIER, "needs no permit"),
        (forbid("r", "ToolInput", FLAGGED).replace("when", "unless"), "", CLASSIFIER, "only make a rule fire"),
        *(
            (forbid("r", "ToolInput", test), "", CLASSIFIER, "only make a rule fire")
            for test in (f"!{FLAGGED}", f"{FLAGGED} == false", "context.flags.isEmpty()", "context.length.flags < 1")
        ),
    ],
)
def test_what_does_not_load(policy, rules, toml, actions, told):
    with pytest.raises(PolicyError) as raised:
        Gate(policy(rules, toml=toml, actions=actions)).check()
    assert told in str(raised.value)


@pytest.mark.parametrize("word", ["fine", "evil", "crash", "odd", "hang"])
def test_a_classifier_only_tightens_and_its_failure_fires(policy, word):
    rules = forbid("in", "ToolInput", FLAGGED, "@defer") + forbid("no", "wipe", "true")
    rules += forbid("out", "ToolResult", "!context.flags.isEmpty()")
    run = Gate(policy(rules, actions=CLASSIFIER)).run()
    assert run.decide("send", {"text": word}).verdict is (Verdict.PERMIT if word == "fine" else Verdict.DEFER)
    assert run.decide("wipe", {"text": word}).verdict is Verdict.DENY
    decision = run.decide("read", {"id": 1})
    if word == "fine":
        assert run.screen(decision, word) == word
    else:
        with pytest.raises(Withheld):
            run.screen(decision, word)


def test_detectors_are_facts_of_a_call_and_of_a_route(policy):
    actions = """
@action
class Post:
    kinds: set[str]
@route("post")
def post(text, world) -> Post:
    return Post(world.detect(text))
"""
    rules = forbid("in", "ToolInput", 'context.detected.contains("card")')
    rules += forbid("own", "Post", 'context.kinds.contains("staff")')
    run = Gate(policy(rules, toml=PATTERNS, actions=actions)).run()
    assert [run.decide("post", {"text": text}).rules for text in (CARD, "EMP-1", "hi")] == [["in"], ["own"], []]


@dataclass(frozen=True)
class Customer:
    card: str
    balance: float


@pytest.mark.parametrize("is_async", [False, True])
def test_a_guarded_function_applies_the_rules_on_results(policy, is_async):
    gate, given = Gate(policy(REDACT + STAFF, toml=PATTERNS)), []

    def plain():
        if isinstance(given[-1], Exception):
            raise given[-1]
        return given[-1]

    async def awaited():
        return plain()

    guarded = gate.guard(awaited if is_async else plain)

    def read(value):
        given.append(value)
        return asyncio.run(guarded()) if is_async else guarded()

    assert read(harmless := {"a": [1.5]}) is harmless
    assert read(Customer(CARD, 1.5)) == Customer("[redacted: card]", 1.5)
    assert read(f"x {CARD}".encode("utf-16")).decode("utf-16") == "x [redacted: card]"
    with pytest.raises(KeyError):
        read(KeyError("harmless"))
    for value in ("EMP-7", object(), ValueError(CARD), ValueError("EMP-7")):
        with pytest.raises(Withheld, match="DID run") as raised:
            read(value)
        assert not any(each in "".join(traceback.format_exception(raised.value, limit=0)) for each in (CARD, "EMP-7"))


def test_a_result_that_cannot_be_recorded_is_withheld(policy, monkeypatch):
    run = Gate(policy(REDACT)).run()
    decision = run.decide("read", {})
    monkeypatch.setattr(Chain, "append", None)
    with pytest.raises(Withheld):
        run.screen(decision, "harmless")


def test_other_rules_and_observed_ones_leave_a_result_alone(policy):
    rules = 'permit (principal, action == Action::"read", resource);\n' + forbid(
        "all", "ToolResult", "true", "@observe"
    )
    rules += 'forbid (principal, action, resource) unless { action == Action::"read" };'
    run = Gate(policy(rules + forbid("big", "ToolInput", "context.size > 9"), baseline=False)).run()
    decision = run.decide("read", {})
    assert decision.permitted and run.screen(decision, CARD) == CARD
    (screening,) = json.loads(stopgo("explain", decision.id, "--json").stdout)["screenings"]
    assert (screening["effect"], screening["observed"][0]["rule"]) == ("passed", "all")


def test_a_policy_without_such_rules_loads_and_records_nothing(policy, monkeypatch):
    for name in ("stopgo.gate.screening", "stopgo.gate.content", "stopgo.policy.content"):
        monkeypatch.setitem(sys.modules, name, None)
    assert Gate(policy()).guard(name="read")(lambda: CARD)() == CARD
