"""Finds a handbook's templates: those under a label such as `Template 3`, and those inside its instructions."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from stopgo.authoring.draft.lifting.extents import (
    CHOICE_OF_MARKERS,
    GREETING,
    MARKER,
    QUOTES,
    drop_optional,
    furniture_of,
    letter_from,
    post_from,
    subject_at,
)
from stopgo.authoring.draft.lifting.values import Found, LeftOut, Part
from stopgo.office.settings import Medium
from stopgo.parsers.handbooks.clauses import Handbook
from stopgo.policy.office.templates import PLACEHOLDER

CHANNEL = re.compile(r"(?<![\w&#])#[a-z](?:[\w=]|- ?(?=[a-z\d=]))+")
LABEL = re.compile(
    r"((?:(?:Email|Slack|Letter|Message|Memo) )?(?i:template|format|letter|notice) "
    r"#?(?:[A-Z]{1,3}-?\d{1,3}|\d{1,3}[A-Za-z]?|[A-Z]))"
    r"(?:$|(?::| ?[\u2013\u2014]| -|\.) ?(.*))"
)
_SUBJECT = re.compile(rf"(?i)\bsubject(?: line)?(?: format)?(?:: ?| (?=[{QUOTES}]))")
_TITLE = re.compile(rf"(?i)\b(?:(?:titled?|named|summary)(?::| =) ?|(?:titled?|named) (?=[{QUOTES}])|ticket: )")
_BODY = re.compile(r"(?:\bBody|^Message|^Text|\bFormat)(?: \([^()]*\))?:\s*")
_ENVELOPE = re.compile(
    r"(?i)(?:to|from|b?cc|date|re|recipients?|channel|when|trigger)\b[^:]{0,12}:|(?:post|send|use|do not) "
)
_OPENING = re.compile(rf"^|: +| (?=[{QUOTES}])| \| | (?=\[[A-Z][A-Z ]+\](?: [\u2013\u2014-] \[|$))")
_EXAMPLE = re.compile(r"(?i)\b(?:examples?|e\.g\.|for instance)\W*$")
_SAYS_FORMAT = re.compile(
    r"(?i)\b(?:template|format|verbatim|exact(?:ly)?|following|as follows|message|post)\b[^.]*:\W*$"
)
_MEDIA: dict[Medium | None, re.Pattern[str]] = {
    "chat": re.compile(rf"{CHANNEL.pattern}|(?i:\b(?:slack|teams|post|dm|direct message)\b)"),
    "mail": re.compile(r"(?i)\b(?:e-?mail|reply|letter)\b"),
    "ticket": re.compile(r"(?i)\b(?:jira|ticket|comment)\b"),
    "event": re.compile(r"(?i)\b(?:calendar|event|meeting|invite)s?\b"),
    None: re.compile(r"(?i)\b(?:notes?|log|col|column|cell|script|voicemail|call|say|file ?name|save)\b"),
}
_DICTATES = re.compile(r"(?i)\b(?:comment(?: only)?|post|(?:slack|dm|message|send)\b[^.:]{0,40}:):? ?$")
_IS_A_FILE = re.compile(r"(?i)\b(?:memo|save as|export to|word document)\b")
_IS_SPOKEN = re.compile(r"(?i)\b(?:calls?|script|phone|voicemail)\b")
_POINTS_BELOW = re.compile(r"(?i)\b(?:(?:template|format|wording)s? below|following (?:template|format|wording)s?)\b")
_VARIANT = re.compile(r"\W*((?:[A-Z][\w-]* ){1,5}(?:VARIANT|Variant|VERSION|Version))(?: \([^()]*\))?[^\w.]*$")
_LOOKS_AHEAD = 10
_LONGEST_CAPTION = 8


class Finder:
    """Reads one handbook from start to end. `left_out` has what looked like a template and is no message."""

    def __init__(self, handbook: Handbook) -> None:
        self._parts = [Part(clause, index, 0, len(clause.text)) for index, clause in enumerate(handbook.clauses)]
        self._furniture = furniture_of(handbook.clauses)
        self._last: Found | None = None
        self.left_out: list[LeftOut] = []

    def templates(self) -> Iterator[Found]:
        index = 0
        while index < len(self._parts):
            if heading := self._label_at(index):
                region = self._region(index)
                found = self._labelled(region, heading)
                index = region[-1].index + 1
            else:
                found = list(self._inline(self._parts[index])) or self._shown_below(self._parts[index])
                index = max([index, *(each.parts[-1].index for each in found)]) + 1
            for each in found:
                clause = each.clause
                drop_optional(each, self._furniture)
                if each.parts:
                    self._last = each
                    yield each
                else:
                    self.left_out.append(LeftOut(clause, "Every part of the template is optional."))

    def _label_at(self, index: int) -> re.Match[str] | None:
        """The label of a section that starts here, or of a line that a conversion did not keep as a heading."""
        clause, previous = self._parts[index].clause, self._parts[index - 1].clause
        opened = [each for each in clause.sections if not index or each not in previous.sections]
        if found := next(filter(None, (LABEL.match(each.title) for each in opened)), None):
            return found
        is_line = (not index or previous.block != clause.block) and clause.form != "row"
        return LABEL.match(clause.text) if is_line and not clause.text.endswith(".") else None

    def _region(self, index: int) -> list[Part]:
        home = self._parts[index].clause.sections

        def belongs(part: Part) -> bool:
            sections = part.clause.sections
            # A bold sentence inside a template is easily taken for a heading.
            is_stray = bool(sections) and sections[-1].title.endswith((".", ":")) and not sections[-1].number
            return (sections[: len(home)] == home or is_stray) and not self._label_at(part.index)

        return [self._parts[index], *takewhile(belongs, self._parts[index + 1 :])]

    def _labelled(self, region: list[Part], heading: re.Match[str]) -> list[Found]:
        clause = region[0].clause
        parts = region[1:] if heading.string == clause.text else region
        subject, rest = _subject_in(parts)
        body = _after_cue(rest) or _from_greeting(rest) or list(_past_envelope(rest))
        first = body[0] if body else None
        lead = " ".join(part.text for part in parts if first is None or part.index < first.index)
        lead += f" {first.before}" if first else ""
        is_letter = subject or (first and GREETING.match(first.text.lstrip(QUOTES)))
        # What is nearest to the template, and is said first, counts most.
        hints = [
            heading.string.partition("(")[2],
            lead,
            *(each.title for each in reversed(clause.sections) if each.title != heading.string),
            heading.string,
        ]
        medium = (
            "mail" if is_letter else next(filter(None, (next(iter(_media_in(each)), None) for each in hints)), None)
        )
        if _IS_A_FILE.search(f"{heading[1]} {lead}") or medium is None or not (body or subject):
            self.left_out.append(
                LeftOut(clause, f"{heading[1]} is not said to be a mail, a post, a ticket or an event.")
            )
            return []
        found: list[Found] = []
        variants = _variants(body, heading[2] or "")
        if len(variants) > 1:
            subject = None  # They share it, so it tells none from another.
        for title, own in variants:
            text = own and (letter_from(own) if medium == "mail" else post_from(own, is_labelled=True))
            doubt = "a variant gives only a part of its message" if found else ""
            found.append(Found(medium, subject, text, lead, heading[1], title, doubt))
        return found

    def _inline(self, part: Part) -> Iterator[Found]:
        text, position = part.text, 0
        cues = sorted([*_SUBJECT.finditer(text), *_TITLE.finditer(text)], key=re.Match.start)
        for cue in cues:
            if cue.start() >= position and (found := self._titled(part, cue)):
                yield found
                if found.parts[-1].index > part.index:
                    return
                position = found.parts[-1].end
        for opening in _OPENING.finditer(text):
            if opening.end() >= position and (found := self._opened(part.cut(opening.end()))):
                yield found
                if found.parts[-1].index > part.index:
                    return
                position = found.parts[-1].end

    def _titled(self, part: Part, cue: re.Match[str]) -> Found | None:
        """A subject, with the body that follows it, or the title of an event or a ticket."""
        subject = subject_at(part.cut(cue.end()))
        if subject is None or _SUBJECT.match(subject.text) or _EXAMPLE.search(part.text[: cue.start()]):
            return None
        lead = self._lead(subject, blocks=3)
        if cue.re is _TITLE:
            medium = _medium_in(subject.before)
            is_template = medium in ("ticket", "event") and PLACEHOLDER.search(subject.text)
            return Found(medium, subject, lead=lead) if medium and is_template else None
        rest = [Part(part.clause, part.index, subject.end, part.end), *self._following(part)]
        body = _after_cue(rest[:3], rest) or _from_greeting(rest[:2], rest)
        if body and not (body[0].text[:1] in QUOTES or GREETING.match(body[0].text)):
            body = []  # The handbook only describes the body.
        is_quoted = subject.before[-1:] in QUOTES and len(subject.text.split()) > 2
        is_prescribed = body or is_quoted or (PLACEHOLDER.search(subject.text) and not subject.text[0].islower())
        return Found("mail", subject, letter_from(body) if body else [], lead) if is_prescribed else None

    def _opened(self, part: Part) -> Found | None:
        """A letter or a post that starts just here."""
        words = part.text.lstrip(QUOTES)
        is_quoted, is_letter = words != part.text, bool(GREETING.match(words))
        lead = self._lead(part, blocks=1)
        is_announced = _SAYS_FORMAT.search(lead) or (lead.rstrip().endswith(":") and CHANNEL.search(lead[-40:]))
        marker = MARKER.match(words) or CHOICE_OF_MARKERS.match(words)
        is_marked = marker if part.start or part.clause.marker is None else None
        is_dictated = is_quoted and _DICTATES.search(lead)
        if _EXAMPLE.search(lead) or not (
            is_marked or is_letter or is_dictated or (is_announced and words[:1].isupper())
        ):
            return None
        # An instruction such as `Post to #payments:` or `Step 2:` comes before the template.
        if not (is_quoted or is_letter) and re.match(rf"[^\[]*(?:{CHANNEL.pattern}|\bPost\b|^Step \d)[^\[]*:", words):
            return None
        if _ENVELOPE.match(words) and not is_marked:
            return None
        parts = [part, *self._following(part)]
        body = letter_from(parts) if is_letter else post_from(parts, is_labelled=False)
        if not body or not any(PLACEHOLDER.search(each.text) for each in body[: 3 if is_letter or is_quoted else 2]):
            return None
        medium = _medium_in(lead)
        titles = "".join(each.title for each in part.clause.sections[-1:])
        if is_letter and _IS_SPOKEN.search(f"{titles} {lead[-80:]}") and medium != "mail":
            self.left_out.append(LeftOut(part.clause, "These words are to be spoken."))
            return None
        if not any(pattern.search(lead) for pattern in _MEDIA.values()):
            lead = self._lead(part, blocks=3)
            medium = "mail" if is_letter else _medium_in(lead)
            if not is_letter and (is_marked or (is_announced and medium != "mail")) and not CHANNEL.search(lead):
                # In a list of formats, only the section's start says what they are for.
                opening = self._opening_of(part)
                medium = "chat" if _media_in(opening)[:1] == ["chat"] or self._follows_a_post(part) else medium
                lead = f"{titles} {lead}"
        if is_marked and CHANNEL.search(lead):
            medium = "chat"
        if medium != ("mail" if is_letter else "chat") and not (medium in ("mail", "ticket") and is_quoted):
            if is_quoted or is_announced or (is_marked and " " in is_marked[0].strip()):
                self.left_out.append(
                    LeftOut(part.clause, "These words are not said to be for a mail, a post or a ticket.")
                )
            return None
        return Found(medium, None, body, lead)

    def _shown_below(self, part: Part) -> list[Found]:
        """A post in a paragraph of its own, perhaps under a caption, after "post it with the template below"."""
        clause = part.clause
        near = self._parts[max(part.index - 3 * _LOOKS_AHEAD, 0) : part.index]
        earlier = [each for each in near if each.clause.sections == clause.sections]
        pointer = next((each for each in reversed(earlier) if _POINTS_BELOW.search(each.text)), None)
        if pointer is None or _medium_in(pointer.text) != "chat" or clause.form == "row":
            return []
        above = earlier[-1]
        has_caption = above.text.endswith(":") and len(above.text.split()) <= _LONGEST_CAPTION
        # The first such post follows the pointer's paragraph. A later one needs a caption.
        before = earlier[-2] if has_caption and above is not pointer else above
        is_next = before.clause.block == pointer.clause.block
        is_another = has_caption and self._last is not None and self._last.lead == pointer.text
        if above.clause.block == clause.block or not (is_next or is_another) or _EXAMPLE.search(above.text):
            return []
        if not PLACEHOLDER.match(part.text) and not (has_caption and PLACEHOLDER.search(part.text)):
            return []
        body = post_from([part, *self._following(part)], is_labelled=False)
        return [Found("chat", None, body, pointer.text, title=above.text.rstrip(":") if has_caption else "")]

    def _opening_of(self, part: Part) -> str:
        """The title and the first sentence of its section."""
        sections = part.clause.sections
        first = next(each for each in self._parts if each.clause.sections == sections)
        return " ".join([*(each.title for each in sections[-1:]), first.text])

    def _follows_a_post(self, part: Part) -> bool:
        last = self._last
        return last is not None and last.medium == "chat" and last.clause.sections == part.clause.sections

    def _following(self, part: Part) -> list[Part]:
        later = self._parts[part.index + 1 : part.index + 100]
        return list(takewhile(lambda each: each.clause.sections == part.clause.sections, later))

    def _lead(self, part: Part, blocks: int) -> str:
        """What stands before it in its clause. At a clause's start, or with several `blocks`, earlier clauses too."""
        clause = part.clause
        if clause.form == "row":
            return f"{clause.lead_in or ''} | {part.before}"
        if part.before.strip(QUOTES + " ") and blocks == 1:
            return part.before
        earlier = [
            each.text
            for each in self._parts[max(part.index - (1 if blocks == 1 else 4), 0) : part.index]
            if each.clause.sections == clause.sections and each.clause.block >= clause.block - blocks
        ]
        title = [clause.sections[-1].title] if clause.sections and not earlier else []
        return " ".join([*title, *earlier, part.before])


