"""Tells whether the words beside a number could scale it, as "million" does. A doubtful word is never ignored."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from stopgo.parsers import scale_words as words

REACH = 60
"""How much text on each side of a number to pass in."""
_FARTHEST = 5
_NAMES_TOO = ("mila", "mille", "miles", "mill", "mills", "lac", "koti", "kuma", "ming", "dozens")
"""These are also names or ordinary words, so they count only after a number."""
# `re` does not count vowel signs, as in Indic scripts, as letters. So a letter is anything but a space, a digit or
# punctuation.
_LETTERS = r"[^\s\d!-@\[-`{-\xbf\xd7\u2000-\u2bff\u3000-\u303f\uff00-\uff20]"
_TOKEN = re.compile(rf"{_LETTERS}++|\d++(?:[.,/\u2044]\d++)*+|\n\s*\n|\S")
_DECORATION = frozenset("*_`~\"'\u201c\u201d\u2018()[]-+")
_TAG = re.compile(r"</?(?:b|i|u|em|strong|span|small|sup)\b[^<>]*+>|&nbsp;")
_FRACTION = re.compile(r"[1-7][/\u2044][2-8](?![\d/])|[\xbc-\xbe\u2150-\u215e]")
_FACTOR = re.compile(
    r"[ (\[]*+(?:['\u2019]?000s?\b"
    r"|(?:[x*\xd7\xb7]|times|in) ?(?:1[,. ]?000|1e\d|10(?:\^|\*\*|[\xb2\xb3\u2074-\u2079])))"
)
_HEADING = re.compile(
    rf"(?i)\b(?:in|en|em|w|i) (?:(?P<word>{_LETTERS}{{3,20}}+)|\W?000s?\b)(?! of (?!\w*+ ?(?:dollar|euro|pound|usd)))"
    rf"|\((?P<alone>{_LETTERS}{{3,20}}+)\.?\)"
    r"|(?<![\w,.])(?:['\u2019(]|[$\xa3\u20ac]|(?-i:[A-Z]{3}) ?)000s?\b(?![.,]\d)"
)


@lru_cache(maxsize=4096)
def _plain(word: str) -> str:
    bare = "".join(char for char in unicodedata.normalize("NFKD", word.lower()) if not unicodedata.combining(char))
    return bare.replace("\u0142", "l").replace("\xfe", "") if _is_latin(word) else word.lower()


def _is_latin(word: str) -> bool:
    return word.isascii() or all(unicodedata.name(char, "").startswith(("LATIN", "COMBINING")) for char in word)


def _is_word(token: str) -> bool:
    return bool(re.match(_LETTERS, token)) and token[0].isalpha()


@lru_cache(maxsize=4096)
def is_scale(word: str) -> bool:
    """Whether the word is a scale in some language, in full, cut short or misspelt."""
    plain = _plain(word)
    if plain in words.SCALES or words.COGNATES.fullmatch(plain):
        return True
    if len(plain) < 5 or plain in words.ORDINARY or words.ENGLISH_ENDING.fullmatch(plain):
        return False
    return bool(difflib.get_close_matches(plain, ("million", "billion", "trillion", "thousand"), 1, 0.8))


def _is_ordinary(word: str) -> bool:
    plain = _plain(word)
    is_known = plain in words.ORDINARY or plain in words.LINKS or words.ENGLISH_ENDING.fullmatch(plain)
    return bool(is_known) and not is_scale(word)


def may_be_scale(word: str, *, strict: bool = False) -> bool:
    """Whether a word could be a scale: an unknown short word may abbreviate one, and a word in another script may be
    one.

    With `strict`, any word that is not known to be ordinary may be a scale.
    """
    if not _is_word(word) or _is_ordinary(word):
        return False
    plain = _plain(word)
    if strict or is_scale(word) or not _is_latin(word) or plain in words.OTHERWISE_WORDS:
        return True
    is_acronym = word.isupper() and len(word) > 2 and word[0] not in "BCKLMT"
    return not is_acronym and (len(plain) <= 3 or (len(plain) <= 5 and not re.search("[aeiouy]", plain)))


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(_TAG.sub(" ", text)) if token not in _DECORATION]


def scale_after(after: str) -> str | None:
    """A scale or a fraction that follows a number, at once or as in "1 and a half million"."""
    if found := _FACTOR.match(after) or _FRACTION.match(after.lstrip(" -")):
        return found[0].strip()
    tokens = _tokens(after)[:_FARTHEST]
    is_joined = False
    for token, following in zip(tokens, [*tokens[1:], " "], strict=False):
        plain = _plain(token)
        if plain in ("to", "or") and not (following[0].isnumeric() or _plain(following) in words.LINKS):
            break  # "$25 to Mila"
        if is_scale(token) or (is_joined and (plain in words.FRACTIONS or _FRACTION.fullmatch(token))):
            return token
        is_joined |= plain in words.CONJUNCTIONS or token == "&"
        if not (plain in words.LINKS or token[0].isnumeric() or token == "&" or may_be_scale(token)):
            break
    return None


def unknown_after(after: str, *, strict: bool) -> str | None:
    """The next word on the line, if it may be a scale."""
    line = after.partition("\n")[0]
    if re.match(r"[ (*_`-]*+[A-Z]{1,4}(?:-?\d|[-&][A-Z])| (?:[a-z]+n'[a-z]|\(?e\.g|\(?i\.e|w/|\(?x ?\d)", line):
        return None  # An id such as PO-1234, a count, or an English short form.
    tokens = _tokens(line)
    return tokens[0] if tokens and may_be_scale(tokens[0], strict=strict) else None


def scale_before(before: str) -> str | None:
    """A scale before a number, as in "Mio. EUR 5" or "Millions: $5", unless it belongs to an earlier number."""
    if re.search(r"(?:\w{5}\.|\n)\s*$", before):
        return None  # It ends the sentence before.
    tokens = [token for token in _tokens(before) if token not in (".", ":", "of")]
    if not tokens or not is_scale(tokens[-1]) or _plain(tokens[-1]) in _NAMES_TOO:
        return None
    is_taken = len(tokens) > 1 and tokens[-2][0].isdigit() and _plain(tokens[-1]).removesuffix("s") in words.POWERS
    return None if is_taken else tokens[-1]


def fraction_before(before: str) -> str | None:
    """A fraction before a number, as in "half a $1 million"."""
    tokens = [token for token in _tokens(before)[-3:] if token.lower() not in ("a", "of")]
    is_fraction = tokens and (_plain(tokens[-1]) in words.FRACTIONS or _FRACTION.fullmatch(tokens[-1]))
    return tokens[-1] if is_fraction else None


def scale_of_mark(before: str, after: str) -> str | None:
    """What may scale a currency mark that touches no number: "5 Mio. Euro", "half a million euros", "KES elfu 5"."""
    for text, outward in ((before, _tokens(before)[::-1]), (after, _tokens(after))):
        near = [token for token in outward if token not in ".\u2019"][:_FARTHEST]
        if found := _leading_scale(near):
            return found
        number = next((at for at, token in enumerate(near[:3]) if token[0].isnumeric()), 0)
        between = near[:number]
        if between and all(may_be_scale(token) or _plain(token) in words.LINKS for token in between):
            doubted = [token for token in between if may_be_scale(token) or _plain(token) in words.FRACTIONS]
            if doubted and "\n" not in text[: text.find(near[number])]:
                return doubted[0]
    return None


def _leading_scale(tokens: Sequence[str]) -> str | None:
    for token in tokens:
        if is_scale(token):
            return token
        if not (_plain(token) in words.LINKS or token in ("d", "US") or _FRACTION.fullmatch(token)):
            break
    return None


def scale_of_text(text: str) -> str | None:
    """A note that scales each amount of a text, as in "All figures in thousands"."""
    for found in _HEADING.finditer(text):
        word = found["word"] or found["alone"]
        if not word or (is_scale(word) and _plain(word) not in _NAMES_TOO):
            return found[0]
    return None
