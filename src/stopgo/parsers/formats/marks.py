"""Superscripts and subscripts as plain text, so that a footnote's mark never joins the number before it."""

import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

RAISED, LOWERED, LEVEL = "\x0e", "\x10", "\x0f"
"""A format's reader puts RAISED or LOWERED before such text, and LEVEL after it."""

TICKED, UNTICKED = "\u2612", "\u2610"

_SIGN = re.compile(f"([{RAISED}{LOWERED}{LEVEL}])")
_PART_OF_WORD = re.compile(r"st|nd|rd|th|TM|SM")


def with_marks(text: str) -> str:
    """Writes shifted text as `$50^1` or `10_2`. Ordinals, and subscripts in a word such as H2O, stay plain."""
    if not _SIGN.search(text):
        return text
    stretches = [
        (shift, "".join(piece for _, piece in group)) for shift, group in groupby(_pieces(text), itemgetter(0))
    ]
    written = []
    for at, (shift, own) in enumerate(stretches):
        follows_digit = at > 0 and stretches[at - 1][1][-1].isdigit()
        is_mark = shift == RAISED or (shift == LOWERED and follows_digit)
        if is_mark and own[0].isalnum() and not _PART_OF_WORD.fullmatch(own.rstrip()):
            runs_on = own[-1].isalnum() and at + 1 < len(stretches) and stretches[at + 1][1][0].isalnum()
            sign = "^" if shift == RAISED else "_"
            own = f"{sign}{own} " if runs_on else f"{sign}{own}"
        written.append(own)
    return "".join(written)


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """Each piece of text, paired with the sign that says whether it is raised, lowered or level."""
    parts = [LEVEL, *_SIGN.split(text)]
    return ((sign, piece) for sign, piece in zip(parts[::2], parts[1::2], strict=True) if piece)
