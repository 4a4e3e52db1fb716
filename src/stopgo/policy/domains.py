"""The values that a rule's facts can have: an enum's members, the names of the tools, a count's lower bound."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

from stopgo.core.rules import Rule
from stopgo.core.shapes import Path, Shape, shape_at
from stopgo.facts.origin.flow import Flow
from stopgo.parsers.detectors import KINDS
from stopgo.policy.compiled import Policy
from stopgo.policy.contradictions import Domains
from stopgo.policy.host_tools import HOST_TOOLS, OPENS_NO_FILE


def domains_for(policy: Policy, rule: Rule) -> Domains:
    """What holds in every action that the rule covers. A path is left out if any of them leaves it open."""
    values: dict[Path, Collection[Any]] = {}
    never_negative = set()
    for path in {use.path for use in rule.uses if use.path}:
        actions = _actions_with(policy, rule, path)
        if not actions:
            continue
        found = [_values_of(policy, action, path) for action in actions]
        if None not in found:
            values[path] = {value for each in found for value in each or ()}
        if all(_is_count(policy, action, path) for action in actions):
            never_negative.add(path)
    return Domains(values, never_negative)


def holds_tool_name(policy: Policy, rule: Rule, path: Path) -> bool:
    actions = _actions_with(policy, rule, path)
    return bool(actions) and all(_is_tool_name(policy, action, path) for action in actions)


def known_tools(policy: Policy) -> set[str]:
    """The listed tools, the MCP methods, and the tools that a coding host brings to its hook."""
    return {*policy.tools, *HOST_TOOLS, *OPENS_NO_FILE}


def _actions_with(policy: Policy, rule: Rule, path: Path) -> list[str]:
    covered = [name for name in policy.contexts if rule.covers(name)]
    if rule.actions is None:  # A rule on every action does not apply to `ToolInput` and `ToolResult`.
        covered = [name for name in covered if name not in policy.content]
    return [name for name in covered if shape_at(policy.contexts[name], path)]


def _values_of(policy: Policy, action: str, path: Path) -> Collection[Any] | None:
    """None if any value of the type is possible."""
    if _is_tool_name(policy, action, path):
        if not policy.typed:
            return None
        if action != "Flow":
            return known_tools(policy)
        settings = {name: policy.settings_for(name) for name in known_tools(policy)}
        # If no tool has a sensitive argument, `check` already says that no rule on `Flow` can fire.
        return {name for name, each in settings.items() if each.destination or each.target} or None
    if _is_builtin_flow(policy, action):
        members = {
            ("has_read",): {"trusted", "untrusted", "confidential"},
            ("carries",): {"untrusted", "confidential"},
            ("detected",): {*KINDS, *policy.config.patterns},
        }
        if path in members:
            return members[path]
    if action in policy.content and path == ("labels",):
        return {"confidential"} if any(each.confidential for each in policy.config.tools.values()) else set()
    shape = shape_at(policy.contexts[action], path)
    return _choices(shape) if shape else None


def _choices(shape: Shape) -> set[Any] | None:
    if shape.kind not in ("string", "long"):
        return None
    if shape.options:
        found = [_choices(option) for option in shape.options]
        return None if None in found else {choice for each in found for choice in each or ()}
    if shape.choices is None:
        return None
    kind = str if shape.kind == "string" else (int, Decimal)
    return {choice for choice in shape.choices if isinstance(choice, kind)}


def _is_tool_name(policy: Policy, action: str, path: Path) -> bool:
    return path == ("tool",) and (action in policy.content or _is_builtin_flow(policy, action))


def _is_builtin_flow(policy: Policy, action: str) -> bool:
    """A route of the policy's own could fill a `Flow` with anything."""
    if action not in policy.actions or policy.actions[action].cls is not Flow:
        return False
    return all(route.is_builtin for route in policy.source.declared.routes if action in route.gives)


def _is_count(policy: Policy, action: str, path: Path) -> bool:
    if path[0] == "length" or (action in policy.content and path == ("size",)):
        return True
    running = policy.actions[action].running.get(path[0]) if action in policy.actions else None
    return running is not None and running.field is None and running.after is None
