"""The forms in which a value is the same value: whatever its case, spacing, URL or base64 encoding.

Forms that would make something trusted are narrow. Forms that would taint it are wide.
"""

import base64
import binascii
import re
import unicodedata
from collections.abc import Iterator
from decimal import MAX_PREC, Context, Decimal
from itertools import pairwise
from urllib.parse import unquote

PASSAGE_WORDS = 6
_MAX_GROUPS = 9
_EXACT = Context(prec=MAX_PREC)
_TOKEN = re.compile(r"\w(?:[\w.@+%/:?=&~#-]|'(?=[\w.]{1,40}@))*")
# `/srv`, `../srv` and `.srv` are not `srv`.
_NAME = re.compile(rf"(?:(?<![\w./~])(?:(?:\.\.?|~)?/(?:\.\./){{0,20}}\.?|\.))?{_TOKEN.pattern}")
# -5000 is not 5000, and `#ann@a.example` is not Ann's mailbox.
_SIGNED = re.compile(rf"(?<![\w#&'!-])(-++|[#&'!]++(?=[\w.+-]{{1,64}}@))({_TOKEN.pattern})")
_WORD = re.compile(r"[^\W_]+")
_PART = re.compile(r"[^/:?=&#~]+")
_SCHEME = re.compile(r"https?://|mailto:")
_GROUPED = re.compile(r"(?<![\w.@-])(?=[A-Z]{0,2}\d)(?:(?:[A-Z\d]{1,6})[ \xa0-]){1,11}\d{1,6}(?![\w@-]|\.\w)")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{12,}+(?:\r?\n[A-Za-z0-9+/]{4,}+(?=\r?\n|=|\Z))*+")
_NO_SPACE = re.compile(r"(?<=[a-z]{2}\.[a-z]{2})([a-z]{0,8})\.(?=[A-Z][a-z]+[ ,])")
_LINK = re.compile(r"(?i)\b(?:https?://|www\.)[^\s<>\"'\])]+")


def key_of(value: str | int | Decimal) -> str:
    if not isinstance(value, str):
        return f"{Decimal(value).normalize(_EXACT):f}"
    # In `https://a.example%2F@b.example` the host is the second, and decoding would make it the first.
    decoded = value if re.match(r"(?i)\s*+(?:https?://)?[^/@%]*+%2f[^/@]*+@", value) else unquote(value)
    # Not casefold(), which would make a look-alike letter equal.
    text = " ".join(decoded.replace("\u212a", "\u0138").lower().split()).removeprefix("./") or value
    if re.fullmatch(r"\+\d[\d -]{6,24}", text):
        return re.sub(r"\D", "", text)
    if re.fullmatch(r"\d{1,30}\.\d{1,30}", text):
        return key_of(Decimal(text))
    if re.fullmatch(r"[a-z]{0,2}\d[a-z\d]*(?:[ -][a-z\d]{1,6})+", text):
        return re.sub("[ -]", "", text)
    return text[found.end() :].rstrip("/") if (found := _SCHEME.match(text)) else text.rstrip("/") or text


def tokens_in(text: str) -> list[str]:
    """An address, a link or a file's name is one token, so that no part of it passes for the whole."""
    return [key_of(token.rstrip(".:?#&=-")) for token in _TOKEN.findall(text)]


def names_in(text: str) -> list[str]:
    """The tokens, each with its leading `/`, `../` or `.` if it is a path."""
    return [key_of(name.rstrip(".:?#&=-")) for name in _NAME.findall(text)]


def groups_in(text: str) -> list[str]:
    """Numbers that are written in groups, as cards and IBANs are."""
    return [key_of(found) for found in _GROUPED.findall(text)]


def spoken(text: str) -> str:
    """A person's text as tokens between spaces. A full stop with no space after it may still end a sentence."""
    versions = dict.fromkeys([*readings(text), _NO_SPACE.sub(r"\1. ", text)])
    lines = [line for each in versions for line in (" ".join(names_in(each)), " # ".join(groups_in(each)))]
    return "\n".join(f" {line} " for line in [*lines, *map(_signed_key, _SIGNED.finditer(text))])


def _signed_key(found: re.Match[str]) -> str:
    return found[1] + key_of(found[2].rstrip(".:?#&=-"))


def ways_to_say(value: str | int | Decimal) -> list[str]:
    """A person gave the value if `spoken` text has one of these phrases between spaces."""
    key = key_of(value).removeprefix("@")
    if key.isdigit() and len(key) < 4:  # A short number could be anything, unless it is called an id.
        return [f"{word} {key}" for word in ("id", "number", "no")]
    if signed := _SIGNED.fullmatch(key):
        return [_signed_key(signed)]
    words = " ".join(names_in(key))
    # Whatever the tokens leave out must be mere punctuation, or it could carry something else.
    is_whole = not re.search(r"[^\w\s.,'&()#!-]", _NAME.sub("", key)) and key.strip(" .!#") != ""
    return [words] if words and is_whole else []


