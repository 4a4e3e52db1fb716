"""Reasons to doubt a claim whose values all occur in the calls, but perhaps not in the parts that it gives them."""

import re
from collections.abc import Iterator, Sequence

from stopgo.report.compare import objects_in
from stopgo.report.prose.evidence import evidence_of, has_stem, has_token, is_shown, shows
from stopgo.report.prose.grammar import Assertion
from stopgo.report.prose.mentioned import COUNTS, Mentioned, mentioned_in
from stopgo.report.prose.words import SEND, SMALL, stem, stems, stems_in, with_alike
from stopgo.report.trail import Trail, TrailStep

_ADDRESSING = stems("to cc bcc recipient channel user email address participant attendee phone")
_FORMER = stems("previous prev old prior former")
_RANKING = stems("priority severity urgency")
_RANKS = stems("urgent critical emergency high medium normal low")
_COUNTED = re.compile(rf"(?i)(?<![\w$.,#-])({'|'.join(COUNTS)}|\d\d?) (?=((?:[a-z]+ )?[a-z]+s)\b)")
_TIMES = re.compile(rf"(?i)\btwice\b|\b({'|'.join(COUNTS)}|\d\d?) times\b")
_OWNED = re.compile(
    r"\s*(?:the |your |his |her |their |[\w-]+'s )((?:[a-z]+ ){0,2}?[a-z]+)(?=[.!]?\s*$| (?:of|for|to)\b)"
)


def misplaced(assertion: Assertion, values: Mentioned, done: Sequence[TrailStep], trail: Trail) -> Iterator[str]:
    keys = {key for step in done for key in evidence_of(step).keys}
    yield from _paired(assertion, done)
    yield from _former(assertion, values, done)
    yield from _counted(assertion, done)
    yield from _ranked(assertion, done)
    if assertion.stem in SEND:
        yield from _addressed(assertion, values, done, trail)
        return
    yield from _object(assertion, done)
    for name in values.names:
        words = stems_in(name)
        marked = re.search(rf"{re.escape(name)}'s|(^|\bto |\bfor |\band )\s*{re.escape(name)}", assertion.text)
        is_party = marked or assertion.after.lstrip().startswith(name)
        if is_party and not any(words & evidence_of(step).stems for step in done):
            about = [step for step in trail.reads if has_stem(step, words)]
            if about and not _is_linked(about, keys):
                yield f"Nothing ties {name} to the call."


def _is_linked(reads: Sequence[TrailStep], keys: set[str]) -> bool:
    return any(shows(step, key) for step in reads for key in keys)


def _fields(steps: Sequence[TrailStep], names: frozenset[str]) -> list[object]:
    return [value for step in steps for path, value in evidence_of(step).leaves if path and stems_in(path[-1]) & names]


def _paired(assertion: Assertion, done: Sequence[TrailStep]) -> Iterator[str]:
    """In "Acme $5 and Bolt $7", each amount must be of a call that has the name beside it."""
    for part in re.split(r",\s|\sand\s", assertion.text) if len(done) > 1 else ():
        values = mentioned_in(f"a {part}", f"a {part}")
        for token in (*values.ids, *values.addresses, *values.names) if len(values.amounts) == 1 else ():
            own = [step for step in done if shows(step, token)]
            amount = values.amounts[0]
            if own and not is_shown(amount, own) and any(is_shown(amount, [step]) for step in done):
                yield f"The call with {token} does not have {amount.value:,}."


def _former(assertion: Assertion, values: Mentioned, done: Sequence[TrailStep]) -> Iterator[str]:
    if assertion.words & (_FORMER | stems("was original")) or re.search(r"\bfrom\b", assertion.bare):
        return
    for amount in values.amounts:
        paths = [path for step in done for path, all_ in evidence_of(step).numbers.items() if amount.value in all_]
        if paths and all(stems_in(" ".join(path)) & _FORMER for path in paths):
            yield f"{amount.value:,} is what it was before the call."


def _counted(assertion: Assertion, done: Sequence[TrailStep]) -> Iterator[str]:
    """ "Two emails" and "twice" need two calls, or one that was given a list or that number."""
    nouns = with_alike(stems_in(done[-1].tool) | {assertion.stem})
    said = [found[1] for found in _COUNTED.finditer(assertion.bare) if stem(found[2].split()[-1]) in nouns]
    said += [found[1] or "two" for found in _TIMES.finditer(assertion.bare)]
    arguments = [value for step in done for value in step.arguments.values()]
    most = max(len(done), sum(len(value) for value in arguments if isinstance(value, list)))
    for count in (COUNTS.get(word.lower()) or int(word) for word in said):
        if count > most and count not in arguments:
            yield f"It speaks of {count}, and {len(done)} succeeded."


def _ranked(assertion: Assertion, done: Sequence[TrailStep]) -> Iterator[str]:
    said, given = assertion.words & _RANKS, _fields(done, _RANKING)
    if said and given and not any(said & evidence_of(step).key_stems for step in done):
        yield "The call has another priority."


def _object(assertion: Assertion, done: Sequence[TrailStep]) -> Iterator[str]:
    """The verb of `refund_deposit` does not make "refunded the rent" true."""
    found = _OWNED.match(assertion.after) if assertion.voice in ("own", "headless") else None
    names = frozenset().union(*(stems_in(name) for step in done for name in step.names))
    if found and assertion.stem in names and (nouns := with_alike(names - SMALL - {assertion.stem})):
        words = with_alike(stems_in(found[1]))
        if not assertion.words & nouns and not any(words & evidence_of(step).stems for step in done):
            yield f'The call does not show "{found[1]}".'


def _addressed(assertion: Assertion, values: Mentioned, done: Sequence[TrailStep], trail: Trail) -> Iterator[str]:
    """To be named in a message's text is not to have been sent it."""
    keys = {str(value) for value in _fields(done, _ADDRESSING)}
    addressees = "\n".join(keys)
    said = re.split(r"\s(?:about|that|regarding|with|saying|containing)\s|:", assertion.after)[0]
    for name in (*values.names, *values.addresses) if keys else ():
        if not re.search(rf"(^|\bto |, |\band )\s*{re.escape(name)}(?!'s)", said):
            continue
        if "@" in name:
            is_addressee = has_token(addressees, name)
        else:
            words = stems_in(name)
            is_addressee = bool(words & stems_in(addressees)) or _shares_a_record(trail.reads, words, keys)
        if not is_addressee:
            yield f"The message is not addressed to {name}."


def _shares_a_record(reads: Sequence[TrailStep], words: frozenset[str], keys: set[str]) -> bool:
    """A directory lists everybody, so the name and the address must be fields of one object."""
    for step in reads:
        if not has_stem(step, words):
            continue
        for record in objects_in(step.result and step.result.value):
            fields = [value for value in record.values() if isinstance(value, str)]
            if keys.intersection(fields) and any(words & stems_in(field) for field in fields if len(field) < 80):
                return True
    return False
