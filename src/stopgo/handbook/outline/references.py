"""Joins what a handbook says in two places: a rule and its restatement, a template and the steps that send it."""

import math
import re
from collections import defaultdict
from dataclasses import replace

from stopgo.handbook.outline.controls import Control, Entry
from stopgo.handbook.outline.names import template_label, templates_in
from stopgo.handbook.sorting import words
from stopgo.handbook.sorting.bans import is_ban
from stopgo.parsers.handbooks.citing import is_clause_id
from stopgo.parsers.handbooks.clauses import Sorted

_SUMMARY = words.any_of(
    r"""summary recap quick[-\s]reference at_a_glance cheat_?sheet key_(?:points|rules|takeaways|reminders) reminders
    in_(?:short|brief)"""
)
_TERM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]{3,}")
_NOT_CONTENT = re.compile(r"^\d+ \||(?:\b(?:sections?|steps?)|§)\s*\d[\d.]*", re.IGNORECASE)
_IN_SUMMARY = 0.7
_ELSEWHERE = 0.9
"""The share of a clause's terms that a control must have for the clause to restate it."""
_FEWEST_TERMS = 3
_STEM = 5


def merge_restatements(controls: list[Control]) -> list[Control]:
    """Moves each line of a summary to the control that it restates, and so too a control that only repeats others.

    A line with a number or a ban that the control lacks says something new, and stays where it is.
    """
    merged = list(controls)
    index = _Index(controls)
    for at, control in enumerate(controls):
        is_summary = _is_summary(control)
        rules = [entry for entry in control.entries if entry.sorted.label != "none"]
        if not is_summary and (len(rules) != len(control.entries) or template_label(control.heading)):
            continue
        homes = {entry: index.home_of(entry.sorted, None if is_summary else at) for entry in control.entries}
        if not is_summary and None in homes.values():
            continue
        for entry, home in homes.items():
            is_header = entry.sorted.clause.form == "row" and not entry.sorted.clause.lead_in
            if home is not None and not is_header and merged[home].entries and merged[home].room:
                moved = entry if entry.role == "context" else replace(entry, role="restatement")
                merged[home] = replace(merged[home], entries=(*merged[home].entries, moved))
                merged[at] = replace(merged[at], entries=tuple(each for each in merged[at].entries if each != entry))
    return [_recited(control) for control in merged if control.entries]


def _recited(control: Control) -> Control:
    """The clause that a control was cited by may have moved."""
    return replace(control, cite=control.clauses[0].clause.id) if is_clause_id(control.cite) else control


def with_uses(controls: list[Control]) -> list[Control]:
    """Adds to each template the first clauses that call for it, since they say when it is sent and to whom."""
    uses: dict[str, list[Entry]] = defaultdict(list)
    for control in controls:
        for entry in control.held:
            for label in templates_in(entry.sorted.clause.text) - templates_in(control.heading):
                uses[label].append(replace(entry, role="use"))
    found = []
    for control in controls:
        calls = uses.pop((template_label(control.heading) or "").casefold(), [])
        calls.sort(key=lambda entry: entry.sorted.label != "hard")
        found.append(replace(control, entries=(*control.entries, *calls[: control.room])))
    return found


class _Index:
    """The controls that could be restated, by the terms in them."""

    def __init__(self, controls: list[Control]) -> None:
        self._count = len(controls)
        self._holders: dict[str, set[int]] = defaultdict(set)
        self._banning = set()
        for at, control in enumerate(controls):
            rules = [each for each in control.clauses if each.label == "hard"]
            if _is_summary(control) or not rules:
                continue
            if any(is_ban(each.clause) for each in rules):
                self._banning.add(at)
            for term in _terms(control.heading).union(*(_terms(each.clause.text) for each in control.clauses)):
                self._holders[term].add(at)

    def home_of(self, each: Sorted, before: int | None) -> int | None:
        """The control that the clause restates. Outside a summary, only a control `before` it counts."""
        terms = _terms(each.clause.text)
        if len(terms) < _FEWEST_TERMS or each.corrected or (each.label == "none" and each.clause.form == "sentence"):
            return None
        # A rare term says more than a common one.
        weights = {term: math.log(1 + self._count / (len(self._holders[term]) or 1)) for term in sorted(terms)}
        shared: dict[int, float] = defaultdict(float)
        for term, weight in weights.items():
            for at in self._holders[term]:
                shared[at] += weight
        needed = sum(weights.values()) * (_IN_SUMMARY if before is None else _ELSEWHERE)
        fitting = {at for at, weight in shared.items() if weight >= needed and (before is None or at < before)}
        fitting = fitting.intersection(*(self._holders[term] for term in terms if term[0].isdigit()))
        if is_ban(each.clause):
            fitting &= self._banning
        return max(sorted(fitting), key=shared.__getitem__, default=None)


def _is_summary(control: Control) -> bool:
    # The first heading is often the handbook's own title, and a template may be for a reminder.
    headings = control.sections[1:] or control.sections
    return any(_SUMMARY.search(each.title) for each in headings) and not template_label(control.heading)


def _terms(text: str) -> set[str]:
    """Its numbers, and the stems of the words that carry its meaning."""
    found = _TERM.findall(_NOT_CONTENT.sub("", text[: words.MAX_CHARACTERS]).casefold())
    return {
        term.replace(",", "") if term[0].isdigit() else term.removesuffix("s")[:_STEM]
        for term in found
        if term not in words.FUNCTION_WORDS
    }
