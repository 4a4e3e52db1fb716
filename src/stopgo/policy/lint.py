"""The warnings of `stopgo check`: likely mistakes in a policy that does load."""

import os
import re
from collections.abc import Iterator

from stopgo.core.patterns import Pattern, pattern_for
from stopgo.core.rules import Expr, Rule, condition, operator, path_of, uses_in, walk
from stopgo.core.shapes import Path, Shape, spell
from stopgo.facts.duties import FINISH
from stopgo.facts.origin.flow import Flow
from stopgo.facts.routes import COMMIT
from stopgo.policy.cedar_text import problem_in
from stopgo.policy.compiled import Policy
from stopgo.policy.dead_rules import dead_rules
from stopgo.policy.folder import LOCK
from stopgo.policy.problems import Problem
from stopgo.policy.python import problem_at
from stopgo.policy.source import Source
from stopgo.policy.tools import name_warning
from stopgo.policy.unmapped import guessed_arguments, is_guess, paths_and_commands
from stopgo.policy.validation import entities_in


def warnings(policy: Policy) -> list[Problem]:
    source = policy.source
    found = [problem for rule in source.rules for problem in _of_rule(policy, rule)]
    if policy.needs_types:
        message = "There is no list of tools, so names and types are unchecked. Run `stopgo accept` to pin them."
        found.append(Problem(LOCK, 1, message))
    if source.rules and all(rule.forbids for rule in source.rules):
        fix = "Add `permit (principal, action, resource);` to allow what no rule forbids."
        found.append(problem_in(source.rules[0], f"No rule permits anything. {fix}"))
    given = {name for route in source.declared.routes for name in route.gives}
    for name in policy.actions.keys() - given - {FINISH, *policy.content}:
        if policy.actions[name].cls is Flow or policy.actions[name].is_declared:
            continue
        message = f"No route gives `{name}`, so its rules never fire."
        found.append(problem_at(policy.actions[name].cls, source.folder, message))
    found += [*dead_rules(policy), *_of_patterns(policy), *_of_names(policy), *_of_unmapped(policy)]
    found += [*_of_lookups(policy), *_of_ceilings(policy), *_of_quorums(policy), *_of_flows(policy)]
    found += _of_sql(policy)
    return sorted(set(found))


def missing_grants(source: Source, workspace: str | None) -> Iterator[Problem]:
    """The sandbox skips a path that is not there. A relative one starts at the workspace, so it needs that."""
    for name in source.config.sandbox.read:
        path = os.path.join(workspace or "", os.path.expanduser(name))
        if (workspace or os.path.isabs(path)) and not os.path.exists(path):
            start = "" if os.path.isabs(os.path.expanduser(name)) else " A relative path starts at the workspace."
            text = f"`{name}` does not exist, so the sandbox will not have it.{start} Correct it, or remove it."
            yield source.toml.problem(("sandbox", "read"), text)


def _of_sql(policy: Policy) -> Iterator[Problem]:
    for name, settings in policy.config.tools.items():
        if settings.sql and not any(("Action", "Sql") in entities_in(rule) for rule in policy.source.rules):
            text = f"No rule is on `Sql`, so the `sql` of `{name}` stops nothing. docs/sql.md has rules to start from."
            yield policy.source.toml.problem(("tools", name, "sql"), text)


def _of_flows(policy: Policy) -> Iterator[Problem]:
    """Rules on `Flow` and sensitive arguments each do nothing without the other."""
    if "Flow" in policy.tools or ("Flow" in policy.actions and policy.actions["Flow"].cls is not Flow):
        return
    rules = [rule for rule in policy.source.rules if ("Action", "Flow") in entities_in(rule)]
    marked = [(name, each) for name, each in policy.config.tools.items() if each.destination or each.target]
    if not rules:
        for name, each in marked:
            setting = "destination" if each.destination else "target"
            text = f"No rule is on `Flow`, so the `{setting}` of `{name}` stops nothing."
            yield policy.source.toml.problem(("tools", name, setting), f"{text} Copy the provenance pack's rules.")
    elif not marked and not any("Flow" in route.gives for route in policy.source.declared.routes):
        fix = 'Name the sensitive arguments in stopgo.toml, such as `destination = ["to"]` under [tools.send_email].'
        yield problem_in(rules[0], f"No tool has a `destination` or a `target`, so rules on `Flow` never fire. {fix}")


