"""Search as the real servers do: by substring, so that `A-1` finds `A-12`."""

import re
from collections.abc import Mapping


def matches(query: str, text: str, fields: Mapping[str, str | None]) -> bool:
    """Each word or quoted phrase is in the text, and each `name:value` in that field."""
    for phrase, word in re.findall(r'"([^"]*)"|(\S+)', query.lower()):
        name, colon, value = word.partition(":")
        wanted, within = (value, fields[name] or "") if colon and name in fields else (phrase or word, text)
        if wanted not in within.lower():
            return False
    return True
