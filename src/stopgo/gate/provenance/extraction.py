"""The keys that a result, a call's arguments or a user's message puts in the index."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from stopgo.facts.origin import keys, respelling
from stopgo.facts.origin.fields import Field, Path, fields_in, fields_of_result, is_a_value, is_key, is_named
from stopgo.facts.origin.sightings import Seen
from stopgo.policy.config import ToolSettings

VERSION = 1
"""Raise it with any change to the keys that are made of a text, so that saved indexes are built again."""
MAX_RESULT = 4_000_000
PHRASE_TOKENS = 3
"""The longest phrase of a user's message that is a key by itself."""


def result_fields(settings: ToolSettings, value: Any) -> list[Field]:
    structured = any(isinstance(names, list) for names in (settings.trusted, settings.confidential))
    return [(path, text) for path, text in fields_of_result(value, structured=structured) if text.strip()]


def field_names(fields: Sequence[Field]) -> list[str]:
    """Sorted, with the empty name first. The index stores a position in this list, since a name can be private."""
    return sorted({"", *(".".join(path) for path, _ in fields)})


def result_keys(
    settings: ToolSettings, fields: Sequence[Field], arguments: dict[str, Any], *, succeeded: bool
) -> Iterator[tuple[Seen, str, set[str]]]:
    """Each label with a field's name and its keys. A key is given only for the first field that has it."""
    # If the fields that hold the secret cannot be found, any of it may be the secret.
    all_secret = bool(settings.confidential) and all(not path or is_key(path) for path, _ in fields)
    found: defaultdict[tuple[Seen, Path], set[str]] = defaultdict(set)
    for path, text in fields:
        if all_secret or any(is_named(path[:depth], settings.confidential) for depth in range(len(path) + 1)):
            found[Seen.CONFIDENTIAL, path] |= _secret_keys(text, _is_named_exactly(settings.confidential, path))
        if succeeded and settings.trusted is True:
            found[Seen.TRUSTED, path] |= {*keys.names_in(text), *keys.groups_in(text)}
            found[Seen.TRUSTED, path] |= set(map(keys.key_of, [text, *text.splitlines()]))
        elif succeeded and is_named(path, settings.trusted) and is_a_value(text):
            found[Seen.TRUSTED, path].add(keys.key_of(text))
        else:
            found[Seen.UNTRUSTED, path] |= keys.wide_keys(text) | {keys.key_of(text)}
    given = argument_keys(arguments) if settings.trusted else set()
    earlier: defaultdict[Seen, set[str]] = defaultdict(set)
    for (label, path), field_keys in found.items():
        new = field_keys - earlier[label]
        earlier[label] |= new
        if label is Seen.TRUSTED:
            new = {key for key in new if not _is_echo(key, given)}
        yield label, ".".join(path), new


def argument_keys(arguments: dict[str, Any]) -> set[str]:
    texts = [text[:MAX_RESULT] for _, text in fields_in(arguments)]
    return set(map(keys.key_of, texts)).union(*map(keys.wide_keys, texts))


def typed_keys(text: str) -> set[str]:
    """The keys by which a secret would be found in the text, if it were sent."""
    return keys.sent_keys(text) | keys.short_phrases(text) | respelling.respelt_keys(text)


def phrases(tokens: Sequence[str], size: int) -> set[str]:
    return {" ".join(tokens[at : at + size]) for at in range(len(tokens) - size + 1)}


def spoken_keys(text: str) -> set[str]:
    """Each short phrase that stands between spaces in `keys.spoken(text)`."""
    tokens = keys.spoken(text).split(" ")[1:-1]
    return set().union(*(phrases(tokens, size) for size in range(1, PHRASE_TOKENS + 1)))


def _is_echo(key: str, given: set[str]) -> bool:
    return any(way and given.issuperset(way) for way in keys.needed_keys(key))


def _is_named_exactly(confidential: bool | Sequence[str] | None, path: Path) -> bool:
    return isinstance(confidential, Sequence) and is_named(path, [name for name in confidential if name != "*"])


def _secret_keys(text: str, is_named: bool) -> set[str]:
    found = respelling.secret_keys(text, is_named=is_named)
    # The first groups of a phone number are those of the whole office.
    return found if respelling.is_phone_number(text) else found | keys.telling_keys(text) | keys.phrase_of(text)
