"""Merges the rules of the layers, and refuses what would lift a base's rule."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stopgo.core.errors import did_you_mean
from stopgo.core.rules import Rule
from stopgo.policy.declarations import Declarations
from stopgo.policy.folder import Folder
from stopgo.policy.layers.marks import INVARIANTS, PERMITS, covers, marks_rule, spell, split
from stopgo.policy.layers.settings import LayerSettings, MergedToml, leaves, read_layers, value_at
from stopgo.policy.problems import Problem, raise_any
from stopgo.policy.python import problem_at
from stopgo.policy.toml import Keys, TomlFile

_WORDING = ("cite", "advice", "derived")
"""The annotations that change no verdict."""
_BUILT_IN_ACTIONS = ("Exec", "ReadFile", "WriteFile", "Fetch", "Flow", "ToolInput", "ToolResult", "Finish")
RulesOf = Mapping[str, Sequence[Rule]]
"""Each layer's own rules, by its prefix."""


def merge_rules(folder: Folder, rules: RulesOf) -> list[Rule]:
    layers = read_layers(folder)
    problems = [problem for layer in layers for problem in _unknown_drops(layer, layers, rules)]
    for base in layers[:-1]:
        others = [layer for layer in layers if layer is not base and not base.extends(layer)]
        alone = _in_force([layer for layer in layers if layer is base or base.extends(layer)], rules)
        for layer in others:
            problems += _check_replaced(base, layer, rules)
            problems += _check_declared(base, layer, rules)
            problems += _check_permits(base, layer, alone, rules)
    raise_any(problems)
    return list(_in_force(layers, rules).values())


def layers_stating(
    merged: Sequence[Rule], rules: RulesOf, toml: TomlFile, declarations: Mapping[str, Keys]
) -> dict[str, set[str]]:
    """For each rule, the prefixes of the layers that state it. A layer may repeat a base's, or give it a `cite`."""
    assert isinstance(toml, MergedToml)
    by_id = {prefix: {rule.id: rule for rule in own} for prefix, own in rules.items()}
    return {
        rule.id: toml.layers_with(declarations[rule.id])
        if rule.is_declared
        else {prefix for prefix, own in by_id.items() if _is_same(rule, own.get(rule.id))}
        for rule in merged
    }


def _in_force(layers: Sequence[LayerSettings], rules: RulesOf) -> dict[str, Rule]:
    merged: dict[str, Rule] = {}
    for each in layers:
        merged = {name: rule for name, rule in merged.items() if name not in each.drop}
        merged |= {rule.id: rule for rule in rules[each.layer.prefix]}
    return merged


def _logic(rule: Rule) -> dict[str, Any]:
    notes = {name: value for name, value in rule.tree.get("annotations", {}).items() if name not in _WORDING}
    return {**rule.tree, "annotations": notes}


def _is_same(rule: Rule, other: Rule | None) -> bool:
    return other is not None and repr(_logic(rule)) == repr(_logic(other))  # To Python, 1 equals true.


def _unknown_drops(layer: LayerSettings, layers: Sequence[LayerSettings], rules: RulesOf) -> Iterator[Problem]:
    bases = [each for each in layers if layer.extends(each)]
    ids = {rule.id for base in bases for rule in rules[base.layer.prefix]}
    for name in layer.drop:
        key = split(name)
        is_setting = bool(key) and any(value_at(base.table, key) is not None for base in bases)
        if name not in ids and not is_setting and key[:1] != (INVARIANTS,):
            tables = {spell(key[:2]) for base in bases for key, _ in leaves(base.table)}
            message = f"No base has a rule or a setting `{name}` to drop.{did_you_mean(name, ids | tables)}"
            yield layer.toml.problem(("drop",), message)


def _check_replaced(base: LayerSettings, layer: LayerSettings, rules: RulesOf) -> Iterator[Problem]:
    theirs = {rule.id: rule for rule in rules[base.layer.prefix]}
    for name in layer.drop:
        if name in theirs and not marks_rule(base.overridable, name):
            yield layer.toml.problem(("drop",), base.refusal(f"This drops the rule `{name}`.", name))
    for rule in rules[layer.layer.prefix]:
        old = theirs.get(rule.id)
        if old is None or _is_same(rule, old):
            continue
        what = f"The rule at {old.file}:{old.line} also has the id `{rule.id}`."
        if not layer.extends(base):
            yield Problem(rule.file, rule.line, f"{what} Neither base extends the other. Give each its own @id.")
        elif not marks_rule(base.overridable, rule.id):
            yield Problem(rule.file, rule.line, base.refusal(f"{what} This one would replace it.", rule.id))


def _check_permits(
    base: LayerSettings, layer: LayerSettings, alone: Mapping[str, Rule], rules: RulesOf
) -> Iterator[Problem]:
    """A base that lists what it permits denies everything else, so one more permit lifts a denial."""
    permits = [rule for rule in alone.values() if not rule.forbids]
    if not permits or any(map(_permits_all, permits)) or marks_rule(base.overridable, PERMITS):
        return
    own = rules[base.layer.prefix]
    if all(rule.forbids for rule in own) and not base.drop:
        return  # The base only inherits the list. The layer that wrote it decides.
    for rule in rules[layer.layer.prefix]:
        old = alone.get(rule.id)
        replaces_permit = old is not None and not old.forbids  # That needs the mark of the old one.
        if not rule.forbids and not replaces_permit:
            what = f"`{rule.id}` is a new permit, under a base that lists what it permits."
            yield Problem(rule.file, rule.line, base.refusal(what, PERMITS))


def _check_declared(base: LayerSettings, layer: LayerSettings, rules: RulesOf) -> Iterator[Problem]:
    for name in _BUILT_IN_ACTIONS:
        for key in (("actions", name), ("forms", name)):
            if value_at(layer.table, key) is not None and (message := _shadowing(base, name, rules)):
                yield layer.toml.problem(key, message)


def _shadowing(base: LayerSettings, name: str, rules: RulesOf) -> str | None:
    """An action with the name of a built-in one turns off the built-in routes, on which a base's rules may rely."""
    relies = any(name in (rule.actions or ()) for rule in rules[base.layer.prefix])
    if not relies or covers(base.overridable, ("actions", name)):
        return None
    what = f"`{name}` takes the place of a built-in action that the base's rules judge."
    return base.refusal(what, f"actions.{name}")


def _permits_all(rule: Rule) -> bool:
    scopes = (rule.tree[part]["op"] for part in ("principal", "action", "resource"))
    return not rule.tree["conditions"] and all(scope == "All" for scope in scopes)


def check_actions(folder: Folder, rules: RulesOf, declared: Declarations) -> Iterator[Problem]:
    """Refuse a layer's class that has the name of a built-in action."""
    for name in _BUILT_IN_ACTIONS:
        cls = declared.actions[name].cls if name in declared.actions else None
        if cls is None or cls.__module__.startswith("stopgo."):
            continue
        owner = folder.layer_of(problem_at(cls, folder, "").file)
        for base in read_layers(folder)[:-1]:
            is_its_own = owner.prefix in (base.layer.prefix, *base.layer.bases)
            if not is_its_own and (message := _shadowing(base, name, rules)):
                yield problem_at(cls, folder, message)
