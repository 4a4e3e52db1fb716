"""Forms whose text is a template in the handbook. The lock pins it, so an edited handbook cannot change a rule."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.office.settings import FormSettings
from stopgo.office.words import Words, phrase_of
from stopgo.parsers.handbooks import read_handbook
from stopgo.parsers.handbooks.citing import cited_words, find_cited
from stopgo.parsers.handbooks.clauses import fingerprint
from stopgo.policy.config import Config
from stopgo.policy.lock import Pinned, cited_in
from stopgo.policy.problems import PolicyError
from stopgo.policy.toml import TomlFile

_PLACEHOLDER = re.compile(r"\[([^\[\]]*)\]|<([^<>]*)>|\{+([^{}]*)\}+|_{3,}")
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
                forms[name] = _from_template(form, form.template, sentences_of(form.template))
        except StopgoError as error:
            raise PolicyError(toml.problem(("forms", name, "template"), str(error))) from None
    return replace(config, forms=forms)


def _from_template(form: FormSettings, cite: str, sentences: Sequence[str]) -> FormSettings:
    if form.text is not None:
        raise StopgoError("Give a form either `text` or `template`.")
    subject, body = None, []
    for sentence in sentences:
        if subject is None and (found := _SUBJECT.match(sentence)):
            # What stands before the subject tells when to use the template.
            subject, body = found[1], [found[2]] if found[2] else []
        elif not _ENVELOPE.match(sentence):
            body.append(sentence)
    text = _part(form, "\n".join(body))
    labels = {phrase_of(label): slot for label, slot in form.placeholders.items()}
    present = [_label(found) for found in _PLACEHOLDER.finditer(f"{subject or ''}\n{text}")]
    for label in (label for label in form.placeholders if phrase_of(label) not in map(phrase_of, present)):
        raise StopgoError(f"The template `{cite}` has no placeholder `{label}`.{did_you_mean(label, present)}")
    own_subject = _with_slots(subject, labels) if subject else None
    cites = "; ".join(dict.fromkeys([*cited_in(form.cite), cite]))
    return replace(form, text=_with_slots(text, labels), subject=form.subject or own_subject, cite=cites)


def _part(form: FormSettings, text: str) -> str:
    """From the words of `starts` up to those of `ends`. With `starts` alone, it is the rest of that sentence."""
    if form.starts is not None:
        text = text[_position(form.starts, text, "starts") :]
        if form.ends is None:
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


def _with_slots(text: str, labels: Mapping[tuple[str, ...], str]) -> str:
    def slot(found: re.Match[str]) -> str:
        return f"{{{labels.get(phrase_of(_label(found)), '')}}}"

    return _PLACEHOLDER.sub(slot, text)


def _label(found: re.Match[str]) -> str:
    return found[1] or found[2] or found[3] or ""