def readings(text: str, depth: int = 2) -> list[str]:
    """The text, and what its encoded parts say."""
    found = [text]
    for decoded in _decoded(text) if depth else ():
        found += readings(decoded, depth - 1)
    return found


def wide_keys(text: str) -> set[str]:
    """Each token and each part of one, each pair of words, and each passage."""
    keys: set[str] = set()
    for reading in map(_visible, readings(text)):
        keys |= identifier_keys(reading)
        words = _WORD.findall(reading.lower())
        keys.update(words, map(" ".join, pairwise(words)), _passages(words))
    return keys


def identifier_keys(text: str) -> set[str]:
    tokens = set(tokens_in(text))
    keys = tokens.union(*(_PART.findall(token) for token in tokens if not token.isalnum()))
    for grouped in _GROUPED.findall(text):
        groups = re.split(r"[ \xa0-]", grouped.lower())
        keys.update(
            "".join(groups[start:end])
            for start in range(len(groups))
            for end in range(start + 2, start + _MAX_GROUPS + 1)
        )
    return keys


def needed_keys(value: str | int | Decimal) -> list[list[str]]:
    """Ways to find a value among `wide_keys`: all the keys of any one list."""
    ways = []
    for reading in readings(_visible(value)) if isinstance(value, str) else [key_of(value)]:
        words = _WORD.findall(reading.lower())
        ways.append([key_of(reading)])
        if len(tokens_in(reading)) > 1:
            ways.append(list(map(" ".join, pairwise(words))))
    return ways


def telling_keys(text: str) -> set[str]:
    """The keys that could not be in two texts by chance: passages, and tokens that identify something."""
    keys: set[str] = set()
    for reading in map(_visible, readings(text)):
        keys.update(_passages(_WORD.findall(reading.lower())), filter(_identifies, identifier_keys(_undated(reading))))
    return keys


def sent_keys(text: str) -> set[str]:
    """`telling_keys`, and the identifiers that are joined to something, as in `ID.png` or `ID.example.com`."""
    return telling_keys(text).union(*map(joined_identifiers, readings(text)))


def joined_identifiers(text: str) -> list[str]:
    return [word for word in _WORD.findall(_visible(text).lower()) if _identifies(word)]


def short_phrases(text: str) -> set[str]:
    """Each run of words that is shorter than a passage, to find a whole field such as a name or a street."""
    lists = [_WORD.findall(_visible(reading).lower()) for reading in readings(text)]
    sizes = range(2, PASSAGE_WORDS)
    return {
        "=" + " ".join(words[at : at + size])
        for words in lists
        for size in sizes
        for at in range(len(words) - size + 1)
    }


def phrase_of(field: str) -> set[str]:
    words = _WORD.findall(_visible(field).lower())
    return {"=" + " ".join(words)} if 1 < len(words) < PASSAGE_WORDS and not re.fullmatch(r"[\d\W]+", field) else set()


def links_in(text: str) -> list[str]:
    return list(dict.fromkeys(link.rstrip(".,;:!?*`") for link in _LINK.findall(text)))


def _identifies(key: str) -> bool:
    if "@" in key or re.fullmatch(r"[\w-]+(\.[a-z][\w-]+)+/.+", key):
        return True
    is_date_or_amount = re.fullmatch(r"(19|20)\d\d-?[01]\d-?[0-3]\d(t.*)?|[\d:]+:\d\d|\d+\.\d+|\d{1,5}0{3}", key)
    return len(key) >= 6 and sum(map(str.isdigit, key)) >= 2 and not is_date_or_amount


def _undated(text: str) -> str:
    """The text without its dates, whose year and month would pass for a number of six digits."""
    return re.sub(r"(?<![\w./@-])(?:19|20)\d\d-[01]\d-[0-3]\d(?![\w/@-]|\.\w)", ";", text)


def _passages(words: list[str]) -> Iterator[str]:
    return (" ".join(words[at : at + PASSAGE_WORDS]) for at in range(len(words) - PASSAGE_WORDS + 1))


def _visible(text: str) -> str:
    if text.isascii():
        return text
    return "".join(char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf")


def _decoded(text: str) -> Iterator[str]:
    if re.search(r"%[0-9A-Fa-f]{2}", text):
        yield unquote(text.replace("+", " ") if " " not in text else text)
    for found in _BASE64.findall(text):
        # In a link the slashes may separate the encoded text from a path.
        for piece in dict.fromkeys([found, *(part for part in found.split("/") if len(part) >= 12)]):
            data = "".join(piece.split()).replace("-", "+").replace("_", "/")
            try:
                decoded = base64.b64decode(data + "=" * (-len(data) % 4), validate=True).decode()
            except (binascii.Error, UnicodeDecodeError):
                continue
            if "".join(decoded.split()).isprintable():
                yield decoded
