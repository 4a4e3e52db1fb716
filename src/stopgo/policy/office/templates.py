"""Forms whose text is a template in the handbook. The lock pins it, so an edited handbook cannot change a rule."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.office.settings import FormSettings
from stopgo.office.words import Words, phrase_of
from stopgo.parsers.handbooks import read_handbook
from stopgo.parsers.handbooks.citing import cited_words, find_cited, is_clause_id
from stopgo.parsers.handbooks.clauses import fingerprint
from stopgo.policy.config import Config
from stopgo.policy.lock import Pinned, cited_in
from stopgo.policy.problems import PolicyError
from stopgo.policy.toml import TomlFile

GAP = "..."
"""Among a template's citations it stands for any text, and in a subject for the words between the first and last."""
_BRACKETS = r"\[((?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*\])*\])*)\]"
# Letters that touch a placeholder, as in `[dose]mg`, become one word with its value.
PLACEHOLDER = re.compile(
    rf"(?:\b[^\W_]{{1,3}})?{_BRACKETS}(?:[a-z]{{1,3}}\b)?|<([^<>]*)>|\{{+([^{{}}]*)\}}+|_{{3,}}"
    r"|\b([A-Z]+(?:_[A-Z]+)+)\b(?!:)|(?<![\w.\]])(@\w+(?:[.-]\w+)*)"
)
_SUBJECT = re.compile(r"(?i)subject(?: line)?:\s*(.*?)\s*(?:body:\s*(.*))?$")
_ENVELOPE = re.compile(r"(?i)(?:to|from|cc|bcc|channel):|body:$")


def with_templates(
    config: Config, toml: TomlFile, folder: Path, pinned: Mapping[str, Pinned], *, accepting: bool
) -> Config:
    """Each such form with its `text` and `subject`. While `accepting`, the handbook is read as it now is."""
    handbooks = cache(lambda: [read_handbook(folder / name) for name in config.handbook.files])

    def sentences_of(cite: str) -> Sequence[str]:
        old = pinned.get(cite)
        if old and old.sentences and not (accepting and config.handbook.files):
            return old.sentences
        if not config.handbook.files:
            raise StopgoError('The template is in no handbook that is named. Add [handbook] files = ["FILE"].')
        found = cited_words(cite, find_cited(handbooks(), cite))
        if old and not accepting and old.fingerprint != fingerprint(found):
            raise StopgoError(f"The template `{cite}` has changed since it was accepted. Run `stopgo accept`.")
        return found

    forms = dict(config.forms)
    for name, form in config.forms.items():
        try:
            if form.template is not None:
                forms[name] = from_template(form, sentences_of)
        except StopgoError as error:
            raise PolicyError(toml.problem(("forms", name, "template"), str(error))) from None
    return replace(config, forms=forms)


def from_template(form: FormSettings, sentences_of: Callable[[str], Sequence[str]]) -> FormSettings:
    """The form with the words of its template. Raises StopgoError."""
    if form.text is not None:
        raise StopgoError("Give a form either `text` or `template`.")
    cites = cited_in(form.template)
    if not set(cites) - {GAP}:
        raise StopgoError("`template` cites nothing. Give a section's number or title, or a clause's id.")
    sentences = [sentence for cite in cites for sentence in _sentences(cite, sentences_of)]
    subject, text = _subject_and_text(form, cites, sentences)
    present = [label_of(found) for found in PLACEHOLDER.finditer(f"{subject or ''}\n{text or ''}")]
    for label in (label for label in form.placeholders if phrase_of(label) not in map(phrase_of, present)):
        fix = did_you_mean(label, present)
        raise StopgoError(f"The template `{form.template}` has no placeholder `{label}`.{fix}")
    return replace(
        form,
        text=with_slots(text, form.placeholders) if text else None,
        subject=with_slots(subject, form.placeholders) if subject else form.subject,
        cite="; ".join(each for each in dict.fromkeys([*cited_in(form.cite), *cites]) if each != GAP),
    )


def with_slots(text: str, placeholders: Mapping[str, str]) -> str:
    """A placeholder's setting names its slot. One in brackets gives fixed words instead."""
    labels = {phrase_of(label): slot for label, slot in placeholders.items()}

    def slot(found: re.Match[str]) -> str:
        name = labels.get(phrase_of(label_of(found)), "")
        return name if name.startswith("[") else f"{{{name}}}"

    return PLACEHOLDER.sub(slot, text)


def label_of(found: re.Match[str]) -> str:
    return next(filter(None, found.groups()), "")


def _sentences(cite: str, sentences_of: Callable[[str], Sequence[str]]) -> Sequence[str]:
    if cite == GAP:
        return ["{}"]
    # A clause is pinned with its table's header or its list's lead-in, which is no part of the template.
    return sentences_of(cite)[-1:] if is_clause_id(cite) else sentences_of(cite)


def _subject_and_text(form: FormSettings, cites: list[str], sentences: list[str]) -> tuple[str | None, str | None]:
    """The subject is None if the form gives its own."""
    whole = "\n".join(sentences)
    if isinstance(form.subject, str) and f" {GAP} " in form.subject:
        subject, rest = _excerpt(form.subject, whole)
        return subject, None if form.starts is None else _part(form, rest, is_listed=len(cites) > 1)
    if len(cites) > 1 or (form.starts and is_clause_id(cites[0])):
        return None, _part(form, whole, is_listed=True)
    own_subject, body = None, []
    for sentence in sentences:
        if own_subject is None and (found := _SUBJECT.match(sentence)):
            # What stands before the subject tells when to use the template.
            own_subject, body = found[1], [found[2]] if found[2] else []
        elif not _ENVELOPE.match(sentence):
            body.append(sentence)
    return None if form.subject else own_subject, _part(form, "\n".join(body), is_listed=False)


def _excerpt(setting: str, text: str) -> tuple[str, str]:
    """What `FIRST ... LAST` stands for, and the text after it. A `{}` at the start stays there."""
    first, _, last = setting.removeprefix("{} ").partition(f" {GAP} ")
    found = re.search(f"{re.escape(first)}.*?{re.escape(last)}", text)
    if found is None:
        raise StopgoError(f"No line of the template has `{first}` and then `{last}`. Copy the subject's words exactly.")
    return ("{} " if setting.startswith("{} ") else "") + found[0], text[found.end() :]


def _part(form: FormSettings, text: str, *, is_listed: bool) -> str:
    """From the words of `starts` up to those of `ends`. With `starts` alone, a section gives one sentence."""
    if form.starts is not None:
        text = text[_position(form.starts, text, "starts") :]
        if form.ends is None and not is_listed:
            return text.partition("\n")[0]
    return text if form.ends is None else text[: _position(form.ends, text, "ends")].rstrip()


def _position(marker: str, text: str, setting: str) -> int:
    """The marker as it is written, or else its words in any case."""
    if marker in text:
        return text.index(marker)
    words = Words(text)
    for start in words.find(phrase_of(marker)) if words.text == text else ():
        return words.starts[start]
    raise StopgoError(f"The template does not have `{marker}`, which `{setting}` names. Copy its first words exactly.")
