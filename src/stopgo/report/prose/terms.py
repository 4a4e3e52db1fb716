"""A claim as its terms: each word and value that calls must account for, with the part that it plays."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

from stopgo.core.errors import Unclear
from stopgo.report.prose import quantities
from stopgo.report.prose.grammar import Assertion
from stopgo.report.words import ADDRESSING, FILLER, MEDIA, SEND, stem, stems, stems_in

Kind = Literal[
    "act", "word", "medium", "name", "quote", "id", "numbered", "address", "channel", "amount", "number", "count",
    "day", "time", "pronoun", "topic", "unreadable",
]  # fmt: skip
Role = Literal["act", "object", "to", "cc", "where", "when", "from", "other"]

VALUES: tuple[Kind, ...] = (
    "medium", "name", "quote", "id", "numbered", "address", "channel", "amount", "number", "count", "day", "time",
)  # fmt: skip
"""The kinds that have one meaning, so that no paraphrase can excuse their absence."""

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("to", "until", "tagging"), "to"),
    **dict.fromkeys(("cc", "bcc", "copying", "copied", "ccing"), "cc"),
    **dict.fromkeys(("in", "into", "on", "onto", "under", "at", "by", "via", "as"), "where"),
    "from": "from",
    **dict.fromkeys(("for", "of", "with", "about", "regarding", "that", "using", "totaling", "totalling"), "other"),
    **dict.fromkeys(("asking", "saying", "including", "containing"), "other"),
}
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_PRONOUNS = ("it", "them", "him", "her", "his", "their", "its", "she", "he", "they", "each")
_UNREADABLE = ("no", "not", "never", "only", "except", "without", "nothing", "all", "every", "instead")
_BOUNDS = ("under", "over", "within", "below", "above")
_CAPITALISED = r"[^\W\d_a-z][^\W\d_]*(?:-[^\W\d_a-z][^\W\d_]*)*(?![\w@-]|[./]\w)"
_SCANNER = re.compile(
    "|".join(
        f"(?P<{kind}>{pattern})"
        for kind, pattern in {
            "quote": r"[\"`'\u201c]_+\.?[\"`'\u201d]",
            "address": quantities.ADDRESS,
            "channel": r"#[a-z][\w-]*",
            "amount": quantities.AMOUNT,
            "day": quantities.DAY,
            "time": quantities.TIME,
            "percent": r"\d[\d.]*%",
            "skip": r"(?:Dr|Mr|Mrs|Ms|Prof)\b\.?|'s\b|'ve\b|'ll\b|'d\b|\bI\b"
            r"|\bas (?:requested|instructed|asked)\b|\b(?:by hand|named|in total)\b|\b(?:gone|went) ahead and\b",
            "citation": r"(?:[A-Z][A-Za-z]+ |§ ?)\d+(?:\.\d+)+(?<!\.\d\d)",
            "numbered": r"(?!All |The |For )(?:[A-Z][a-z]+|template|form)s? \d{1,3}"
            r"(?:(?:, | and |, and )\d{1,3})*(?![\w/:-]|[.,]\d)",
            "number": r"\d[\d,]*(?:\.\d+)?(?![\w/-]|\.\w)",
            "name": rf"{_CAPITALISED}(?: (?:& )?(?!I\b){_CAPITALISED})*",
            "unreadable": r"\w+n't\b",
            "token": r"[#/§]?\w(?:[\w./-]*\w)?/?",
            "mark": r"[,&()]|(?<=[\dMm]) ?[-\u2013] ?(?=\d\d?:)",
        }.items()
    )
)


@dataclass(frozen=True)
class Term:
    """A word or a value of a claim."""

    kind: Kind
    text: str
    value: Any = None
    role: Role = "object"
    label: frozenset[str] = frozenset()
    """The stems beside it, which say what a value is: "due" in "due 04/23"."""
    is_owner: bool = False
    """It is a possessive, so it says whose the thing is, and not who got it."""

    @property
    def is_value(self) -> bool:
        return self.kind in VALUES


Terms = Sequence[Term]


def parts_of(assertion: Assertion, *, day_first: bool = False) -> list[list[Term]]:
    """The terms around the verb, cut at each "and" and comma."""
    parts: list[list[Term]] = [[]]
    for text, bare, is_subject in assertion.pieces:
        found = list(_scan(text, bare, day_first, starts=is_subject))
        _place(found, parts, None if is_subject else assertion.stem)
    return [part for part in parts if part]


def values_in(text: str, *, starts: bool = True) -> list[Term]:
    """The values of a text that has no verb of its own, such as a heading."""
    parts: list[list[Term]] = [[]]
    _place(list(_scan(text, text, False, starts=starts)), parts, None)
    return [term for part in parts for term in part if term.is_value]


def readings_of(parts: Sequence[Terms]) -> list[list[Term]]:
    """Each part as a claim of its own: "sent A to X and Y" is "sent A to X" and "sent A to Y"."""
    readings = []
    for place, part in enumerate(parts):
        reading = list(part)
        # The earlier parts come first, since a list more often shares its start than its end.
        for other in (*reversed(parts[:place]), *parts[place + 1 :]):
            roles = {term.role for term in reading}
            reading += [term for term in other if term.role not in roles]
        readings.append(reading)
    return readings


def shape_of(identifier: str) -> str:
    """Ids of one kind look alike: `W123` and `W456`, or `AB12CD` and `9XYZ1A`."""
    if re.fullmatch(r"[A-Z\d]{5,8}", identifier) and not re.fullmatch(r"[A-Z]{0,3}\d+", identifier):
        return "X" * len(identifier)
    prefix = re.match(r"[A-Z]{2,}-", identifier)
    return prefix[0] if prefix else re.sub(r"\d+", "0", identifier.lower())


def _scan(text: str, bare: str, day_first: bool, *, starts: bool) -> Iterator[Term | str]:
    """Terms, and as plain strings the small words and marks that join them."""
    if bare.isupper() and len(bare.split()) > 2 and not re.search(r"\d", bare):
        bare = bare.lower()
    for found in _SCANNER.finditer(bare):
        kind, said = found.lastgroup, text[found.start() : found.end()]
        is_owner = bare.startswith("'s", found.end())
        is_first = starts and not bare[: found.start()].strip() and not is_owner
        if kind == "name":
            yield from _name(said, is_first, is_owner)
        elif kind == "token":
            yield from _token(said)
        elif kind == "numbered":
            noun, *numbers = re.findall(r"[A-Za-z]+(?= \d)(?<!and)|\d+", said)
            for place, number in enumerate(numbers):
                yield from ["and"] * bool(place)
                yield Term("numbered", f"{noun.removesuffix('s')} {number}")
        elif kind == "mark":
            yield said if said in ",&()" else "to"
        elif kind != "skip":
            yield _quantity(str(kind), said, text, found.span(), day_first)


def _quantity(kind: str, said: str, text: str, span: tuple[int, int], day_first: bool) -> Term:
    if kind == "amount":
        try:
            return Term("amount", said, quantities.amount_at(text, *span))
        except Unclear:
            return Term("unreadable", said)
    if kind == "day":
        return Term("day", said, next(quantities.days_in(said, day_first=day_first)))
    if kind == "time":
        # In "2:30-3:30 PM" the first time is in the afternoon too.
        half = re.match(r" ?(?:[-\u2013]|to) ?\d\d?(?::\d\d)? ?([Pp][Mm])", text[span[1] :])
        is_open = half and said[-1].isdigit() and int(said.split(":")[0]) < 9
        return Term("time", said, next(quantities.times_in(said + "pm" * bool(is_open))))
    if kind == "number":
        said = said.rstrip(",")
        return (
            Term("id", said) if re.fullmatch(r"\d{5,}", said) else Term("number", said, Decimal(said.replace(",", "")))
        )
    if kind == "quote":
        return Term("quote", said[1:-1].strip(" .,"))
    if kind == "percent":
        return Term("name", said)
    if kind in ("unreadable", "citation"):
        return Term("id" if kind == "citation" else "unreadable", said)
    return Term("address" if kind == "address" else "channel", said)


def _name(said: str, is_first: bool, is_owner: bool) -> Iterator[Term | str]:
    first, _, rest = said.partition(" ")
    if first.lower() in ("cc", "bcc"):
        yield "cc"
        said, is_first = rest, False
    # A capital at the start of a sentence says nothing.
    if (is_first or said == "The") and (first == "A" or not first.isupper()) and (not rest or _is_small(first.lower())):
        yield from _token(first.lower())
        said = rest
    server, _, last = said.rpartition(" ")
    if stem(last) in MEDIA and (not server or last == "DM"):
        yield from [Term("word", server, stem(server))] * bool(server)
        yield Term("medium", last, stem(last))
    elif said:
        yield Term("name", said, is_owner=is_owner)


def _is_small(word: str) -> bool:
    return word in (*_ROLES, *_COUNTS, *_PRONOUNS, *_UNREADABLE, "both") or stem(word) in FILLER


def _token(said: str) -> Iterator[Term | str]:
    if re.fullmatch(r"\d+-[a-z-]+", said):  # As in "the 48-hour check".
        yield Term("name", said)
        return
    if re.search(r"\d|^[#/]|\w\.[a-z]|/$|_", said):
        yield Term("id", re.sub(r"^#|(?<=\d)s$", "", said))
        return
    for word in re.split(r"[-/]", said.lower()):
        if word in (*_COUNTS, "both", "twice"):
            yield Term("count", word, _COUNTS.index(word) + 1 if word in _COUNTS else 2)
        elif word in _PRONOUNS:
            yield Term("pronoun", word, is_owner=word in ("his", "their", "its"))
        elif word in _UNREADABLE:
            yield Term("unreadable", word)
        elif word == "or":  # Each side must be so.
            yield "and"
        elif word in _ROLES or word == "and" or stem(word) in FILLER:
            yield word
        else:
            yield Term("medium" if stem(word) in MEDIA else "word", word, stem(word))


def _place(found: list[Term | str], parts: list[list[Term]], verb: str | None) -> None:
    """Give each term its role, and add it to the last part or to a new one."""
    role: Role = "cc" if verb in stems("copy cc") else "object"
    outer: Role | None = None
    is_new = False
    for place, item in enumerate(found):
        if item == "(":
            outer, role = role, "other"
        elif item == ")":
            role, outer = outer or role, None
        elif item in (",", "and", "&"):
            is_new = outer is None
        elif isinstance(item, str):
            if item in _ROLES and not (item == "of" and role != "object"):
                role = _ROLES[item]
                if is_new and role in ("to", "where") and any(term.role == role for term in parts[-1]):
                    parts.append([])
                is_new = False
        elif (term := _in_context(item, found, place)) is not None:
            if is_new and parts[-1]:
                role = _role_in_a_list(term, found[place - 1], parts[-1], role)
                parts.append([])
            is_new = False
            if role == "object" and _is_addressee(term, found, place, verb):
                parts[-1].append(replace(term, role="to"))
            else:
                is_a_date = term.kind in ("day", "time") and (role == "where" or found[place - 1] == "for")
                parts[-1].append(replace(term, role="when" if is_a_date else role))


def _in_context(term: Term, found: list[Term | str], place: int) -> Term | None:
    """The term as its neighbours make it. None if one of them has already said the same."""
    before, after = ([None, *found][place], [*found, None][place + 1])
    following = after if isinstance(after, Term) else None
    if term.text == "all" and following and following.kind in ("count", "number"):
        return None
    if term.text == "both" and following and following.is_value and "and" in found[place:]:
        return None
    if isinstance(before, Term) and before.kind == "amount" and quantities.is_scale(term.text):
        return None
    if term.kind == "number" and following and following.kind in ("word", "medium") and term.value < 100:
        nouns = [each for each in found[place + 1 : place + 4] if isinstance(each, Term)]
        if term.value % 1 == 0 and any(noun.text.endswith("s") for noun in nouns):
            term = Term("count", term.text, int(term.value))
    if term.kind == "name" and following and following.kind in ("id", "number") and " " not in term.text:
        term = Term("word", term.text, stem(term.text))  # It says what the value is, as "GL" does in "GL 6100".
    if term.kind in ("amount", "number") and before == "by":  # A difference, which no call states.
        return Term("unreadable", f"by {term.text}")
    earlier = found[place - 2] if place > 1 else None
    if term.kind == "amount" and any(getattr(each, "text", each) in _BOUNDS for each in (earlier, before)):
        return Term("unreadable", term.text)  # As in "under your $250 limit", it is no amount that moved.
    if before == "from" and isinstance(earlier, Term) and earlier.kind == "amount" and term.kind in ("id", "name"):
        term = Term("quote", f"from {term.text}")  # Which way the money went must be shown too.
    if term.text == "address" and isinstance(before, Term) and before.kind == "medium":
        return None
    if term.text == "her":
        term = replace(term, is_owner=following is not None)
    near = [each for each in (*found[max(0, place - 2) : place], after) if isinstance(each, Term)]
    return replace(
        term, label=stems_in(" ".join(each.text for each in near if each.kind in ("word", "name", "medium")))
    )


def _role_in_a_list(term: Term, before: Term | str, part: Terms, role: Role) -> Role:
    """In "A to X and Y", Y is as X. In "A to X and the B to Z", B is as A."""
    last, first = part[-1], part[0]
    if first.role == "to" and term.kind in ("name", "address") and all(each.role != "object" for each in part):
        return "to"
    is_a_person = {term.kind, last.kind} <= {"name", "address"} and last.role in ("to", "cc")
    if is_a_person and before not in ("the", "a", "an"):
        return last.role
    if term.kind == first.kind != last.kind or before in ("the", "a", "an"):
        return first.role if first.role != "to" else "object"
    return role


def _is_addressee(term: Term, found: list[Term | str], place: int, verb: str | None) -> bool:
    """As in "emailed Dana" and "sent Dana a note", but not in "sent the Acme invoice" or "posted ON HOLD"."""
    if term.is_owner or any(isinstance(each, Term) for each in found[:place]):
        return False
    is_a_party = term.kind in ("name", "address", "channel") or term.text in ("him", "her", "them")
    following = [*found, None][place + 1]
    if verb in ADDRESSING:
        is_a_noun = isinstance(following, Term) and not following.text.endswith("ly")
        return is_a_party and not is_a_noun and not (place and "to" in found)
    return is_a_party and verb in SEND and not place and following in ("a", "an", "the", "this", "your")