def _medium_in(text: str) -> Medium | None:
    """The medium that is named last."""
    return next(reversed(_media_in(text)), None)


def _media_in(text: str) -> list[Medium | None]:
    """In their order. None stands for what is no message, such as a note or a call."""
    named = {found.start(): medium for medium, pattern in _MEDIA.items() for found in pattern.finditer(text)}
    return [named[start] for start in sorted(named)]


def _variants(body: Sequence[Part], title: str) -> list[tuple[str, list[Part]]]:
    """Each body with its title. A caption such as `SHORT VARIANT` starts another, to be sent in place of the first."""
    bodies: list[tuple[str, list[Part]]] = [(title, [])]
    for part in body:
        if bodies[0][1] and (caption := _VARIANT.match(part.text)):
            bodies.append((caption[1], []))
        else:
            bodies[-1][1].append(part)
    others = [(caption, list(_past_envelope(parts))) for caption, parts in bodies[1:]]
    return [bodies[0], *(each for each in others if each[1])]


def _subject_in(parts: Sequence[Part]) -> tuple[Part | None, list[Part]]:
    """The subject, and what follows it."""
    for number, part in enumerate(parts[:_LOOKS_AHEAD]):
        cue = _SUBJECT.search(part.text) or re.match(r"Subject \| ", part.text)
        if cue and (subject := subject_at(part.cut(cue.end()))):
            rest = part.cut(subject.end + len(subject.after) - len(subject.after.lstrip(f" .{QUOTES}")))
            return subject, [*([rest] if rest.text else []), *parts[number + 1 :]]
    return None, list(parts)


