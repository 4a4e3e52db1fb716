"""Rules that load, and yet can never apply as their author meant."""

from collections.abc import Iterator

import cedarpy

from stopgo.core.errors import did_you_mean
from stopgo.core.rules import Rule, condition, path_of, uses_in, walk
from stopgo.core.shapes import spell
from stopgo.core.text import brief
from stopgo.policy.cedar_text import problem_in
from stopgo.policy.compiled import Policy
from stopgo.policy.contradictions import Comparison, Domains, comparison_in, impossible_parts
from stopgo.policy.domains import domains_for, holds_tool_name, known_tools
from stopgo.policy.problems import Problem
from stopgo.policy.schema import cedar_schema
from stopgo.policy.tools import METHODS
from stopgo.policy.validation import actions_named, compared_strings

_ILL_TYPED = 'when { 1 + "one" == 2 };'


def dead_rules(policy: Policy) -> Iterator[Problem]:
    """A rule is reported by the first check that finds fault with it, since that names the cause most exactly."""
    remaining = []
    company = policy.source.declared.company
    # A `state` is also tested on each change of a row. That rule has the same condition.
    starts = [each for own in company.starts.values() for each in own] if company else []
    conditions = [each.condition for each in starts if each.start.action or not each.is_on_a_call]
    for rule in (*policy.source.rules, *conditions):
        domains = domains_for(policy, rule)
        problems = _tags(rule) or list(_unmatched_texts(policy, rule, domains)) or _contradictions(rule, domains)
        yield from problems
        if not problems:
            remaining.append(rule)
    for rule in _false_by_type(policy, remaining):
        fix = "Check its scope and the types that it compares."
        yield problem_in(rule, f"`{rule.id}` is false for every call, so it can never apply. {fix}")


def _tags(rule: Rule) -> list[Problem]:
    if not any("hasTag" in node or "getTag" in node for node in walk(condition(rule.tree))):
        return []
    fix = 'Give the principal a role in stopgo.toml, and write `principal in Role::"NAME"`.'
    return [problem_in(rule, f"Nothing has tags, so `hasTag` in `{rule.id}` is always false. {fix}", "hasTag")]


def _unmatched_texts(policy: Policy, rule: Rule, domains: Domains) -> Iterator[Problem]:
    """Each name or pattern that matches no possible value. It is a mistake even if the rest of the rule can fire."""
    for test in _text_tests(rule):
        path = path_of(test.subject)
        if not path:
            continue
        text = "*".join(test.literals)
        wanted = f"like {brief(text)}" if test.sign == "like" else brief(text)
        is_tool = holds_tool_name(policy, rule, path)
        if is_tool and not any(map(test.holds, known_tools(policy))):
            message = f"No known tool's name is {wanted}, so `{rule.id}` may never match it."
            yield problem_in(rule, f"{message}{_tool_fix(policy, text)}", text)
        elif path in domains.values and not any(map(test.holds, domains.values[path])):
            fix = did_you_mean(text, domains.values[path])
            if path == ("labels",) and not fix:
                fix = " Set `confidential` for a tool under [tools] in stopgo.toml."
            yield problem_in(rule, f"`{spell(path)}` never holds a value that is {wanted}.{fix}", text)


def _text_tests(rule: Rule) -> Iterator[Comparison]:
    """One test for each `like`, and for each string that is compared with a fact or looked for in it."""
    for node in walk(condition(rule.tree)):
        if "like" in node:
            yield comparison_in(node)
        for subject, literal in compared_strings(node):
            yield Comparison(subject, "in", (literal,))


def _tool_fix(policy: Policy, text: str) -> str:
    if text.startswith("mcp__"):
        return " A hook's `mcp__SERVER__TOOL` reaches the rules without the `mcp__`. Leave that out."
    if not policy.typed:
        return " There is no list of tools to check it against. Run `stopgo accept` to pin them."
    suggestion = did_you_mean(text, policy.tools.keys() - METHODS.keys())
    return f"{suggestion} If the tool does exist, add it to the list with `stopgo accept`."


def _contradictions(rule: Rule, domains: Domains) -> list[Problem]:
    whole = condition(rule.tree)
    parts = impossible_parts(whole, domains)
    if not parts:
        return []
    paths = list(dict.fromkeys(use.path for use in uses_in(parts[0]) if use.path))
    names = " and ".join(f"`{spell(path)}`" for path in paths)
    what = f"`{rule.id}`" if parts[-1] is whole else f"A part of `{rule.id}`"
    cause = f"no value of {names} meets it" if names else "it contradicts itself"
    fix = "Check the direction of each comparison, and whether an `&&` should be `||`."
    return [problem_in(rule, f"{what} is never true: {cause}. {fix}", paths[0][-1] if paths else None)]


def _false_by_type(policy: Policy, rules: list[Rule]) -> list[Rule]:
    """The rules whose types alone make them false.

    Cedar's validator skips what follows such a condition, and cedarpy drops the warning that says so.
    So each rule is given a last condition that is ill-typed. A rule that still validates never gets that far.
    """
    rules = [rule for rule in rules if any(rule.covers(name) for name in policy.contexts)]
    named = actions_named(rules)
    used = {
        name: context
        for name, context in policy.contexts.items()
        if name in named or any(rule.covers(name) for rule in rules)
    }
    text = "\n".join(rule.as_permit.rstrip().removesuffix(";") + f"\n{_ILL_TYPED}" for rule in rules)
    errors = cedarpy.validate_policies(text, cedar_schema(used, required=False)).errors if rules else []
    if any(not error.policy_id for error in errors):
        return []
    reached = {error.policy_id for error in errors if "expected Long but saw String" in error.error}
    return [rule for number, rule in enumerate(rules) if f"policy{number}" not in reached]
