"""Finds the imperatives in a sentence, from word order alone."""

import re

from stopgo.handbook.sorting import words

_CONDITION = words.any_of("if when whenever once unless until before after upon where otherwise")
# Where a main clause can start: after a label, a condition, a dash or another clause.
_BREAK = re.compile(r"[:;,|→]\s+|\s[-\u2013—]+\s|—|[.!?)][\"”]?\s+(?=[A-Z])|\s(?=then\s)")
_PREAMBLE = re.compile(
    r"(?:[\W\d]+|(?:step\s+\w+|[a-z]\)|then|and|but|also|always|only|first|next|finally|now|just|instead|otherwise"
    r"|please|[a-z]{3,}(?<!p)ly)\b)*+",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\s,;:.()]+")
_NEGATIVE = re.compile(r"(?:do not|never)\s+(?:\w{3,}ly\s+(?<!ply ))?(\w+)", re.IGNORECASE)
_INFLECTED = re.compile(r"(?:[^s]s|ing|[^e]ed|tion|ment|ity|ness|al)$")
_FRONTED = words.any_of("for in on at to by with within during as from using based prior regardless every each per")
_TOLD = re.compile(
    r"\b(?:is|are|be)\s+(?:\w+ly\s+|not\s+|then\s+)?([a-z]+ed|sent|made|paid|kept|held|set|written)\b"
    r"|\bwill\s+(?:\w+ly\s+|then\s+)?([a-z]+)|\w\s+([a-z]+s)\s+(?:the|a|an|all|each|every|it|them)\b"
)
_ROLE = r"(?:[a-z]{3,}(?:er|or|ist|ant|yst|ian|ive|ee)|clerk|agent|staff|team|lead|nurse|crew)s?"
_ACTOR = re.compile(
    rf"(?:(?:[Tt]he|An?|Each|Every|All) (?:[\w-]+ ){{0,3}}?(?:(?i:{_ROLE})|[A-Z]{{2,5}})|(?i:{_ROLE})|You)"
    r" (?:(?:will|does|do|not|then|also|first|[a-z]{3,}ly) )*+([a-z]+)\b(?<!ed)(?! (?:is|are|of)\b)"
)
_SUBJECT = re.compile(
    rf"(?:(?:The|An?|Each|Every|All) )?(?:[\w&/-]+ ){{0,3}}?((?i:{_ROLE}))"
    r" (?:must|shall|will|should|may|(?:is|are) responsible|[a-z]+s (?:the|a|an|all|each|every|and))\b"
)
_SUBORDINATE = re.compile(
    r"\b(?:if|when|whenever|where|because|since|so that|what|why|how|whether|who|which)\b[^,;:.\u2014]{0,200}+"
    r"(?=[,;:\u2014])|(?<=\w )(?:if|when|whenever|because|so that|what|why|how|whether)\b[^,;:]*",
    re.IGNORECASE,
)
_IRREGULAR = {"sent": "send", "paid": "pay", "kept": "keep", "held": "hold", "written": "write"}
_NOUN_FOLLOWERS = frozenset({"date", "id", "type", "number", "name"})


def is_conditional(text: str) -> bool:
    return any(_CONDITION.match(_body(part)) for part in _BREAK.split(text))


def orders(text: str) -> list[str]:
    """The verb of each imperative."""
    found = []
    may_start = True
    start = 0
    for end, after in [*(match.span() for match in _BREAK.finditer(text)), (len(text), len(text))]:
        part = _body(text[start:end])
        mark = text[end:after].strip()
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
    """The verbs of acts that are stated as facts: "the clerk files it", "it is filed", "she will file it"."""
    verbs = [match[1] or match[2] or match[3] for match in _TOLD.finditer(text)]
    return [verb for verb in map(_known, verbs) if verb in words.ACTS]


def conduct(text: str) -> list[str]:
    """What a person is said to do, or not to do, as a habit: "the clerk files it", "agents do not argue"."""
    subjects = (_ACTOR.match(_body(part)) for part in _BREAK.split(text))
    found = [_known(match[1]) for match in subjects if match]
    return [verb for verb in found if verb]


def actor(text: str) -> str | None:
    """The role that a sentence opens with as its subject: `nurse`, in "The duty nurse must sign"."""
    match = _SUBJECT.match(_body(text[: words.MAX_CHARACTERS]))
    return match[1].lower().removesuffix("s") if match else None


def passives(text: str) -> list[str]:
    return [verb for match in _TOLD.finditer(text) if match[1] and (verb := _known(match[1])) in words.ACTS]


def main_clauses(text: str) -> str:
    """The text without conditions and reported speech, whose verbs state no rule: "if you cannot attend, ..."."""
    return _SUBORDINATE.sub(" ", text)


def _known(verb: str) -> str:
    return max(_stems(verb) & (words.ACTS | words.ATTITUDES), key=len, default="")


def _stems(verb: str) -> set[str]:
    stems = {verb, _IRREGULAR.get(verb, verb)}
    if verb.endswith(("es", "ed")):
        stems |= {verb[:-1], verb[:-2], f"{verb[:-3]}y" if verb[-3:-2] == "i" else verb}
        stems.add(verb[:-3] if verb[-3:-2] == verb[-4:-3] else verb)
    return stems | {verb.removesuffix("s")}


def _body(part: str) -> str:
    preamble = _PREAMBLE.match(part)
    return part[preamble.end() :] if preamble else part


def _verb(part: str, *, is_label: bool) -> str | None:
    if negative := _NEGATIVE.match(part):
        return negative[1].lower()
    tokens: list[str] = _WORD.findall(re.sub(r"^re-\s?", "", part, flags=re.IGNORECASE))
    if not tokens:
        return None
    first = tokens[0].lower()
    rest = [token.lower() for token in tokens[1:]]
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
                and not before.endswith("ing")
                and token in words.OBJECT_OPENERS
                and rest[position - 2].endswith("s") != before.endswith("s")
            )
    return False
