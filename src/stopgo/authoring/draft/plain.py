"""Drafts a rule without a model: one simple pattern, with examples that it stops and that it lets pass."""

from collections.abc import Callable
from typing import Any

import tomlkit

from stopgo.authoring.draft.clause_parser import stems
from stopgo.authoring.draft.draft import RULES, TESTS, Cannot, Draft, name_for
from stopgo.authoring.draft.patterns import Pattern, pattern_of, quoted, sample
from stopgo.core.values import Decision, Verdict
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import METHODS


def agent_tools(policy: Policy) -> list[str]:
    return [name for name in sorted(policy.tools) if name not in METHODS and not policy.is_hidden(name)]


def draft_plainly(
    clause: Clause, cite: str, policy: Policy, judge: Callable[[str, dict[str, Any]], Decision], principal: str
) -> Draft:
    """`judge` gives the verdict of the policy as it stands, whose other rules may stop an example too."""
    pattern = pattern_of(clause, {tool: policy.input_of(tool) for tool in agent_tools(policy)})
    name = name_for(clause)
    examples = []
    for stops, sides in ((True, pattern.stopped), (False, pattern.passed)):
        for side in sides:
            arguments = sample(policy.input_of(pattern.tool)) | side
            arguments = {key: value for key, value in arguments.items() if value is not None}
            said = ", ".join(f"no {key}" if value is None else f"{key} = {value!r}" for key, value in side.items())
            table = tomlkit.inline_table()
            table.update(arguments)
            expected = _expected(pattern, name if stops else None, judge(pattern.tool, arguments))
            examples.append({"name": said or "any call", "tool": pattern.tool, "arguments": table, **expected})
    shared = {"principal": principal} if policy.config.principals else {}
    return Draft(name, {RULES: _rule(pattern, name, cite, policy), TESTS: tomlkit.dumps({**shared, "test": examples})})


def _expected(pattern: Pattern, rule: str | None, before: Decision) -> dict[str, Any]:
    if rule is None:
        return {"expect": str(before.verdict), **({"rules": before.rules} if before.rules else {})}
    verdict = Verdict.DENY if pattern.approver is None else Verdict.DEFER
    if before.verdict is Verdict.DENY and verdict is Verdict.DEFER:
        raise Cannot(f"Its example is already denied by {', '.join(before.rules)}, so no approval could be shown.")
    return {"expect": str(verdict), "rules": sorted([rule, *(before.rules if before.verdict is verdict else ())])}


def _rule(pattern: Pattern, name: str, cite: str, policy: Policy) -> str:
    notes = list(pattern.notes)
    defer = []
    if pattern.approver is not None:
        named = _groups_named(pattern.approver, policy)
        defer = [f"@defer({quoted(named[0])})" if len(named) == 1 else "@defer"]
        if stems(pattern.approver) and len(named) != 1:
            notes.append("No group of [reviewers] has the approver's name, so the default group reviews.")
    lines = [
        *(f"// {note}" for note in notes),
        f"@id({quoted(name)})",
        f"@cite({quoted(cite)})",
        *defer,
        f"@advice({quoted(pattern.advice)})",
        f"forbid (principal, action == Action::{quoted(pattern.tool)}, resource)",
        pattern.condition,
    ]
    return "\n".join(filter(None, lines)) + ";\n"


def _groups_named(approver: str, policy: Policy) -> list[str]:
    """The reviewer groups that have the approver's name. If the policy lists none, that name is the group's."""
    words = set(stems(approver))
    if policy.config.reviewers:
        return [group for group in policy.config.reviewers if set(stems(group)) == words - {"team", "department"}]
    return ["-".join(approver.lower().split())] if words else []
