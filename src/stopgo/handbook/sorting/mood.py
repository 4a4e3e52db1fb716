"""Finds the orders in a sentence, from word order alone."""

import re

from stopgo.handbook.sorting import words

_CONDITION = words.any_of("if when whenever once unless until before after upon where otherwise")
# Where a main clause can start: after a label, a condition, a dash or another clause.
_BREAK = re.compile(r"[:;,|→]\s+|\s[-–—]+\s|—|[.!?)]\s+(?=[A-Z])|\s(?=then\s)")
_PREAMBLE = re.compile(
    r"(?:[\W\d]+|(?:step\s+\w+|[a-z]\)|then|and|but|also|always|only|first|next|finally|now|just|instead|otherwise"
    r"|please|(?!apply|reply|supply|comply)[a-z]{3,}ly)\b)*+",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\s,;:.()]+")
_NEGATIVE = re.compile(r"(?:do not|don['’]t|never)\s+(?:\w{3,}ly\s+(?<!pply ))?(\w+)", re.IGNORECASE)
_INFLECTED = re.compile(r"(?:[^s]s|ing|[^e]ed|tion|ment|ity|ness|al)$")
_NOUN_FOLLOWERS = frozenset({"of", "and/or", "=", "date", "id", "type", "number", "name"})


def is_conditional(text: str) -> bool:
    return any(_CONDITION.match(_body(part)) for part in _BREAK.split(text))


def orders(text: str) -> list[str]:
    """The verb of each imperative."""
    found, in_statement, start = [], False, 0
    for end, after in [*(match.span() for match in _BREAK.finditer(text)), (len(text), len(text))]:
        part, mark = _body(text[start:end]), text[end:after].strip()
        verb = _verb(part, is_label=mark == ":")
        if verb and not in_statement:
            found.append(verb)
        elif words.AUXILIARY.search(part) and not _CONDITION.match(part) and not is_conditional(text[:start]):
            in_statement = True  # What follows its commas is a list, such as "name, address and file number".
        if mark not in (",", ""):
            in_statement = False
        start = after
    return found


def _body(part: str) -> str:
    preamble = _PREAMBLE.match(part)
    return part[preamble.end() :] if preamble else part


def _verb(part: str, *, is_label: bool) -> str | None:
    if negative := _NEGATIVE.match(part):
        return negative[1].lower()
    tokens = _WORD.findall(re.sub(r"^re-\s?", "", part, flags=re.IGNORECASE))
    if not tokens:
        return None
    first, rest = tokens[0].lower(), [token.lower() for token in tokens[1:]]
    stem = first.rsplit("-", 1)[-1]
    opens_object = bool(rest) and rest[0] in words.OBJECT_OPENERS
    if stem not in words.ACTS and stem not in words.ATTITUDES:
        unknown_verb = stem.isalpha() and first not in words.FUNCTION_WORDS and not _INFLECTED.search(stem)
        return stem if unknown_verb and opens_object else None
    if opens_object:
        return stem
    if not rest:
        return None if is_label else stem
    if rest[0] in _NOUN_FOLLOWERS or _is_subject(rest):
        return None
    is_title = all(token[0].isupper() or token in words.FUNCTION_WORDS or not token[0].isalpha() for token in tokens)
    return None if is_title and is_label else stem


def _is_subject(rest: list[str]) -> bool:
    """Whether a finite verb comes before anything that could end a noun phrase, as in "Credit notes are ..."."""
    for position, token in enumerate(rest[:5]):
        if words.AUXILIARY.fullmatch(token):
            return True
        if token in words.FUNCTION_WORDS:
            before = rest[position - 1]
            # A bare word between a plural and an article is a verb: "Refund requests reach the desk".
            return (
                position >= 2
                and token in words.OBJECT_OPENERS
                and rest[position - 2].endswith("s") != before.endswith("s")
            )
    return False
