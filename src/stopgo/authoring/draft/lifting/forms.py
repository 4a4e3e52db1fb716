"""Turns the templates that were found into forms, and decides how strictly each is held."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass

from msgspec.structs import replace

from stopgo.authoring.draft.lifting.citing import Citer
from stopgo.authoring.draft.lifting.destinations import ONCE, Destinations
from stopgo.authoring.draft.lifting.extents import CHOICE_OF_MARKERS, MARKER, is_whole
from stopgo.authoring.draft.lifting.tables import Table, Tables, free_name, squeezed
from stopgo.authoring.draft.lifting.values import Found, LeftOut
from stopgo.core.shapes import is_plain_name
from stopgo.office.forms import uses_in
from stopgo.office.settings import FormSettings, listed
from stopgo.office.tables import SLOT
from stopgo.office.words import Phrase, Words, phrase_of
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.config import Config
from stopgo.policy.office.shapes import ACTION_FACTS, RECORD_FACTS
from stopgo.policy.office.templates import PLACEHOLDER, label_of, with_slots

_ADAPTED = re.compile(
    r"(?i)(?<!not )(?<!never )\b(?:modif(?:y|ied)|adapt(?:ed)?|reword(?:ed)?|customi[sz]ed?|adjust(?:ed)?)\b"
)
_IS_A_GUIDE = re.compile(r"(?i)\b(?:sample|example|suggested|such as|similar to|as a guide)\b")
_CHOICE = re.compile(r"(?<=[A-Za-z]) / (?=[A-Za-z])|\b(?:YES/NO|Y/N|e\.g\.|YYYY|N{3,}|X{3,})\b| OR ")
_GARBLED = re.compile(r"\b[A-Za-z]*[a-z][=&\ufffd\d][a-z]{2,}\b")
_REPLIES = re.compile(r"(?i)\breply (?:to|using|with)\b|\breplying\b")
_ADDS = re.compile(r"(?i)\b(?:add|adding|append|create|enter|new)\b")
_MANY_GARBLED = 20


@dataclass(frozen=True)
class Form:
    """A lifted form, as it is written and as it loads."""

    name: str
    found: Found
    written: FormSettings
    loaded: FormSettings
    tables: tuple[Table, ...]
    is_alone: bool = True
    """Whether its text, filled in, is no other form."""

    def filled(self) -> tuple[str, str]:
        """Its subject and body, with a value in each slot."""
        subject, text = ("".join(listed(each)) for each in (self.loaded.subject, self.loaded.text))
        return SLOT.sub(_sample, subject.removeprefix("{} ")), SLOT.sub(_sample, text)

    def reworded(self) -> tuple[str, str] | None:
        """With one word changed, so that it is still recognised. None if its few words are all that mark it."""
        subject, text = self.filled()
        words = Words(text or subject)
        for start, end in list(zip(words.starts, words.ends, strict=True))[::-1][:30]:
            changed = f"{words.text[:start]}otherwise{words.text[end:]}"
            other = (subject, changed) if text else (changed, text)
            uses = uses_in({self.name: self.loaded}, *other)
            if uses and not any(use.is_exact for use in uses):
                return other
        return None


def _sample(slot: re.Match[str]) -> str:
    return sample_for(slot[1])


def sample_for(slot: str) -> str:
    return "Sample" if "." in slot else "Z-9" if slot else "x"


class FormLifter:
    """Makes the forms. `left_out` says what is missing from them."""

    def __init__(
        self, clauses: Sequence[Clause], citer: Citer, tables: Tables, destinations: Destinations, config: Config
    ) -> None:
        self._citer = citer
        self._tables = tables
        self._destinations = destinations
        self._config = config
        self._taken = {*ACTION_FACTS, *RECORD_FACTS, *(each.name for each in tables.all)}
        self._taken |= {*config.records, *config.forms, *config.actions, *config.signoffs, *config.holds}
        self._is_garbled = sum(len(_GARBLED.findall(each.text)) for each in clauses) > _MANY_GARBLED
        self._additions = [each.text for each in clauses if _ADDS.search(each.text)]
        self.left_out: list[LeftOut] = []

    def forms(self, templates: Sequence[Found]) -> list[Form]:
        usable = [each for each in templates if self._is_usable(each)]
        distinct = [each for found in _merged(usable) for each in _for_each_marker(found)]
        subjects = [each.subject.text for each in distinct if each.subject]
        forms = [form for each in distinct if (form := self._form(each, subjects))]
        seen_as = {}
        for form in forms:
            rivals = {each.name: each.loaded for each in forms if each.found.medium == form.found.medium}
            seen_as[form.name] = {use.name for use in uses_in(rivals, *form.filled())} - {form.name}
        return [
            _settled(form, [each for each in forms if form.name in seen_as[each.name]], not seen_as[form.name])
            for form in forms
        ]

    def _is_usable(self, found: Found) -> bool:
        if found.subject and found.body and not (is_whole(found.subject.text) and len(_words(found.subject.text)) > 1):
            found.subject = None
        text = found.text or found.parts[0].text
        is_marked = MARKER.match(text) or CHOICE_OF_MARKERS.match(text)
        cause = ""
        if not is_whole(text):
            cause = "A bracket of the template has no partner, so some of its text may be lost."
        elif len(_words(text)) < (1 if is_marked or found.medium in ("ticket", "event") else 3):
            cause = "The template has too few words of its own to tell it from other messages."
        if cause:
            self.left_out.append(LeftOut(found.clause, cause))
        return not cause

    def _form(self, found: Found, subjects: list[str]) -> Form | None:
        references = self._destinations.references(found)
        if found.subject and found.body:
            # A reply keeps the subject of the mail that it answers.
            is_a_reply = any(_REPLIES.search(each) for each in [found.lead, *(each.text for each in references)])
            if is_a_reply or not _is_distinctive(found.subject.text, subjects):
                found.subject = None
        found.doubt = found.doubt or self._doubt(found, references)
        placeholders, tables = self._placeholders(found)
        to, why_not = self._destinations.of(found)
        own_lead = found.lead if found.label else found.parts[0].before
        form = FormSettings(
            medium=found.medium,
            placeholders=placeholders,
            to=to or None,
            copies="*" if to and found.medium == "mail" and not self._config.directory.inside else "inside",
            once=any(ONCE.search(each) for each in [own_lead, *(each.text for each in references)]),
        )
        # A subject's first words, such as the company's name, also start subjects that are not this form.
        needs_no_marker = found.subject and found.medium == "mail" and _has_common_marker(found.subject.text)
        cited = self._citer.form(found, form, "{} " if needs_no_marker else "")
        if cited is None:
            self.left_out.append(
                LeftOut(found.clause, "No citation gives just the template's words. Write its `text`.")
            )
            return None
        lifted = Form("", found, *cited, tables)
        own = {
            name: each
            for name, each in self._config.forms.items()
            if found.medium in listed(each.medium or found.medium)
        }
        if uses := uses_in(own, *lifted.filled()):
            self.left_out.append(LeftOut(found.clause, f"The policy already has it, as the form `{uses[0].name}`."))
            return None
        if why_not:
            self.left_out.append(LeftOut(found.clause, why_not))
        for table in tables:
            self._tables.use(table)
        return Form(free_name(_name_of(found), self._taken), found, *cited, tables)

    def _doubt(self, found: Found, references: Sequence[Clause]) -> str:
        fixed = PLACEHOLDER.sub("|", "\n".join(part.text for part in found.parts))
        if self._is_garbled:
            return "the handbook's text has damaged words"
        if found.medium in ("ticket", "event"):
            return "tickets and events often say more or less than their template"
        if _CHOICE.search(fixed):
            return "it has a choice or a pattern outside brackets"
        if _IS_A_GUIDE.search(f"{found.title} {found.lead[-100:]}"):
            return "the handbook gives it as an example"
        if adapted := next((each for each in references if _ADAPTED.search(each.text)), None):
            return f"{adapted.id} has it reworded"
        if any(_words(each.text) != _words(found.text) for each in found.restated):
            return "the handbook words it in several ways"
        return ""

    def _placeholders(self, found: Found) -> tuple[dict[str, str], tuple[Table, ...]]:
        """Ties a key to its record, and with it the record's other names. Any other value may rightly differ."""
        texts = [found.subject.text if found.subject else "", found.text]
        named = dict([*_fixed_label(texts[0]), *_fixed_label(texts[1], in_any_case=found.medium != "mail")])
        if markers := CHOICE_OF_MARKERS.match(found.text):
            named[markers[1]] = f"[{found.choice}]"
        labels = {phrase_of(label_of(each)): label_of(each) for text in texts for each in PLACEHOLDER.finditer(text)}
        tables = {label: table for label in labels.values() if (table := self._tables.keyed_by(label))}
        for key, table in tables.items():
            named[key] = table.name
            # A message about a new record may come before its row, and would agree with nothing.
            if any(table in self._tables.named_in(each) for each in self._additions):
                continue
            names = {
                squeezed(table.columns.get(each, "")): each for each in table.settings.aliases if table.is_text(each)
            }
            for label in (each for each in labels.values() if squeezed(each) in names and len(phrase_of(each)) > 1):
                named.setdefault(label, f"{table.name}.{names[squeezed(label)]}")
        return named, tuple(tables.values())


