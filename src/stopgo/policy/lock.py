"""stopgo.lock: the tools and the cited clauses, as a person accepted them."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.rules import Rule
from stopgo.policy.folder import LOCK
from stopgo.policy.problems import PolicyError, Problem
from stopgo.policy.tools import Tool

FORMAT = 1
_LONGEST_QUOTE = 400


class Pinned(Struct, frozen=True):
    """A cited clause of the handbook, as it read when it was accepted."""

    fingerprint: str
    sentences: tuple[str, ...] = ()
    """Empty if the handbook's words are to stay out of the policy."""


class Lock(Struct, frozen=True):
    """The content of stopgo.lock. `tools` is None if no list of tools was accepted."""

    version: int = FORMAT
    tools: dict[str, Tool] | None = None
    clauses: dict[str, Pinned] = {}


def parse_lock(text: str, name: str = LOCK) -> Lock:
    try:
        data = jsonio.loads(text, max_depth=2 * jsonio.MAX_DEPTH)
        if isinstance(data, dict) and data.get("version", FORMAT) != FORMAT:
            message = f"The file has format {data['version']}, and this stopgo reads {FORMAT}. Upgrade it."
            raise PolicyError(Problem(name, 1, message))
        if isinstance(data, dict) and not {"version", "tools"} <= data.keys():
            raise jsonio.BadJson("it has no `version` or no `tools`")
        return msgspec.convert(data, Lock)
    except (jsonio.BadJson, msgspec.ValidationError) as error:
        raise PolicyError(
            Problem(name, 1, f"The file is damaged ({error}). Restore it, or delete it and run `stopgo accept`.")
        ) from None


def write_lock(folder: Path, tools: Mapping[str, Tool] | None, clauses: Mapping[str, Pinned] | None = None) -> None:
    """One entry a line, so that a diff shows which changed. The file is replaced in one step."""
    parts = [f'"version": {FORMAT}', f'"tools": {_table(tools)}']
    if clauses:
        parts.append(f'"clauses": {_table(clauses)}')
    draft = folder / f".{LOCK}.new"
    draft.write_text("{\n  " + ",\n  ".join(parts) + "\n}\n", encoding="ascii")
    draft.replace(folder / LOCK)


def cited_in(cite: str | None) -> list[str]:
    """A rule may cite several places, with `;` between them."""
    return [part.strip() for part in (cite or "").split(";") if part.strip()]


def quote_for(rule: Rule, clauses: Mapping[str, Pinned]) -> str | None:
    """The words of the cited clauses. From a long one, the sentences that share the most words with the rule."""
    cited = [clauses[name] for name in cited_in(rule.cite) if name in clauses]
    sentences = [each for clause in cited for each in clause.sentences]
    own = _words(rule.text)
    chosen: set[int] = set()
    room = _LONGEST_QUOTE
    for index in sorted(range(len(sentences)), key=lambda index: -len(own & _words(sentences[index]))):
        if chosen and len(sentences[index]) > room:
            break
        chosen.add(index)
        room -= len(sentences[index])
    parts = []
    for index in sorted(chosen):
        follows_gap = index > 0 and index - 1 not in chosen
        parts.append(f"... {sentences[index]}" if follows_gap else sentences[index])
    return " ".join(parts)[: 3 * _LONGEST_QUOTE] or None


def _words(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}|\d+", text.lower().replace(",", ""))}


def _table(entries: Mapping[str, Any] | None) -> str:
    if entries is None:
        return "null"
    lines = [f"    {json.dumps(name)}: {jsonio.dumps_ascii(entries[name])}" for name in sorted(entries)]
    return "{\n" + ",\n".join(lines) + "\n  }"
