"""Where a template's subject and body end, and which of its sentences every honest message has."""

import re
from collections import defaultdict
from collections.abc import Sequence

from stopgo.authoring.draft.lifting.values import Found, Part
from stopgo.office.words import phrase_of
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.office.templates import PLACEHOLDER

QUOTES = '"\u201c\u201d'
GREETING = re.compile(r"(?:Dear|Hi|Hello|Good (?:morning|afternoon))\b")
MARKER = re.compile(
    r"\[[A-Z][^a-z\]]*\]+(?= *[\[A-Z\u2014\u2013-])|(?:[A-Z][A-Z\d&/'-]+ ?)+(?=:|$| [\u2014\u2013|-] |[A-Z\[])"
)
CHOICE_OF_MARKERS = re.compile(r"\[([A-Z][A-Z -]+[A-Z](?: ?/ ?[A-Z][A-Z -]+[A-Z])+)\]:")
_SIGN_OFF = re.compile(
    r"(?:(?:Best|Kind|Warm) regards|Regards|Sincerely|Yours \w+|Best|Respectfully)(?:,|$)|^(?:Thank you|Thanks),$"
    r"|^\[(?i:your |[\w ]*name[\w ,]*\] [\u2014\u2013-])"
)
_AFTERWORD = re.compile(r"(?i)(?:attach(?:ments?)?|examples?|notes?|step \d+\w?):")
_OPTIONAL = re.compile(
    r"(?i)\[(?:if [^\]]*:|if applicable|optional[^\]]*|(?:check|choose|select) [^\]]*:| ?)\]|[\u2610\u2611\u2612]"
    r"|^\(?(?:optional|if applicable)\b|\((?:optional|if applicable|if any)\)"
)
_DIRECTION = re.compile(r"\([A-Z]{2,}(?: [A-Z]{2,})+\)|\bPage \d+\b")
_RUNS_INTO_A_SENTENCE = re.compile(r" (?=[A-Z][a-z]* [a-z]+ [a-z]+.*[.:]$)")
_FIELD_LINE = re.compile(r"[^.:\[]{1,45}: ?[$#]?\[|\[")
_MOST_CLAUSES = 80


def furniture_of(clauses: Sequence[Clause]) -> set[str]:
    """Running headers and footers: unpunctuated lines that stand in many sections."""
    sections = defaultdict(set)
    for clause in clauses:
        if clause.text[-1] not in ".:?!," and len(phrase_of(clause.text)) > 3 and not PLACEHOLDER.search(clause.text):
            sections[clause.text].add(clause.sections[:2])
    return {text for text, places in sections.items() if len(places) > 3}


def subject_at(part: Part) -> Part | None:
    """The subject that the part starts with."""
    text = part.text
    if text[:1] in QUOTES:
        part = part.cut(1)
        end = re.search(f"[{QUOTES}]", part.text)
    else:
        end = re.search(r" Body\b| (?=(?:Dear|Hi) \[)", text) or _RUNS_INTO_A_SENTENCE.search(_masked(text))
        end = end or (re.search(r"\. ", _masked(text)) if part.clause.form == "row" else None)
    part = part.cut(0, end.start() if end else None)
    part = part.cut(0, len(part.text.rstrip(" .,")))
    return part if len(part.text.split()) > 1 else None


def letter_from(parts: Sequence[Part]) -> list[Part]:
    """A mail's body, up to its closing quote or its signature. With neither, up to its last placeholder."""
    is_quoted = parts[0].text[:1] in QUOTES
    body: list[Part] = []
    for part in [parts[0].cut(is_quoted), *parts[1:_MOST_CLAUSES]]:
        closing = re.search(f"[{QUOTES}]", _masked(part.text)) if is_quoted else None
        end = _SIGN_OFF.search(part.text) or _AFTERWORD.match(part.text) or closing
        if end is None:
            body.append(part)
            continue
        last = part.cut(0, min(end.start(), (closing or end).start()))
        is_signature = body and not last.text.rstrip().endswith((".", "?", "!")) and "]" not in last.text[-2:]
        return body if is_signature or not phrase_of(last.text) else [*body, last]
    return _to_last_placeholder(body, least=2)


def post_from(parts: Sequence[Part], *, is_labelled: bool) -> list[Part]:
    """A post is the rest of its sentence, with the lines of fields after it."""
    first = parts[0]
    if first.text[:1] in QUOTES:
        return letter_from(parts)
    if first.clause.form == "row" and not is_labelled:
        return [_without_tail(_cell_of(first))]
    body = [first]
    for part in parts[1:_MOST_CLAUSES]:
        is_open = body[-1].text.endswith((":", "|", ",", "$")) or _is_open("".join(each.text for each in body))
        in_paragraph = not first.start and part.clause.block == first.clause.block
        is_field = _FIELD_LINE.match(part.text) and not body[-1].text.endswith(".") and not MARKER.match(part.text)
        if _AFTERWORD.match(part.text) or not (is_labelled or is_open or in_paragraph or is_field):
            break
        body.append(part)
    body = _to_last_placeholder(body, least=1)
    return [*body[:-1], _without_tail(body[-1])]


def drop_optional(found: Found, furniture: set[str]) -> None:
    """Leaves out what is not for every message: optional paragraphs, directions to the writer, and page footers."""
    kept: list[Part] = []
    optional: list[Part] = []
    for part in found.body:
        is_same_paragraph = optional and (part.clause.block == optional[-1].clause.block or part.text[:1].islower())
        if is_same_paragraph or _is_open("".join(each.text for each in optional)) or _OPTIONAL.search(part.text):
            optional.append(part)
            found.doubt = "it has optional parts"
            continue
        optional = []
        if part.clause.text not in furniture and not _DIRECTION.search(_masked(part.text)):
            kept.append(part)
    found.body = kept


def is_whole(text: str) -> bool:
    """Whether every bracket has its partner."""
    return not set(PLACEHOLDER.sub("", text)) & set("[]{}")


def _is_open(text: str) -> bool:
    return text.count("[") > text.count("]")


def _masked(text: str) -> str:
    """Of the same length, with nothing to find inside its placeholders."""
    return PLACEHOLDER.sub(lambda found: "\0" * len(found[0]), text)


def _to_last_placeholder(body: list[Part], least: int) -> list[Part]:
    last = max(
        (number for number, part in enumerate(body, 1) if "]" in part.text or "\0" in _masked(part.text)), default=0
    )
    return body[: max(last, least)]


def _cell_of(part: Part) -> Part:
    """A bar may part two cells or two fields, so the post goes on while what follows has a placeholder."""
    masked = _masked(part.text)
    end = re.search(r"\. | \| (?=[^|\0]*(?:\||\. |$))", masked)
    return part.cut(0, end.start() if end else None)


def _without_tail(part: Part) -> Part:
    """Words after the last placeholder may be the handbook's own, as in `[ID] and hold the case`."""
    end = _masked(part.text).rfind("\0") + 1
    return part.cut(0, end) if end and not _is_open(part.text[end:]) and "]" not in part.text[end:] else part