def _after_cue(near: Sequence[Part], parts: Sequence[Part] | None = None) -> list[Part]:
    """What follows `Body:`, if that is in one of the `near` parts."""
    for number, part in enumerate(near[:_LOOKS_AHEAD]):
        if GREETING.match(part.text):
            break
        if cue := _BODY.search(part.text) or re.match(r"Body \| ", part.text):
            return [each for each in (part.cut(cue.end()), *(parts or near)[number + 1 :]) if each.text]
    return []


def _from_greeting(near: Sequence[Part], parts: Sequence[Part] | None = None) -> list[Part]:
    for number, part in enumerate(near[: 2 * _LOOKS_AHEAD]):
        if GREETING.match(part.text.lstrip(QUOTES)):
            return list((parts or near)[number:])
    return []


def _past_envelope(parts: Sequence[Part]) -> Iterator[Part]:
    """Skips the lines that say where and when to send it, each with the rest of its paragraph's instructions."""
    for number, part in enumerate(parts):
        above = parts[number - 1]
        goes_on = number > 0 and part.clause.block == above.clause.block and above.text.endswith(".")
        is_instruction = goes_on and part.text.endswith(".") and not PLACEHOLDER.search(part.text)
        # A conversion may break an instruction in the middle of its sentence.
        is_its_end = number > 0 and above.text[-1:].isalnum() and re.fullmatch(r"\(?[a-z][^\[]*\.", part.text)
        if not (_ENVELOPE.match(part.text) or is_instruction or is_its_end):
            yield from parts[number:]
            return