def _settled(form: Form, others: Sequence[Form], is_alone: bool) -> Form:
    """Loosens a form, so that it stops none of the `others`, whose texts it also recognises."""
    written = form.written
    for other in others:
        form.found.doubt = form.found.doubt or f"its words are also in `{other.name}`"
        to = [*listed(written.to), *listed(other.written.to)] if written.to and other.written.to else []
        to = [] if "not:#*" in to and written.to != other.written.to else list(dict.fromkeys(to))
        written = replace(written, to=to or None, once=False)
    if not form.found.doubt and form.reworded() is None:
        form.found.doubt = "its few words are all that mark it"
    written = replace(written, wording="free" if form.found.doubt else "exact")
    return Form(form.name, form.found, written, form.loaded, form.tables, is_alone)


def _fixed_label(text: str, *, in_any_case: bool = False) -> Iterator[tuple[str, str]]:
    """`[ON HOLD] [ID]` starts with a label in brackets, which is no placeholder."""
    found = PLACEHOLDER.match(text)
    if found and text.startswith("[") and (in_any_case or label_of(found).isupper()) and "_" not in found[0]:
        rest = text[found.end() :]
        is_a_value = re.search(r"(?i)\b(?:NAME|ID|NUMBER|DATE|MONTH|YEAR|TYPE|HEADER|SUBHEADER)$", label_of(found))
        if not is_a_value and label_of(found)[:1].isupper() and re.match(r"\s+[^a-z]", rest):
            yield label_of(found), f"[{with_slots(label_of(found), {})}]"


