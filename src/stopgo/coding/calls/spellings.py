"""The paths that a host may open for the one that a tool is given. Each host normalizes paths in its own way."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import unquote

from stopgo.coding.actions.files import Files, absolute, normal
from stopgo.coding.actions.partial import ANY, as_glob, from_outside, is_known

MAX_ALTERNATIVES = 32
_EXTGLOB = re.compile(r"([@+?*!])\(([^()]*)\)")


def listed(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value in (None, "") else [value]


def texts(value: Any) -> list[str]:
    return [from_outside(item) if isinstance(item, str) else ANY for item in listed(value)]


def spellings(value: Any, files: Files) -> list[str]:
    """Every path that a host could open for this path, or for this list of paths."""
    found = []
    for given in texts(value):
        tidy = given.strip()
        if "\ufeff" in tidy:  # JavaScript trims this too.
            tidy = tidy.replace("\ufeff", " ").strip()
        if local := re.match(r"(?i)file:(?://[^/]*)?(/[^?#]*)", tidy):
            tidy = from_outside(unquote(local[1]))
        elif tidy == "~" or tidy.startswith("~/"):
            tidy = files.home + tidy[1:]
        found += [tidy, given] if ".." in given or files.exists(given) else [tidy]
    # Most hosts drop `..` from the text, while the system would first follow a link.
    found += [normal(absolute(path, files.cwd)) for path in found if ".." in path]
    return [path for path in dict.fromkeys(found) if path]


def gemini_spellings(value: Any, files: Files, *, searches: bool = False) -> list[str]:
    """Gemini CLI also drops NULs and a leading `@`, and decodes `%2E`. Its `replace` searches for a missing file."""
    found = []
    for given in listed(value):
        if not isinstance(given, str):
            found.append(ANY)
            continue
        path = from_outside(given.replace("\0", ""))
        forms = [path]
        if path.startswith("@") and not files.exists(path):
            forms.append(path[1:].lstrip("/\\"))
        wholes = [normal(absolute(form, files.cwd)) for form in forms]
        if searches and not path.startswith("/") and not any(map(files.exists, wholes)):
            wholes += [match for form in forms for match in _searched(form, files)]
        found += [each for form in forms for each in spellings(form, files)]
        found += wholes[len(forms) :]
        found += [normal(from_outside(unquote(whole))) for whole in wholes if "%" in whole and is_known(whole)]
    return list(dict.fromkeys(found))


def _searched(path: str, files: Files) -> list[str]:
    if not (files.disk and is_known(files.cwd)):
        return []
    ending = path.replace("\\", "/")
    return [match for match in files.disk.find(files.cwd, posixpath.basename(path)) if match.endswith(ending)]


def globs(pattern: str) -> list[str]:
    """The pattern with its alternatives, `{a,b}` and `@(a|b)`, written out."""

    def alternatives(text: str) -> Iterator[str]:
        if group := re.search(r"\{([^{}]*)\}", text):
            choices = group[1].split(",")
        elif group := _EXTGLOB.search(text):
            choices = ["*"] if group[1] == "!" else group[2].split("|")
            if group[1] in "?*":
                choices.append("")
        else:
            yield as_glob(text)
            return
        for choice in choices:
            yield from alternatives(text[: group.start()] + choice + text[group.end() :])

    if pattern.count("{") + pattern.count("(") > MAX_ALTERNATIVES:
        return [ANY]
    found = list(islice(alternatives(pattern), MAX_ALTERNATIVES + 1))
    return found if len(found) <= MAX_ALTERNATIVES else [*found, ANY]


def filters(value: Any) -> list[str]:
    """The globs that narrow a search. Claude Code takes several in one text, between spaces or commas."""
    patterns = []
    for text in texts(value):
        for word in text.split():
            patterns += [word] if "{" in word and "}" in word else word.split(",")
    wanted = (re.sub(r"\\(.)", r"\1", pattern) for pattern in patterns if pattern and not pattern.startswith("!"))
    return [glob for pattern in wanted for glob in globs(pattern)]
