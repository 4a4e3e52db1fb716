"""Refuse rules that could never fire, or that compare unlike types."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import cedarpy

from stopgo.core.errors import did_you_mean
from stopgo.core.rules import Expr, Rule, condition, operator, path_of, walk
from stopgo.core.shapes import KIND_NAMES, Path, Shape, shape_at, spell
from stopgo.policy.cedar_text import COMPARISON, PATH, decimal_comparison, problem_in
from stopgo.policy.problems import Problem
from stopgo.policy.schema import cedar_schema

_INTERPRETED = {"__entity", "__extn", "__expr"}
_OPERAND = rf"(?:{PATH}|-?\d+|decimal\(\s*\"[^\"]*\"\s*\))"
_COMPARED = re.compile(rf"(?<![\w.]){_OPERAND}\s*{COMPARISON}\s*{_OPERAND}")
_STEP = re.compile(r'\.\s*(\w+)|\["((?:[^"\\]|\\.)*)"\]')
_WHERE_DECLARED = {
    "Action": "a tool or an @action class",
    "Principal": "declared under [principals] in stopgo.toml",
    "Role": "a role of any principal in stopgo.toml",
    "Server": "a server in stopgo.toml",
}

Names = Mapping[str, Collection[str] | None]
"""The ids that each entity type has. None where any id may exist."""


def entities_in(rule: Rule) -> Iterator[tuple[str, str]]:
    """The type and id of each entity that a rule names."""
    found: list[dict[str, Any]] = []
    for scope in (rule.tree[key] for key in ("principal", "action", "resource")):
        found += scope.get("entities", [])
        found += [part["entity"] for part in (scope, scope.get("in", {})) if "entity" in part]
    for node in walk(condition(rule.tree)):
        if isinstance(node.get("Value"), dict) and "__entity" in node["Value"]:
            found.append(node["Value"]["__entity"])
    return ((entity["type"], entity["id"]) for entity in found)


def actions_named(rules: Iterable[Rule]) -> set[str]:
    """The tools and actions that the rules name, in a scope or in a condition."""
    return {name for rule in rules for kind, name in entities_in(rule) if kind == "Action"}


def check_rules(rules: Sequence[Rule], contexts: Mapping[str, Shape], names: Names) -> Iterator[Problem]:
    sound = []
    for rule in rules:
        scope = [context for name, context in contexts.items() if rule.covers(name)]
        problems = list(_check_entities(rule, names)) or [*_check_paths(rule, scope), *_check_literals(rule, scope)]
        yield from problems
        if not problems:
            sound.append(rule)
    yield from _check_types(sound, contexts)


def _check_entities(rule: Rule, names: Names) -> Iterator[Problem]:
    if rule.actions == frozenset():
        yield problem_in(rule, "The rule names no action, so it can never fire. List at least one.")
    for kind, name in entities_in(rule):
        if kind not in names:
            yield problem_in(rule, f"There is no entity type `{kind}`.{did_you_mean(kind, names)}", kind)
        elif (known := names[kind]) is not None and name not in known:
            yield problem_in(rule, f"`{name}` is not {_WHERE_DECLARED[kind]}.{did_you_mean(name, known)}", name)
    principal = rule.tree["principal"]
    resource = rule.tree["resource"]
    if principal["op"] == "==" and principal["entity"]["type"] == "Role":
        role = json.dumps(principal["entity"]["id"])
        yield problem_in(rule, f"A principal is never equal to a role. Write `principal in Role::{role}`.")
    for variable, scope, kinds in (
        ("principal", principal, ("Principal", "Role")),
        ("resource", resource, ("Server",)),
    ):
        kind = scope.get("entity_type") or scope.get("entity", {}).get("type", kinds[0])
        if kind not in kinds or scope.get("entity_type", kinds[0]) != kinds[0]:
            yield problem_in(rule, f"The {variable} is always a `{kinds[0]}`, so this rule can never fire.")


def _check_paths(rule: Rule, scope: list[Shape]) -> Iterator[Problem]:
    """Cedar's validator lets any name pass behind `has`, so names are checked here."""
    for node in walk(condition(rule.tree)):
        if "has" in node and path_of(node["has"]["left"]) is None:
            yield problem_in(rule, "`has` works on `context` and its fields only.", "has")
    if isinstance(rule.stakes, tuple) and scope:
        found = [shape for context in scope if (shape := shape_at(context, rule.stakes))]
        if not found:
            yield _missing(rule, rule.stakes, scope)
        elif any(shape.kind not in ("long", "decimal", "any") for shape in found):
            yield problem_in(rule, f"`@stakes` needs a number, and `{spell(rule.stakes)}` is not one.")
    if rule.per:
        yield from _check_per(rule, rule.per, scope)
    for path in dict.fromkeys(use.path for use in rule.uses):
        if _INTERPRETED.intersection(path):
            yield problem_in(rule, f"Cedar reserves a name in `{spell(path)}`. Read it in a route.", path[-1])
        elif scope and not any(shape_at(context, path) for context in scope):
            yield _missing(rule, path, scope)


def _check_per(rule: Rule, path: Path, scope: list[Shape]) -> Iterator[Problem]:
    found = [shape_at(context, path) for context in scope]
    if scope and not any(found):
        yield _missing(rule, path, scope)
    elif not all(found):
        fix = "Name only actions that have it."
        yield problem_in(rule, f"`@per` needs `{spell(path)}` in every action of the rule. {fix}")
    elif any(shape and shape.kind not in ("string", "any") for shape in found):
        yield problem_in(rule, f"`@per` needs text, and `{spell(path)}` is not text.")