def _of_unmapped(policy: Policy) -> Iterator[Problem]:
    for tool in policy.tools:
        if policy.is_hidden(tool) or not any(is_guess(route) for route, _ in policy.routes_for(tool)):
            continue
        if arguments := guessed_arguments(policy, tool):
            listed = ", ".join(f"`{name}`" for name in arguments)
            message = (
                f"`{tool}` takes a path or a command ({listed}) and is not mapped, so stopgo guesses what it does. "
                f'Name its shell line with `shell` under [tools."{tool}"], or give it a route (see docs/coding.md).'
            )
            yield policy.source.toml.problem(("tools", tool), message)


def _of_patterns(policy: Policy) -> Iterator[Problem]:
    def message(pattern: Pattern) -> str:
        return (
            f"The pattern `{pattern.pattern}` needs backtracking, so an unlucky text can stall the guard. "
            "Write it without look-around, back-references or counts over 1,000."
        )

    source = policy.source
    for route in source.declared.routes:
        for pattern in (pattern for trigger in route.triggers for pattern in trigger.matching.values()):
            if not pattern.is_linear:
                yield problem_at(route.function, source.folder, message(pattern))
    tests = {("lookups", name, "not_found"): lookup.not_found for name, lookup in policy.config.lookups.items()}
    for name, settings in policy.config.tools.items():
        tests |= {("tools", name, key): getattr(settings, key) for key in ("success", "failure", "unknown")}
    for keys, test in tests.items():
        if test and test.text and not pattern_for(test.text).is_linear:
            yield source.toml.problem(keys, message(pattern_for(test.text)))


def _of_names(policy: Policy) -> Iterator[Problem]:
    for name, tool in policy.tools.items():
        if tool.server in policy.config.servers and (message := name_warning(name)):
            yield policy.source.toml.problem(("servers", tool.server), message)


def _of_quorums(policy: Policy) -> Iterator[Problem]:
    for name, group in policy.config.reviewers.items():
        for principal, settings in policy.config.principals.items():
            barred = {principal.casefold(), (settings.on_behalf_of or principal).casefold()}
            may = {member.casefold() for member in group.members} - barred
            if group.members and not group.provider_groups and len(may) < group.quorum:
                message = f"`{name}` can never approve a call of `{principal}`: too few members may. Add one."
                yield policy.source.toml.problem(("reviewers", name), message)


def _of_lookups(policy: Policy) -> Iterator[Problem]:
    for name, lookup in policy.config.lookups.items():
        is_declared = lookup.side_effect is not None or policy.settings_for(name).read_only
        if name in policy.tools and not policy.tools[name].read_only and not is_declared:
            message = f"Nothing says that `{name}` only reads, and a lookup runs even for a call that is then denied."
            yield policy.source.toml.problem(("lookups", name), f"{message} Set side_effect to false or true.")


def _of_ceilings(policy: Policy) -> Iterator[Problem]:
    for tool in policy.tools:
        if policy.settings_for(tool).unknown is not None:
            continue
        for route, _ in policy.routes_for(tool):
            message = (
                f"An error result from `{tool}` frees its share of a ceiling, even if the tool had acted by then. "
                f"Say which errors leave that in doubt: `unknown` under [tools.{tool}]."
            )
            for name in route.gives:
                kind = policy.actions[name]
                ceilings = [field for field, fact in kind.running.items() if not fact.after]
                if ceilings and not kind.is_declared:
                    yield problem_at(route.function, policy.source.folder, message)
                elif kind.is_declared:
                    table = "forms" if name in policy.config.forms else "actions"
                    # `times` serves a form's `once`, which also searches the server for what an error left in doubt.
                    for field in (field for field in ceilings if field != "times"):
                        yield policy.source.toml.problem((table, name, "fields", field), message)


