"""The exceptions that cross package boundaries."""

from collections.abc import Iterable


class StopgoError(Exception):
    """Something the user can fix. The message names the cause and the fix."""


class Unclear(Exception):
    """Raised in a route when the evidence can be read in more than one way. The call is deferred."""


class Unknown(Exception):
    """Raised in a route when a fact is not available: an outage, a timeout, a host that does not show it."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known name, or lists a few, with a leading space."""
    from difflib import get_close_matches

    names = sorted(known)
    by_lower = {candidate.lower(): candidate for candidate in names}
    close = [by_lower[match] for match in get_close_matches(name.lower(), by_lower, n=1)]
    close += [candidate for candidate in names if candidate.endswith(f"__{name}")]
    if close:
        return f" Did you mean `{close[0]}`?"
    if not names:
        return ""
    return f" Known: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."
