"""Checks the rules on `ToolInput` and `ToolResult`, the `[patterns]` and the classifiers."""

import inspect
import re
from collections.abc import Iterator

from stopgo.core.errors import did_you_mean
from stopgo.core.rules import Expr, Rule, children, condition, operator, path_of, uses_in
from stopgo.facts.content import CONTENT_ACTIONS, TOOL_INPUT, TOOL_RESULT
from stopgo.parsers.detectors import KINDS, compiled
from stopgo.policy.catalog import Catalog
from stopgo.policy.cedar_text import problem_in
from stopgo.policy.content import redacted_by
from stopgo.policy.problems import Problem
from stopgo.policy.python import problem_at
from stopgo.policy.tools import names_matching
from stopgo.policy.validation import actions_named


def check_content(catalog: Catalog) -> Iterator[Problem]:
    source = catalog.source
    for name, pattern in catalog.config.patterns.items():
        if text := _pattern_error(name, pattern):
            yield source.toml.problem(("patterns", name), text)
    for rule in source.rules:
        yield from (problem_in(rule, text) for text in _check_rule(catalog, rule))
    for each in source.declared.classifiers:
        texts = [
            f"There is no tool `{tool}`.{did_you_mean(tool, catalog.tools)}"
            for tool in each.tools
            if catalog.typed and not names_matching(tool, catalog.contexts)
        ]
        if not any("flags" in catalog.facts_read(name) for name in each.actions):
            texts.append(f"No rule on `{'` or `'.join(each.actions)}` reads `context.flags`, so this is never asked.")
        yield from (problem_at(inspect.unwrap(each.function), source.folder, text) for text in texts)


def _pattern_error(name: str, pattern: str) -> str | None:
    if name in KINDS or not re.fullmatch(r"[\w-]+", name):
        return f"A pattern's name is one word, and none of {', '.join(KINDS)}. Rename `{name}`."
    try:
        is_empty = compiled(pattern).fullmatch("")
    except ValueError as error:
        return f"`{name}` is not an RE2 expression: {error}. RE2 has no lookarounds or backreferences."
    return f"`{name}` matches the empty text. Make it match at least one character." if is_empty else None


def _check_rule(catalog: Catalog, rule: Rule) -> Iterator[str]:
    kinds = redacted_by(rule)
    known = {*KINDS, *catalog.config.patterns}
    scope = catalog.content & (rule.actions or set())
    for name in sorted((actions_named([rule]) & catalog.content) - scope):
        yield f'A rule applies to `{name}` only if its scope says so: `action == Action::"{name}"`.'
    if kinds is not None and (rule.actions != frozenset([TOOL_RESULT]) or not scope):
        yield '`@redact` is for a forbid whose scope is `action == Action::"ToolResult"`.'
    elif kinds is not None and not kinds:
        yield 'Say what to blank: `@redact("card secret")`.'
    for kind in sorted((kinds or set()) - known):
        yield f"`{kind}` is not a detector or a name under [patterns].{did_you_mean(kind, known)}"
    if scope and not rule.forbids:
        yield f"`{min(scope)}` needs no permit, so this would do nothing. Write what must not pass as a forbid."
    elif TOOL_RESULT in scope and rule.defers:
        yield "The call has already run, so a rule on its result cannot defer. Remove `@defer`."
    elif scope and _reads_flags(condition(rule.tree)):
        for name in (name for name in CONTENT_ACTIONS if name in scope):
            if not any(name in each.actions for each in catalog.source.declared.classifiers):
                yield f"No @classifier is on {'calls' if name == TOOL_INPUT else 'results'}, so nothing raises a flag."
        if not _only_tightens(condition(rule.tree), positive=True):
            yield (
                "A flag may only make a rule fire. Test it with `context.flags.contains(...)` or "
                "`!context.flags.isEmpty()`, joined by `&&` and `||`, and not negated or under `unless`."
            )


def _reads_flags(expr: Expr) -> bool:
    return any(use.path[:1] in ((), ("flags",)) or use.path == ("length", "flags") for use in uses_in(expr))


def _only_tightens(expr: Expr, *, positive: bool) -> bool:
    """Whether one more flag can never turn the expression from true to false (or, if not `positive`, back)."""
    name, body = operator(expr)
    if not _reads_flags(expr):
        return True
    if name in ("&&", "||", "!"):
        return all(_only_tightens(child, positive=positive != (name == "!")) for child in children(expr))
    if name in ("contains", "containsAny", "containsAll"):
        return positive and path_of(body["left"]) == ("flags",) and not _reads_flags(body["right"])
    return name == "isEmpty" and not positive and path_of(body["arg"]) == ("flags",)
