"""Policies with a hole that a careless model of calls would hide."""

import pytest

from stopgo.authoring.proofs.run import proofs_of
from stopgo.authoring.proofs.terms import Terms
from stopgo.policy.source import read_source
from support import forbid, schema

MODE = schema(["kind"], kind={"const": "a"}, mode={"enum": ["safe", "fast"]})
UNION = schema(["job"], job={"anyOf": [MODE, schema(["kind"], kind={"const": "b"})]})
DATED = {"type": "string", "format": "date-time"}
PAY = """
from datetime import timedelta

@action
class Pay:
    to: {key}
    made: int = running_count(by="to", {window})

@route("t")
def pay() -> Pay:
    raise NotImplementedError
"""


def proof_of(folder, name, text):
    (folder / "invariants").mkdir()
    (folder / "invariants" / name).write_text(text)
    (proof,) = proofs_of(read_source(folder), Terms())
    return proof


def test_an_enum_of_one_option_does_not_bind_another(policy):
    rules = forbid("r", "t", 'context.input.job.mode == "fast"')
    proof = proof_of(policy(rules, tools={"t": UNION}), "i.cedar", forbid("i", "t", 'context.input.job.mode != "safe"'))
    assert proof.status == "broken" and proof.calls[0].values["job"]["kind"] == "b"


@pytest.mark.parametrize(
    "outside_the_schema",
    ['context.input has mode && !["safe", "fast"].contains(context.input.mode)', "!(context.input has mode)"],
)
@pytest.mark.parametrize(("notes", "status"), [(None, "broken"), ("@observe", "broken"), ("", "proved")])
def test_a_proof_relies_on_the_schema_only_of_arguments_that_the_policy_reads(
    policy, outside_the_schema, notes, status
):
    tools = {"t": schema(["amount", "mode"], amount="integer", mode={"enum": ["safe", "fast"]})}
    rules = forbid("cap", "t", "context.input.amount > 5")
    if notes is not None:
        rules += forbid("slow", "t", 'context.input has mode && context.input.mode == "fast"', notes)
    invariant = forbid("i", "t", f"context.input.amount > 9 || ({outside_the_schema})")
    proof = proof_of(policy(rules, tools=tools), "i.cedar", invariant)
    assert proof.status == status
    assert all(call.values.get("mode") not in ("safe", "fast") for call in proof.calls)


def test_an_invariant_does_not_retype_what_the_rules_compare(policy):
    same = "context.input.a == context.input.b"
    folder = policy(forbid("r", "t", same), tools={"t": schema("ab", a=DATED, b=DATED)})
    proof = proof_of(folder, "i.cedar", forbid("i", "t", f'{same} && context.input.a > datetime("2020-01-01")'))
    assert proof.status == "not proved" and "another type" in proof.why


@pytest.mark.parametrize(
    ("key", "window", "most", "status"),
    [
        ("str", "within=timedelta(days=2000)", 1, "broken"),
        ("str", 'per="year"', 5, "broken"),
        ("list[str]", "", 1, "not proved"),
        ("str", "", 1, "proved"),
    ],
)
def test_long_windows_and_keys_with_many_spellings(policy, key, window, most, status):
    actions = PAY.format(key=key, window=window)
    folder = policy(forbid("once", "Pay", "context.made > 1"), actions=actions, tools={"t": schema()})
    wanted = f'[[sequence]]\nname = "p"\naction = "Pay"\nby = ["to"]\nat_most = {most}\ncalls = {most + 1}'
    assert proof_of(folder, "i.toml", wanted).status == status