def _words(text: str) -> Phrase:
    """The template's own words."""
    return phrase_of(SLOT.sub(" ", with_slots(text, dict(_fixed_label(text)))))


def _is_distinctive(subject: str, subjects: Sequence[str]) -> bool:
    """Whether no other template's mail would be taken for this one by its subject."""
    words = _words(subject)
    form = FormSettings(subject="{} " + with_slots(subject, dict(_fixed_label(subject))))
    others = [each for each in map(_words, subjects) if each != words]
    return len(subjects) - len(others) == 1 and not any(uses_in({"": form}, " ".join(each), "") for each in others)


def _has_common_marker(subject: str) -> bool:
    """Whether its first words alone would mark a subject, though they are no label of several words in capitals."""
    label = MARKER.match(subject)
    if label and len(phrase_of(label[0])) > 1:
        return False
    head = re.split(r"[:|\u2013\u2014]| - ", subject)[0]
    form = FormSettings(subject=with_slots(subject, dict(_fixed_label(subject))))
    return not PLACEHOLDER.search(head) and bool(uses_in({"": form}, f"{head}: other words", ""))


def _merged(templates: Sequence[Found]) -> list[Found]:
    """Posts with the same marker, and templates with the same words, are one form. Its text is the fullest."""
    groups: dict[object, list[Found]] = {}
    for each in templates:
        marker = MARKER.match(each.text) if each.medium == "chat" and not each.label else None
        words = phrase_of(marker[0]) if marker else tuple(_words(part.text) for part in each.parts)
        groups.setdefault((each.medium, each.label, words), []).append(each)
    merged = []
    for group in groups.values():
        fullest = max(group, key=lambda each: len(_words(each.text)))
        fullest.restated = [each for each in group if each is not fullest]
        merged.append(fullest)
    return merged


def _for_each_marker(found: Found) -> Iterator[Found]:
    """A choice of markers, as in `[PAID / REFUSED]:`, gives a form for each, so that a rule can tell them apart."""
    markers = CHOICE_OF_MARKERS.match(found.text)
    for choice in markers[1].split("/") if markers else [""]:
        chosen = copy(found)
        chosen.choice = choice.strip()
        yield chosen


def _name_of(found: Found) -> str:
    first = found.parts[0].text
    marker = MARKER.match(first)
    if found.choice:
        words = phrase_of(found.choice)
    elif found.title:
        words = phrase_of(re.sub(r"\(.*", "", found.title))
    elif found.subject and not (marker and len(phrase_of(marker[0])) > 1):
        # The first stretch may be the company's name.
        stretches = [phrase_of(each) for each in re.split(r" [\u2013\u2014|-] ", PLACEHOLDER.sub("", first))]
        words = stretches[1] if len(stretches) > 1 and len(stretches[1]) > 1 else _words(first)
    elif marker and len(marker[0]) > 3:
        words = phrase_of(marker[0])
    elif found.medium == "mail" and found.clause.sections:
        words = (*phrase_of(found.label or found.clause.sections[-1].title)[:4], "mail")
    else:
        words = (phrase_of(first) if first.startswith("[") else _words(first))[:3]
    name = "_".join(each for each in words[:5] if each.isascii())
    return name if is_plain_name(name) else f"{found.medium}_{name}".rstrip("_")
