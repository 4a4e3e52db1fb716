"""Text as the words that a search compares. The index holds hashes of them, so a change here needs a migration."""

import re
import unicodedata
from itertools import pairwise

Phrase = tuple[str, ...]

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
"""Scripts that put no spaces between words. Each of their characters counts as a word."""
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[^\W_]")
_RUN = re.compile(r"\d+|\D+")
_MAX_RUNS = 4
"""`INV12` is read as `INV 12`. A word with more runs of letters and digits, such as a hash, stays whole."""
_AMOUNT = re.compile(r"(?<!\d)(?<!\d[.,])(\d{1,3}(?:,\d{3})+|\d+)(?:\.(\d+))?(?![.,]?\d)")
_PIECE = re.compile(r'"([^"]*)"|([^\s"]+)')


def phrases_in(query: str) -> list[Phrase]:
    """One phrase for each part of a query. Spaces separate the parts, except between double quotes."""
    phrases = (phrase_of(quoted or bare) for quoted, bare in _PIECE.findall(query))
    return [phrase for phrase in phrases if phrase]


def phrase_of(text: str) -> Phrase:
    return readings_of(text)[-1]


def readings_of(text: str) -> list[Phrase]:
    """The words as written, and then with plain amounts if that differs. `1,200.00` may be one number or two."""
    text = _folded(text)
    plain = _AMOUNT.sub(_plain_amount, text) if "." in text or "," in text else text
    return [_words(text)] if plain == text else [_words(text), _words(plain)]


def pairs_in(phrase: Phrase) -> list[str]:
    """Each two neighbours. A pair is rare even where both of its words are common, as in `INV-12`."""
    return [f"{first} {second}" for first, second in pairwise(phrase)]


def holds(text: str, phrase: Phrase) -> bool:
    wanted = f" {' '.join(phrase)} "
    return any(wanted in f" {' '.join(reading)} " for reading in readings_of(text))


def _folded(text: str) -> str:
    """Without case, accents and invisible characters."""
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(each for each in parts if unicodedata.category(each) not in ("Mn", "Cf"))


def _plain_amount(amount: re.Match[str]) -> str:
    whole = amount[1].replace(",", "")
    fraction = (amount[2] or "").rstrip("0")
    return f"{whole}.{fraction}" if fraction else whole


def _words(text: str) -> Phrase:
    words = []
    for word in _WORD.findall(text):
        if word.isalpha() or word.isdecimal() or len(runs := _RUN.findall(word)) > _MAX_RUNS:
            words.append(word)
        else:
            words += runs
    return tuple(words)
