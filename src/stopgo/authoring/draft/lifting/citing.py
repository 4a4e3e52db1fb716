"""Finds the shortest `template`, `starts`, `ends` and `subject` under which a policy loads a template's words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import product

from msgspec.structs import replace

from stopgo.authoring.draft.lifting.values import Found, Part
from stopgo.core.errors import StopgoError
from stopgo.office.settings import FormSettings, listed
from stopgo.office.tables import SLOT
from stopgo.office.templates import template_of
from stopgo.parsers.handbooks.citing import NotFound, cited_words, find_cited
from stopgo.parsers.handbooks.clauses import Clause, Handbook
from stopgo.policy.office.templates import GAP, from_template, with_slots

_LENGTHS = (3, 6, 12, 40)
"""How many words are tried for a setting."""


class Citer:
    """Cites clauses of some handbooks."""

    def __init__(self, handbooks: Sequence[Handbook]) -> None:
        self._handbooks = handbooks
        self._digits = Counter(_digits(clause) for each in handbooks for clause in each.clauses)
        self._ids = Counter(clause.id for each in handbooks for clause in each.clauses)
        self._sentences = cache(lambda cite: cited_words(cite, find_cited(handbooks, cite)))

    def clause(self, clause: Clause, *, short: bool = False) -> str:
        if (short or ";" in clause.id) and self._digits[_digits(clause)] == 1:
            return _digits(clause)
        return clause.id if self._ids[clause.id] == 1 else f"{self._home(clause).name}:{clause.id}"

    def form(self, found: Found, form: FormSettings, subject_prefix: str) -> tuple[FormSettings, FormSettings] | None:
        """The form as it is written, and as it loads. Each try goes through the policy's own loader."""
        subject = subject_prefix + found.subject.text if found.subject else None
        wanted = [_shape(with_slots(each, form.placeholders) if each else None) for each in (subject, found.text)]
        subjects = (
            [None, *(subject_prefix + each for each in _excerpts(found.subject.text))] if found.subject else [None]
        )
        starts = [None, *_openings(found.body[0].text)] if found.body else [None]
        ends = [None, *_openings(self._after(found.body[-1]))] if found.body else [None]
        for cite, own_subject, first, last in product(self._cites(found), subjects, starts, ends):
            written = replace(form, template=cite, subject=own_subject, starts=first, ends=last)
            with suppress(StopgoError, ValueError):
                loaded = from_template(written, self._sentences)
                if [_shape(next(iter(listed(each)), None)) for each in (loaded.subject, loaded.text)] == wanted:
                    return written, loaded
        return None

    def _cites(self, found: Found) -> Iterator[str]:
        parts = list({part.index: part for part in found.parts}.values())
        if len(parts) > 1:
            for name in filter(None, [found.label, found.clause.section]):
                with suppress(NotFound):
                    # An edit anywhere in a cited section is reported, so it should be mostly the template.
                    if ";" not in name and len(self._sentences(name)) <= 2 * len(parts) + 8:
                        yield name
        cites: list[str] = []
        for part in parts:
            cite = self.clause(part.clause, short=bool(cites))
            cites += [GAP, cite] if found.follows_a_gap(part) else [cite]
        yield "; ".join(cites)

    def _after(self, part: Part) -> str:
        if any(map(str.isalnum, part.after)):
            return part.after.lstrip(" .,")
        return "".join(each.text for each in self._home(part.clause).clauses[part.index + 1 : part.index + 2])

    def _home(self, clause: Clause) -> Handbook:
        return next(each for each in self._handbooks if any(clause is other for other in each.clauses))


def _digits(clause: Clause) -> str:
    return clause.id[clause.id.rindex("#") :]


def _shape(text: str | None) -> object:
    """What decides how a text is matched."""
    if not text:
        return None
    template = template_of(text)
    return template.runs, template.slots, len(SLOT.findall(text))


def _openings(text: str) -> list[str]:
    words = text.split(" ")
    return list(dict.fromkeys(filter(None, (" ".join(words[:length]) for length in _LENGTHS))))


def _excerpts(text: str) -> Iterator[str]:
    words = text.split(" ")
    for length in dict.fromkeys([min(2, len(words) // 2), len(words) // 2]):
        yield f"{' '.join(words[:length])} {GAP} {' '.join(words[-length:])}"
