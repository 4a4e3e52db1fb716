"""Parses a simple clause piece by piece. Each piece is removed, so what was not understood is left over."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from stopgo.authoring.draft.draft import Cannot
from stopgo.authoring.draft.wordings import plainly

Comparison = Literal[">", ">=", "<", "<="]
Unit = Literal["money", "percent", ""]
_SYNONYMS = {"remov": "delet", "eras": "delet", "deletion": "delet", "payment": "pay", "paid": "pay", "sent": "send"}
_SYNONYMS |= {"chang": "updat", "edit": "updat", "modify": "updat", "modifi": "updat", "cancellation": "cancel"}
_COMPARISONS: dict[Comparison, str] = {
    "<=": "no more than|no greater than|at most|up to|a maximum of|limited to|capped at",
    ">=": "no less than|no fewer than|at least|a minimum of",
    ">": r"over|above|(?:more|greater|larger|higher|longer) than|exceed(?:s|ing)?|in excess of",
    "<": "under|below|(?:less|fewer|lower|smaller) than",
}
_AMOUNT = (
    r"(?P<sign>[$\u20ac\u00a3] ?|(?:USD|EUR|GBP) ?)?(?P<digits>(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d\d?)?)(?![.,]?\d)"
    r"(?P<scale>k\b| million\b)?(?P<unit> ?%| per ?cent\b| (?:dollars|euros|USD|EUR|GBP)\b)?"
)
_WHO = r"(?:(?!(?:the|an?|on|in|for|if|when|unless|and|or|before|after|at|to|per|except|only|not|no)\b)[a-z]+ ?){1,2}"
_CONSENT = r"(?:approval|sign-?off|authori[sz]ation)"
_APPROVALS = (
    rf"\b(?P<how>requires?|needs?|must have|without) (?:the |an? )?(?:(?:prior|written|explicit) )*"
    rf"(?:(?P<first>{_WHO})(?:['\u2019]s )?)?{_CONSENT}(?: (?:from|of|by) (?:the |an? )?(?P<who>{_WHO}))?",
    rf"\b(?P<how>must be|unless) (?:approved|authori[sz]ed|signed off)(?P<first>)"
    rf"(?: by (?:the |an? )?(?P<who>{_WHO}))?",
)


def stem(word: str) -> str:
    """The word without its ending, so that "refunds" and "refunded" match `refund`."""
    word = word.lower()
    word = re.sub(r"(?<=...)ies$", "y", word)
    word = re.sub(r"(?<=...)(?<!s)s$", "", word)
    word = re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=...)(ing|ed|e)$", "", word))
    return _SYNONYMS.get(word, word)


def stems(text: str) -> list[str]:
    """The stems of the words in prose, or in a name such as `issue_refund` or `issueRefund`."""
    return [stem(word) for word in re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))]


LIGHT_VERBS = frozenset(
    stems("issue create make made process submit place give given grant offer use send apply applied")
)
_FILLER = LIGHT_VERBS | frozenset(
    stems(
        "a an the any every each all of to in by for with via as or is are be that which must shall may can should do "
        "does always ever single value record tool call following"
    )
)


@dataclass(frozen=True)
class Bound:
    """A number in a clause, with its comparison, such as "over $500"."""

    comparison: Comparison
    number: Decimal
    unit: Unit
    demanded: bool
    """True for "must be under $500". False for "refunds under $500", which only says what calls are meant."""


class ClauseParser:
    """Holds what is left of a clause's text, and the words that have been accounted for."""

    def __init__(self, text: str) -> None:
        self.rest = plainly(text)
        self.understood = set(_FILLER)

    def take(self, pattern: str) -> re.Match[str] | None:
        """Remove the first match from the text, and return it."""
        if found := re.search(pattern, self.rest, re.IGNORECASE):
            self.rest = f"{self.rest[: found.start()]} {self.rest[found.end() :]}"
        return found

    def approval(self) -> tuple[bool, str] | None:
        """If approval is asked for: whether it goes with a prohibition ("never ... without approval"), and whose."""
        for pattern in _APPROVALS:
            if found := self.take(pattern):
                if {"no", "not"} & set(stems(found[0])):
                    break
                approver = (found["who"] or found["first"] or "").strip().lower()
                return found["how"].lower() in ("without", "unless"), approver
        return None

    def prohibition(self) -> bool:
        return bool(
            self.take(r"\b(?:not (?:allowed|permitted)|prohibited|forbidden|never|cannot|(?:can|don)['\u2019]t)\b")
            or self.take(r"\b(?:must|may|shall|should|do) not\b|^no\b(?! (?:more|less|fewer|greater) than)")
        )

    def bound(self) -> Bound | None:
        forms: list[tuple[Comparison, str]] = [
            (">=", rf"{_AMOUNT} (?:or|and) (?:more|above|over|higher|greater)\b"),
            ("<=", rf"{_AMOUNT} (?:or|and) (?:less|fewer|below|under|lower)\b"),
            *((comparison, rf"\b(?:{words}) {_AMOUNT}") for comparison, words in _COMPARISONS.items()),
        ]
        for comparison, form in forms:
            if found := self.take(rf"(?P<demand>\b(?:must|shall) (?:be|stay|remain) )?{form}"):
                scale = {"": 1, "k": 1000, "million": 10**6}[(found["scale"] or "").strip().lower()]
                number = Decimal(found["digits"].replace(",", "")) * scale
                is_percent = (found["unit"] or "").strip().lower().startswith(("%", "per"))
                demanded = bool(found["demand"]) or found[0].lower().startswith(("limited", "capped"))
                unit: Unit = ""
                if is_percent:
                    unit = "percent"
                elif found["sign"] or found["unit"]:
                    unit = "money"
                return Bound(comparison, number, unit, demanded)
        return None

    def has(self, words: Iterable[str]) -> bool:
        wanted = set(words)
        return bool(wanted) and wanted <= set(stems(self.rest))

    def finish(self) -> None:
        """Give up if a word is left over. It may be a condition, and a rule without it would stop the wrong calls."""
        words = re.findall(r"[^\W_]+|[<>=%/\u2264\u2265]", self.rest)
        if left := [word for word in words if not stems(word) or not set(stems(word)) <= self.understood]:
            raise Cannot(f"No argument or plain pattern accounts for: {', '.join(list(dict.fromkeys(left))[:8])}.")
