"""Ranks controls: first by whether they concern this agent, then by what a violation would cost."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import get_args

from stopgo.handbook.outline.controls import Control, Standing
from stopgo.handbook.outline.names import NameFinder, template_label
from stopgo.handbook.sorting import words
from stopgo.handbook.sorting.bans import is_ban, is_listed_as_banned
from stopgo.handbook.sorting.labels import BACKGROUND
from stopgo.handbook.sorting.mood import actor, orders
from stopgo.parsers.handbooks.clauses import Sorted

_POINTS = {"files": 10, "sheets": 5, "columns": 5, "channels": 10, "templates": 10, "people": 5, "tools": 5}
"""What naming a thing of each kind adds to a control's stakes."""
_NAMING = 40
"""What naming anything at all adds: enough to put a write to a table above a ban that names nothing."""
_DECAY = 0.7
_TOPICS = re.compile(r"[&,:/]|\b(?:and|of)\b")
_READER = re.compile(r"\byour?\b", re.IGNORECASE)


def rank(controls: list[Control], finder: NameFinder) -> list[Control]:
    """The controls with their names and standings, first to last. Ties keep the handbook's order."""
    actors = Counter(actor(each.clause.text) for control in controls for each in _rules(control))
    # The handbook is taken to be for the role that it gives the most rules to.
    own_role = next((role for role, _ in actors.most_common() if role), None)
    named = [replace(control, names=_names_in(control, finder)) for control in controls]
    placed = [replace(control, standing=_standing(control, own_role)) for control in named]
    return sorted(placed, key=lambda control: (get_args(Standing).index(control.standing), -_score(control)))


def _rules(control: Control) -> list[Sorted]:
    return [entry.sorted for entry in control.entries if entry.sorted.label == "hard"]


def _names_in(control: Control, finder: NameFinder) -> dict[str, tuple[str, ...]]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for text in (control.heading, *(entry.sorted.clause.text for entry in control.held)):
        for kind, name in finder.find(text):
            found[kind][name] = None
    return {kind: tuple(found[kind]) for kind in _POINTS if kind in found}


def _standing(control: Control, own_role: str | None) -> Standing:
    rules = _rules(control)
    # An order not to do something binds wherever it stands, and so does a rule that a person has corrected.
    if any(each.corrected or (is_ban(each.clause) and _is_order(each)) for each in rules):
        return "rule"
    has_template = any(entry.role == "template" for entry in control.entries)
    if not (rules or has_template) or _is_background(control.heading):
        return "background"
    if rules and all(_is_for_another(each, own_role) for each in rules):
        return "other job"
    return "rule" if any(entry.concern for entry in control.entries if entry.role != "use") else "routine"


def _is_background(heading: str) -> bool:
    """Whether a topic of the heading ends in a word such as "overview". "Background checks" does not."""
    topics = (topic.strip() for topic in _TOPICS.split(heading))
    ends = any(match.end() == len(topic) for topic in topics for match in BACKGROUND.finditer(topic))
    return ends and not template_label(heading)


def _is_order(each: Sorted) -> bool:
    text = words.spelt_out(each.clause.text)
    return bool(_READER.search(text) or orders(text)) or is_listed_as_banned(each.clause)


def _is_for_another(each: Sorted, own_role: str | None) -> bool:
    """Whether it tells someone else what to do. Another's approval is not that: the agent must wait for it."""
    if each.kind == "authorizer" or is_ban(each.clause) or _is_order(each):
        return False
    return actor(each.clause.text) not in (None, own_role)


def _score(control: Control) -> float:
    """The highest stakes count in full, and each of the others a little less. What it names adds to that."""
    stakes = sorted(
        (entry.sorted.stakes for entry in control.entries if entry.role in ("clause", "template")), reverse=True
    )
    naming = _NAMING * bool(control.names) + sum(_POINTS[kind] for kind in control.names)
    return sum(value * _DECAY**place for place, value in enumerate(stakes)) + naming
