"""Adds `ToolInput` and `ToolResult` to a policy that names them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from msgspec.structs import replace as amend

from stopgo.core.rules import Rule
from stopgo.core.shapes import Shape
from stopgo.facts.actions import Private, action
from stopgo.facts.declared import collecting
from stopgo.parsers.detectors import KINDS
from stopgo.policy.config import Config
from stopgo.policy.declarations import Declarations, action_type

with collecting():

    @action
    class ToolInput:
        """The arguments of a call, as content."""

        tool: str
        detected: set[str]
        size: int
        flags: Private[set[str]]

    @action
    class ToolResult:
        """The result of a call, as content."""

        tool: str
        detected: set[str]
        size: int
        flags: Private[set[str]]
        labels: set[str]
        binary: bool


def with_content(
    declared: Declarations, rules: Sequence[Rule], config: Config, locked: Collection[str]
) -> Declarations:
    named = {name for rule in rules for name in rule.actions or ()} - {*declared.actions, *locked}
    actions = dict(declared.actions)
    for cls in (ToolInput, ToolResult):
        if cls.__name__ not in named:
            continue
        kind = action_type(cls)
        classifiers = [each for each in declared.classifiers if cls.__name__ in each.actions]
        flags = {flag for each in classifiers for flag in each.flags}
        # List the possible members, so that a misspelt one is refused at load.
        known = {"detected": {*KINDS, *config.patterns}, "flags": flags, "labels": {"confidential"}}
        fields = {name: _with_choices(shape, known.get(name)) for name, shape in kind.shape.fields.items()}
        actions[cls.__name__] = replace(kind, shape=amend(kind.shape, fields=fields))
    return replace(declared, actions=actions, content=frozenset(actions.keys() - declared.actions.keys()))


def redacted_by(rule: Rule) -> set[str] | None:
    """The kinds that the rule's `@redact` blanks. None for a rule that withholds the whole result."""
    notes = rule.tree.get("annotations", {})
    return set((notes["redact"] or "").replace(",", " ").split()) if "redact" in notes else None


def _with_choices(shape: Shape, choices: set[str] | None) -> Shape:
    return amend(shape, item=amend(shape.item, choices=tuple(sorted(choices)))) if shape.item and choices else shape
