"""Tells whether a clause forbids something, by its own words or by the list that it stands in."""

import re

from stopgo.handbook.sorting import words
from stopgo.handbook.sorting.mood import is_conditional, main_clauses
from stopgo.parsers.handbooks.clauses import Clause

_NEGATED = re.compile(r"\b(?:does|is|are) not |^\s*(?!If|When|With)[A-Z][a-z]+ no\b")
_BANNING_LABEL = words.any_of(
    r"don['\u2019]?ts prohibitions? (?:read|view)[-\s]only hands[-\s]off (?:not|never)_to_\w+"
)
# "Dos and don'ts" heads a mixed list, and "Readers who cannot pay" describes people.
_NOT_ONLY_BANS = words.any_of(
    r"""(?:do['\u2019]?s?|always|can|may|allowed|permitted|writable|editable)_?(?:and|or|vs\.?|&|/) ^why
    (?:and|or|vs\.?|&|/)_?(?:always|allowed|permitted|writable|editable) (?:who|that|which)_(?:do_not|cannot|never)"""
)
_PERMITS = words.any_of(r"instead except\w* may can allowed permitted always must")
_POINTS_AT_LIST = words.any_of("following these below")
_LONGEST_LABEL = 8
"""A lead-in of more words than this is a sentence, and heads a list of bans only if it points at the list."""


def is_ban(clause: Clause) -> bool:
    text = words.WAIVER.sub("", with_lead_in(clause)).strip()
    return bool(words.BAN.search(text) or _NEGATED.search(main_clauses(text))) or is_listed_as_banned(clause)


def is_listed_as_banned(clause: Clause) -> bool:
    """Whether it is an item under a lead-in or a heading such as "Never" or "Read-only files"."""
    if clause.form != "item" or words.WAIVER.search(words.spelt_out(clause.text)):
        return False
    lead_in = words.spelt_out(clause.lead_in or "")
    is_label = len(lead_in.split()) <= _LONGEST_LABEL and not lead_in.endswith(".")
    if (is_label or _POINTS_AT_LIST.search(lead_in)) and _heads_bans(lead_in):
        return True
    if lead_in.endswith(":") and _PERMITS.search(lead_in):
        return False
    titles = [section.title for section in clause.sections if section.title]
    return bool(titles) and _heads_bans(words.spelt_out(titles[-1]))


def with_lead_in(clause: Clause) -> str:
    """The clause's text, after its table's header or a lead-in that ends in a colon."""
    return f"{words.spelt_out(clause.completes or '')} {words.spelt_out(clause.text)}"


def _heads_bans(label: str) -> bool:
    if is_conditional(label) or _NOT_ONLY_BANS.search(label):
        return False
    # A ban needs a verb after "do not", which the items supply.
    label = f"{words.WAIVER.sub('', label)} x"
    return bool(words.BAN.search(label) or _BANNING_LABEL.search(label))
