"""Where the handbook sends each template, and which channels it closes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from stopgo.authoring.draft.lifting.extents import MARKER
from stopgo.authoring.draft.lifting.finding import CHANNEL, LABEL
from stopgo.authoring.draft.lifting.tables import squeezed
from stopgo.authoring.draft.lifting.values import Found
from stopgo.authoring.survey import Survey
from stopgo.office.settings import RecipientSettings
from stopgo.office.words import Words, phrase_of
from stopgo.parsers.handbooks.clauses import Clause

ANY_PERSON = "*@*"
ONCE = re.compile(
    r"(?i)\b(?:only once|once only|(?:not|never) (?:re-?send|re-?post|.*\b(?:twice|more than once|a second time)))\b"
)
_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_DIRECT = re.compile(r"\bDMs?\b|(?i:\bdirect (?:\w+ )?messages?\b)")
_HANDLE = re.compile(r"(?:DM|(?i:message))(?: to)?:? @([\w.-]*\w)")
_NEGATED = re.compile(r"(?i)\b(?:do not|don't|never|must not|not posted)\b.*?(?:\. |$)")
_COPIES = re.compile(r"(?i)\b(?:b?cc|copy|copying)\b.*")
_SENDS = re.compile(r"(?i)\b(?:send|sends|e-?mail|reply|forward|use|using|post|notify)\b")
_CLOSED = re.compile(
    rf"(?i:^(?:[\w ]{{0,30}} )?(?:never|do not|don't|must not|may not) (?:post|write)(?: anything)? (?:in|to)) "
    rf"(?:the )?({CHANNEL.pattern})(?: channel)?(?:\.?$| [\u2014\u2013-] |[;,] (?:it|that|this|which) )"
    rf"|^({CHANNEL.pattern})(?i: is | \| (?:.*[|(.;\u2014\u2013-] ?)?)"
    r"(?i:read[- ]only|(?:do not|never) post(?: here)?)(?:[.)]| \||$)"
)
_ONLY = re.compile(
    rf"({CHANNEL.pattern}) (?:takes|accepts|gets|is for) only |({CHANNEL.pattern}) is (?:only|reserved) for "
    rf"|^(?i:post only |only )(?=.* (?:in|to) ({CHANNEL.pattern})\.?$)|^({CHANNEL.pattern}) \| (?i:only )"
)


class Destinations:
    """Reads destinations from all of the handbooks' clauses, and holds them against the survey."""

    def __init__(self, clauses: Sequence[Clause], survey: Survey) -> None:
        self._clauses = clauses
        self._people = survey.people
        self._channels = {squeezed(each.name): each.name for each in survey.channels if each.name and not each.members}

    def references(self, found: Found) -> list[Clause]:
        """The clauses elsewhere that name the template by its label."""
        if not found.label:
            return []
        kind, number = found.label.split()[-2:]
        # `A-2` is a name by itself, and `2` is not.
        named = re.compile(rf"(?:(?i:{kind})s? {'|' if '-' in number else ''})(?<![\w-]){re.escape(number)}(?![\w-])")
        own = {part.clause for part in found.parts}
        return [each for each in self._clauses if named.search(each.text) and each not in own and not _is_heading(each)]

    def of(self, found: Found) -> tuple[list[str], str]:
        """Who may get it, or else why that is not known."""
        leads = [each.lead for each in (found, *found.restated)]
        references = [each.text for each in self.references(found)]
        if found.medium == "chat":
            # A list of templates says something else of each.
            number = found.label.rpartition(" ")[2]
            references = [each for text in references for each in text.split("; ") if number in each]
            leads = [*leads, *filter(None, [found.title])]
            return self._in_chat(found, list(map(self._marked, leads)), list(map(self._marked, references)))
        if found.medium != "mail":
            return [], ""
        envelope = re.search(r"\b(?:To|TO|Recipients?): (.*?)(?= [A-Z][A-Za-z ]{1,12}:|$)", found.lead)
        orders = [envelope[1]] if envelope else self._orders(found)
        if not envelope and not found.label:
            orders = [re.split(r"\. (?=[A-Z])", each.strip())[-1] for each in leads]
        named = [self._addressees(each, is_envelope=bool(envelope)) for each in orders]
        if not named or not all(named):
            return [], "The handbook gives no address for it, so the form may go to anyone."
        return list(dict.fromkeys(address for each in named for address in each)), ""

    def limited(self, forms: Mapping[str, Found], used: set[str]) -> Iterator[tuple[str, Clause, RecipientSettings]]:
        """The channels that take nothing, or only some forms. `used` are those to which a form goes."""
        for clause in self._clauses:
            if any(LABEL.match(each.title) for each in clause.sections):
                continue  # There, a ban is about that template alone.
            match = _CLOSED.search(clause.text) or _ONLY.search(clause.text)
            channel = match and self._channel(next(filter(None, match.groups())))
            if not match or not channel:
                continue
            names = [name for name, found in forms.items() if found.medium == "chat" and self._names(clause, found)]
            if names if match.re is _ONLY else channel not in used:
                yield channel, clause, RecipientSettings(forms=names if match.re is _ONLY else [])

    def _names(self, clause: Clause, found: Found) -> bool:
        marker = re.match(r"\[?([A-Z][A-Z\d -]{4,}[A-Z])\b", found.text)
        return clause in self.references(found) or bool(marker and marker[1] in clause.text)

    def _in_chat(self, found: Found, leads: list[str], references: list[str]) -> tuple[list[str], str]:
        # The handbook may send the same words elsewhere in a clause that only names them.
        own = {part.clause for each in (found, *found.restated) for part in each.parts}
        others = (
            [] if found.label else [each.text for each in self._clauses if each not in own and self._names(each, found)]
        )
        if not found.label:
            leads = [_nearest(each) for each in leads]
        if not any(CHANNEL.search(each) or _DIRECT.search(each) for each in (*leads, *references)):
            leads = self._implied(found)
        texts = [_NEGATED.sub("", each) for each in (*leads, *references, *others)]
        written = [name for text in texts for name in CHANNEL.findall(text)]
        channels = [self._channel(name) for name in written]
        if None in channels:
            return [], f"The chat server has no channel {written[channels.index(None)]}, so the form may go anywhere."
        people = [who for text in texts for who in self._directly(text)]
        if people and not all(CHANNEL.search(each) or _DIRECT.search(each) for each in references):
            people = [ANY_PERSON]  # Such a clause may send it to someone else.
        if not channels and people and ANY_PERSON in people:
            return ["*", "not:#*"], ""
        to = [*filter(None, channels), *([ANY_PERSON] if ANY_PERSON in people else people)]
        if not to or not any([*leads, *references]):
            return [], "The handbook gives no channel beside it, so the form may go anywhere."
        return list(dict.fromkeys(to)), ""

    def _marked(self, text: str) -> str:
        """With `#` before each of the server's channels that it names without one."""

        def marked(found: re.Match[str]) -> str:
            return f"#{found[0]}" if squeezed(found[0]) in self._channels else found[0]

        return re.sub(r"(?<![\w#@.-])[a-z]+(?:-[a-z\d]+)+(?![\w@])", marked, text)

    def _implied(self, found: Found) -> list[str]:
        """The rows of tables that give a channel for its marker's words, and the one channel of its section."""
        marker = MARKER.match(found.text)
        words = " ".join(phrase_of(marker[0] if marker else found.title))
        rows = [
            each.text
            for each in self._clauses
            if each.form == "row" and " " in words and f" {words}" in f" {' '.join(phrase_of(each.text))}"
        ]
        section = " ".join(each.text for each in self._clauses if each.sections == found.clause.sections)
        channels = set(CHANNEL.findall(_NEGATED.sub("", section)))
        return [*filter(CHANNEL.search, rows), *(channels if len(channels) == 1 else ())]

    def _directly(self, text: str) -> list[str]:
        """Those who get it as a direct message."""
        handles = _HANDLE.findall(text)
        if len(handles) < len(_DIRECT.findall(text)):
            return [ANY_PERSON]
        by_handle = {squeezed(each.address.partition("@")[0]): each.address for each in self._people if each.address}
        return [by_handle.get(squeezed(each), ANY_PERSON) for each in handles]

    def _orders(self, found: Found) -> list[str]:
        """The clauses that say whom to send it to. A bare `Use Template 3.` goes with the sentence before it."""
        orders = []
        for clause in self.references(found):
            before = self._clauses[self._clauses.index(clause) - 1]
            if clause.text == f"Use {found.label}." and before.block == clause.block:
                orders.append(before.text)
            elif _SENDS.search(clause.text) and (" to " in clause.text or not ONCE.search(clause.text)):
                orders.append(clause.text)
        return orders

    def _addressees(self, order: str, *, is_envelope: bool) -> list[str]:
        """The addresses after `to` or `email`, if the sentence names no other recipient."""
        order = _COPIES.sub("", order)
        if is_envelope:
            return [] if "[" in order else _ADDRESS.findall(order)
        given = re.findall(rf"(?:\bto|[Ee]-?mail|\band|\bor) ({_ADDRESS.pattern})", order)
        words = Words(_ADDRESS.sub("", order))
        has_others = any(words.holds(phrase_of(each)) for each in ("and the", "or the", "reply"))
        return [] if has_others else given

    def _channel(self, written: str) -> str | None:
        """As the server spells it. A conversion may have lost a hyphen or a letter."""
        if not self._channels:
            return None if "=" in written else written.replace(" ", "")
        name = squeezed(written)
        close = [name] if name in self._channels else get_close_matches(name, self._channels, n=2, cutoff=0.88)
        return f"#{self._channels[close[0]]}" if len(close) == 1 else None


def _nearest(lead: str) -> str:
    """The last sentence of it that names a place."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", lead)
    return next((each for each in reversed(sentences) if CHANNEL.search(each) or _DIRECT.search(each)), "")


def _is_heading(clause: Clause) -> bool:
    return bool(LABEL.match(clause.text)) and not clause.text.endswith(".")
