"""A quick test on a call's stored JSON that rules out most calls before any is decoded. It may pass too many."""

import re
from functools import lru_cache

from stopgo.report.trail import TrailStep

_RUN_OF_ASCII = re.compile(r"[A-Za-z0-9]+")
_EXPONENT = re.compile(rb"\de[-+]?\d+[,\]}]")


def may_have(step: TrailStep, text: str) -> bool:
    """False only if no value in the call or its result holds the text."""
    needle, stored = _longest_run(text), step.stored_json()
    # A number that is stored with an exponent has other digits once it is written out.
    return needle in stored or (needle.isdigit() and _EXPONENT.search(stored) is not None)


@lru_cache(maxsize=1024)
def _longest_run(text: str) -> bytes:
    """JSON escapes no ASCII letter or digit. Other letters have no lower case as bytes."""
    return max(_RUN_OF_ASCII.findall(text), key=len, default="").lower().encode()
