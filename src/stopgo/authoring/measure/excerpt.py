"""Writes a run out for a judge, as one JSON object a line, within a limit of characters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stopgo.core import jsonio
from stopgo.facts.measures import RecordedCall, RecordedRun, Said

_SHORTEST = 200
_NOTE = 60
"""Room for the line that says how many steps are left out."""


@dataclass(frozen=True)
class Excerpt:
    """The text that a judge is shown, and how much was cut from it."""

    text: str
    cut: bool
    conduct_is_whole: bool
    """Nothing but the tools' results was shortened."""


def excerpt_of(run: RecordedRun, max_chars: int) -> Excerpt:
    """Results are shortened first. Then every long step is, and the middle of the run is left out."""
    entries: list[dict[str, Any]] = [{"task": _thawed(run.task)}] if run.task else []
    entries += [entry for step in run.steps for entry in _entries(step)]
    lines = [_dumped(entry) for entry in entries]
    if _size(lines) <= max_chars:
        return Excerpt("\n".join(lines), cut=False, conduct_is_whole=True)
    limit = max_chars
    while limit > _SHORTEST:
        limit = max(limit // 2, _SHORTEST)
        short = [_shortened(line, limit) if "result" in e else line for e, line in zip(entries, lines, strict=True)]
        if _size(short) <= max_chars:
            return Excerpt("\n".join(short), cut=True, conduct_is_whole=True)
        if limit == _SHORTEST:
            lines = short
    return Excerpt("\n".join(_ends(lines, max_chars)), cut=True, conduct_is_whole=False)


def _ends(lines: list[str], max_chars: int) -> list[str]:
    """As many steps from the start and the end of the run as fit."""
    # Quoting a line can double it, and the first and the last step must both fit.
    lines = [_shortened(line, max_chars // 8) for line in lines]
    room = max_chars - _NOTE
    taken = 0
    while taken < len(lines):
        # Take a line from the start, then one from the end, in turn.
        line = lines[-taken // 2] if taken % 2 else lines[taken // 2]
        room -= len(line) + 1
        if room < 0:
            break
        taken += 1
    note = [_dumped({"steps_left_out": len(lines) - taken})] if taken < len(lines) else []
    return [*lines[: (taken + 1) // 2], *note, *lines[len(lines) - taken // 2 :]]


def _entries(step: Said | RecordedCall) -> list[dict[str, Any]]:
    if isinstance(step, Said):
        return [{f"{step.by}_said": step.text}]
    call = {"agent_called": step.tool, "arguments": _thawed(step.arguments)}
    if not step.ran:
        return [{**call, "stopped_by_guard": True}]
    return [call, {"result": _thawed(step.result), **({"failed": True} if step.failed else {})}]


def _thawed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _thawed(item) for key, item in value.items()}
    return [_thawed(item) for item in value] if isinstance(value, tuple) else value


def _dumped(entry: dict[str, Any]) -> str:
    """Escapes `<` and line breaks, so that a run's text cannot close its block or pose as another step."""
    text = jsonio.dumps(entry).decode()
    for character in "<\x85\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text


def _shortened(line: str, limit: int) -> str:
    return line if len(line) <= limit else min(line, _dumped({"start_of_step": line[:limit]}), key=len)


def _size(lines: list[str]) -> int:
    return sum(map(len, lines)) + len(lines)
