"""A call that a rule was wrong to stop, as a file for the policy's tests. The test fails until the rule is mended."""

from datetime import datetime
from typing import Any

import tomlkit

from stopgo.core import jsonio
from stopgo.core.text import visible
from stopgo.core.values import Action, Read, strictest
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.runs import RunTerms
from stopgo.policy.source import Source

_HEADER = """\
# A reviewer found that a rule was wrong to stop this call. Put this file in the policy's tests/ folder.
# `stopgo test` then fails until the rule is mended. The values are real: remove any that must stay private.
"""


def example_of(call: CallRecord, rule: str, source: Source, terms: RunTerms | None) -> str:
    """If lookups gave all the evidence, the example repeats the call. Otherwise it states the action's facts."""
    body, decision, actions = call.record.body, call.decision, call.actions
    reasons = (*decision.reasons, *decision.observed)
    position = next(reason.position for reason in reasons if reason.rule == rule)
    reads = [read for action in actions for read in action.reads]
    test: dict[str, Any] = {"name": visible(f"{rule} does not stop {body['id']}"), "principal": body["principal"]}
    if body.get("claimed"):
        test["roles"] = body["claimed"]
    if body["now"]:
        test["now"] = datetime.fromisoformat(body["now"])
    if terms and terms.task:
        test["task"] = _json(terms.task)
    if actions[position].name not in source.declared.actions or all(map(_is_repeatable, reads)):
        test |= {"tool": body["tool"], "arguments": _json(decision.call.arguments)}
        if folder := (call.record.payload or {}).get("cwd"):
            test["cwd"] = folder
        lookups = {(read.source, _json(read.arguments)): read for read in reads if read.kind == "lookup"}
    else:
        test |= {"action": actions[position].name, "facts": _json(_known_facts(actions[position]))}
        reasons = tuple(reason for reason in reasons if reason.position == position)
        lookups = {}
    # Tests run without `observe = true`, so only a rule with its own `@observe` is observed there.
    watching = {each.id for each in source.as_enforced().rules if each.observed}
    others = [reason for reason in reasons if reason.rule != rule]
    verdict = strictest(reason.verdict for reason in others if reason.rule not in watching)
    test["expect"] = verdict.value
    test["rules"] = sorted({each.rule for each in others if each.rule not in watching and each.verdict is verdict})
    test["observed"] = sorted({each.rule for each in others if each.rule in watching})
    if lookups:
        test["lookup"] = list(map(_answer, lookups.values()))
    return _HEADER + tomlkit.dumps({"test": [test]})


def _is_repeatable(read: Read) -> bool:
    """A test starts with no history, so a total that counted nothing earlier is the same there."""
    return read.kind in ("lookup", "clock") or (read.kind == "tally" and not read.value["count"])


def _known_facts(action: Action) -> dict[str, Any]:
    return {name: value for name, value in action.facts.items() if name not in action.unknown}


def _answer(read: Read) -> dict[str, Any]:
    asked = {"tool": read.source, "arguments": _json(read.arguments)}
    if read.error is not None:
        return asked | {"error": read.error}
    return asked | {"result": read.value if isinstance(read.value, str) else _json(read.value)}


def _json(value: Any) -> str:
    """TOML has no null, and would round a decimal."""
    return jsonio.dumps(value).decode()
