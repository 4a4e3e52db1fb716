"""Finds the orders in a sentence, from word order alone."""

import re

from stopgo.handbook.sorting import words

_CONDITION = words.any_of("if when whenever once unless until before after upon where otherwise")
# Where a main clause can start: after a label, a condition, a dash or another clause.
_BREAK = re.compile(r"[:;,|→]\s+|\s[-\u2013—]+\s|—|[.!?)][\"”]?\s+(?=[A-Z])|\s(?=then\s)")
_PREAMBLE = re.compile(
    r"(?:[\W\d]+|(?:step\s+\w+|[a-z]\)|then|and|but|also|always|only|first|next|finally|now|just|instead|otherwise"
    r"|please|(?!apply|reply|supply|comply)[a-z]{3,}ly)\b)*+",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\s,;:.()]+")
_NEGATIVE = re.compile(r"(?:do not|don['\u2019]t|never)\s+(?:\w{3,}ly\s+(?<!pply ))?(\w+)", re.IGNORECASE)
_INFLECTED = re.compile(r"(?:[^s]s|ing|[^e]ed|tion|ment|ity|ness|al)$")
_FRONTED = words.any_of("for in on at to by with within during as from using based prior regardless every each per")
_TOLD = re.compile(
    r"\b(?:is|are|be)\s+(?:\w+ly\s+|not\s+|then\s+)?([a-z]+ed|sent|made|paid|kept|held|set|written)\b"
    r"|\bwill\s+(?:\w+ly\s+|then\s+)?([a-z]+)|\w\s+([a-z]+s)\s+(?:the|a|an|all|each|every|it|them)\b"
)
_IRREGULAR = {"sent": "send", "paid": "pay", "kept": "keep", "held": "hold", "written": "write"}
_NOUN_FOLLOWERS = frozenset({"date", "id", "type", "number", "name"})


def is_conditional(text: str) -> bool:
    return any(_CONDITION.match(_body(part)) for part in _BREAK.split(text))


def orders(text: str) -> list[str]:
    """The verb of each imperative."""
    found, may_start, start = [], True, 0
    for end, after in [*(match.span() for match in _BREAK.finditer(text)), (len(text), len(text))]:
        part, mark = _body(text[start:end]), text[end:after].strip()
        verb = _verb(part, is_label=mark == ":")
        if verb and (may_start or text[start:end].lstrip().startswith("then ")):
            found.append(verb)
        elif part and (start == 0 or text[:start].rstrip()[-1:] != ","):
            # After a statement or a noun, commas make a list: "name, address and file number".
            may_start = bool(_CONDITION.match(part) or _FRONTED.match(part))
        if mark not in (",", ""):
            may_start = True
        start = after
    return found


def acts_told(text: str) -> list[str]:
    """Acts told as facts: "the clerk files it", "it is filed", "she will file it"."""
    verbs = [match[1] or match[2] or match[3] for match in _TOLD.finditer(text)]
    return [verb for verb in verbs if words.ACTS.intersection(_stems(verb))]


def _stems(verb: str) -> set[str]:
    return {verb, verb[:-1], verb[:-2], verb[:-3], f"{verb[:-3]}y", _IRREGULAR.get(verb, verb)}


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
    if rest[0] in ("of", "=") or (len(rest) == 1 and (rest[0] in _NOUN_FOLLOWERS or rest[0].isdecimal())):
        return None
    if _is_subject(rest):
        return None
    is_title = all(token[0].isupper() or token in words.FUNCTION_WORDS or token in "&/-" for token in tokens)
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