def _missing(rule: Rule, path: Path, scope: list[Shape]) -> Problem:
    """The problem for a path that does not exist, with the likeliest fix."""
    depth = next(n for n in range(len(path)) if not any(shape_at(context, path[: n + 1]) for context in scope))
    parents = [parent for context in scope if (parent := shape_at(context, path[:depth]))]
    name = path[depth]
    where = spell(("context", *path[:depth]))
    fix = did_you_mean(name, {field for parent in parents for field in parent.fields})
    if depth == 0 and any(shape_at(context, ("input", name)) for context in scope):
        fix = f" A tool's arguments are under `input`: write `{spell(('context', 'input', name))}`."
    elif path[0] == "input" and any(shape_at(context, path[1:]) for context in scope):
        fix = f" An action's facts are directly under `context`: write `{spell(('context', *path[1:]))}`."
    elif path[0] == "task" and "Did you mean" not in fix:
        fix = f' Declare it in stopgo.toml: [task] {name} = "string".'
    elif all(parent.kind == "set" for parent in parents):
        inner = path[1:depth] if path[0] == "input" else path[:depth]
        fix = f" It is a list. Its length is `{spell(('context', 'length', *inner))}`."
    return problem_in(rule, f"`{where}` has no `{name}`.{fix}", name)


def _check_literals(rule: Rule, scope: list[Shape]) -> Iterator[Problem]:
    for node in walk(condition(rule.tree)):
        for subject, literal in compared_strings(node):
            path = path_of(subject) or ()
            shapes = [shape.item or shape for context in scope if (shape := shape_at(context, path))]
            if shapes and all(shape.choices and literal not in shape.choices for shape in shapes):
                known = {str(choice) for shape in shapes for choice in shape.choices or ()}
                message = f'`{spell(path)}` is never "{literal}".{did_you_mean(literal, known)}'
                yield problem_in(rule, message, literal)


def compared_strings(node: Expr) -> Iterator[tuple[Expr, str]]:
    """Each string literal that this one node compares with a path in `context`, after that path's expression."""
    name, body = operator(node)
    if name in ("==", "!=", "contains", "containsAny", "containsAll"):
        for one, other in ((body["left"], body["right"]), (body["right"], body["left"])):
            if path_of(one):
                values = (item.get("Value") for item in other.get("Set", [other]))
                yield from ((one, value) for value in values if isinstance(value, str))


def _check_types(rules: Sequence[Rule], contexts: Mapping[str, Shape]) -> Iterator[Problem]:
    """Run Cedar's validator twice, since neither schema alone is enough.

    With all attributes required, it skips what follows a `has` that it knows to be false. With all optional, it
    objects to each read without `has`, which stopgo allows.
    """
    text = "\n".join(rule.as_permit for rule in rules)
    used = {name: context for name, context in contexts.items() if any(rule.covers(name) for rule in rules)}
    named = actions_named(rules)
    used |= {name: contexts[name] for name in named}
    if not used:
        return
    for required in (True, False):
        for error in cedarpy.validate_policies(text, cedar_schema(used, required=required)).errors:
            message = re.sub(r"for policy `\w+`, ", "", error.error)
            if not required and ("unable to guarantee safety" in message or "are not compatible" in message):
                continue
            if not error.policy_id:
                yield Problem(rules[0].file, 1, f"Cedar cannot validate the rules: {message}")
                continue
            rule = rules[int(error.policy_id.removeprefix("policy"))]
            yield from _explain(rule, message, [context for name, context in used.items() if rule.covers(name)])


def _explain(rule: Rule, message: str, scope: list[Shape]) -> Iterator[Problem]:
    if "decimal" in message and (fixes := list(_decimal_fixes(rule, scope))):
        yield from fixes
    elif found := re.search(r"failed to parse as a decimal value: `\"(.*)\"`", message):
        example = f"{found[1]}.0" if re.fullmatch(r"-?\d+", found[1]) else "500.00"
        yield problem_in(rule, f'A decimal has one to four places: write `decimal("{example}")`.', found[1])
    elif found := re.search(r"attribute `(.*?)` in context for (Action::\".*\") not found", message):
        name = found[1].split(".")[-1]
        fix = f"Narrow the rule's actions, or test for it first with `has {name}`."
        yield problem_in(rule, f"The rule also covers {found[2]}, which has no `{found[1]}`. {fix}", name)
    else:
        kinds: dict[str, None] = {}
        for use in rule.uses:
            for context in scope:
                if use.how == "value" and (shape := shape_at(context, use.path)):
                    kinds[f"`{spell(use.path)}` is {KIND_NAMES[shape.kind]}"] = None
        here = f" Here {', '.join(kinds)}." if kinds else ""
        yield problem_in(rule, f"{message[0].upper()}{message[1:]}.{here}", "when")


def _decimal_fixes(rule: Rule, scope: list[Shape]) -> Iterator[Problem]:
    def kinds(text: str) -> set[str]:
        path = tuple(dotted or quoted for dotted, quoted in _STEP.findall(text))
        return {shape.kind for context in scope if (shape := shape_at(context, path))}

    def problem(found: re.Match[str], message: str) -> Problem:
        return Problem(rule.file, rule.line_at(found.start()), message)

    for found in _COMPARED.finditer(rule.text):
        fix = decimal_comparison(found[0])
        if fix != found[0] and any("decimal" in kinds(path) for path in re.findall(PATH, found[0])):
            yield problem(found, f"This compares a decimal. Replace `{found[0]}` with `{fix}`.")
    for found in re.finditer(rf'({PATH})\.(less|greater)Than(OrEqual)?\(decimal\("(-?\d+)\.0+"\)\)', rule.text):
        if kinds(found[1]) == {"long"}:
            sign = ("<" if found[2] == "less" else ">") + ("=" if found[3] else "")
            yield problem(found, f"This compares an integer. Replace `{found[0]}` with `{found[1]} {sign} {found[4]}`.")