def unguarded(policy: Policy) -> list[str]:
    """The writing tools that no enforced forbid and no route touches. One that no permit covers needs neither."""
    permits = [rule for rule in policy.source.rules if not rule.forbids]
    forbids = [rule for rule in policy.source.rules if rule.forbids and not rule.observed]
    return [
        name
        for name in sorted(policy.tools)
        if policy.writes(name)
        and any(rule.covers(name) for rule in permits)
        and not policy.is_hidden(name)
        and not _is_routed(policy, name)
        and not (policy.is_staged(name) and policy.routes_for(COMMIT))
        and not any(_touches(policy, rule, name) for rule in forbids)
    ]


def _is_routed(policy: Policy, tool: str) -> bool:
    """Whether a route reads the tool's calls. The fallback counts only if the schema has a path or a command."""
    return any(not is_guess(route) or paths_and_commands(policy, tool) for route, _ in policy.routes_for(tool))


def _touches(policy: Policy, rule: Rule, tool: str) -> bool:
    if rule.actions is not None:
        return tool in rule.actions
    named = {name for kind, name in entities_in(rule) if kind == "Action"}
    server = rule.tree["resource"].get("entity", {}).get("id", policy.server_of(tool))
    arguments = {use.path[1] for use in rule.uses if use.path[:1] == ("input",) and len(use.path) > 1}
    return (
        (not named or tool in named)
        and server == policy.server_of(tool)
        and (not arguments or not arguments.isdisjoint(policy.input_of(tool).fields))
    )


def _of_rule(policy: Policy, rule: Rule) -> Iterator[Problem]:
    inputs = [policy.input_of(name) for name in policy.tools if rule.covers(name)]
    body = condition(rule.tree)
    for path in dict.fromkeys(_guarded_by_has(body, True)) if rule.forbids else ():
        if path[0] == "task" or (path[0] == "input" and any(_can_omit(shape, path[1:]) for shape in inputs)):
            yield problem_in(
                rule,
                f"A call slips past `{rule.id}` when `{spell(path)}` is left out. "
                "Without `has`, the rule fires in that case.",
                "has",
            )
    for node in walk(body):
        if "like" in node and re.match(r"\*.*@", _pattern(node)):
            message = (
                f'`like "{_pattern(node)}"` also matches a list that holds other addresses. '
                "Give the rule a set, from a route that calls addresses() or domains()."
            )
            yield problem_in(rule, message, "like")
    for use in rule.uses if policy.typed else ():
        if use.how == "has" and use.path[0] == "input" and any(_is_free(shape, use.path[1:]) for shape in inputs):
            message = f"The schema does not list `{spell(use.path)}`, so its spelling is unchecked."
            yield problem_in(rule, message, use.path[-1])


def _guarded_by_has(expr: Expr, wanted: bool) -> Iterator[Path]:
    """The paths that the expression reads, and also tests with a `has` that must pass for it to be `wanted`."""
    read = {use.path for use in uses_in(expr) if use.how != "has"}
    stack = [(expr, wanted)]
    while stack:
        node, sign = stack.pop()
        name, body = operator(node)
        if name == "!":
            stack.append((body["arg"], not sign))
        elif name == "&&" or name == "||":
            # `!(has x) || ...` covers the absent case on purpose.
            guard = body["left"].get("!", {}).get("arg", {}) if name == "||" else {}
            parts = [body["right"]] if "has" in guard and sign else body.values()
            stack += [(part, sign) for part in parts]
        elif name == "has" and sign and path_of(body["left"]) is not None:
            path = next(uses_in(node)).path
            if any(other[: len(path)] == path for other in read):
                yield path


def _can_omit(shape: Shape, path: Path) -> bool:
    for name in path:
        if name not in shape.fields:
            return shape.free
        field = shape.fields[name]
        if field.nullable or (name not in shape.required and field.default is None):
            return True
        shape = field
    return False


def _is_free(shape: Shape, path: Path) -> bool:
    for name in path:
        if name not in shape.fields:
            return shape.free
        shape = shape.fields[name]
    return False


def _pattern(node: Expr) -> str:
    return "".join("*" if part == "Wildcard" else part["Literal"] for part in node["like"]["pattern"])
