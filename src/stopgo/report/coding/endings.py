"""A shell call's output and exit status, from the shapes that the hosts give them."""

import re
from dataclasses import dataclass
from typing import Any

from stopgo.ledger.calls import STOPPED
from stopgo.report.trail import TrailStep

MAX_OUTPUT = 400_000
MAX_LINE = 500

_TEXTS = ("stdout", "stderr", "output", "aggregated_output", "text", "error")
_STATUSES = ("exit_code", "exitCode", "returncode")
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")
_STATUS = re.compile(r"(?im)^(?:Error: )?(?:Exit code:?|Process exited with code) (-?\d{1,3})$")
_FRAME = re.compile(
    r"(?m)^(?:(?:Exit [Cc]ode|Wall time|Process (?:exited|Group)|Chunk ID|Original token count)\b.*\n?|Output:\s?)"
    r"|\((?:empty|no output|No content|\w+ completed with no output)\)"
)
_NEVER_RAN = re.compile(r"The user doesn't want to|<tool_use_error>|Permission (to use|for this)|stopgo:")
_UNFINISHED = re.compile(
    r"(?m)^(Command (timed out|running in background|was |moved )"
    r"|Process running with|\[Request interrupted|Signal: [^(])"
)
_CUT = re.compile(
    r"(?i)\b(?:lines|characters|chars|tokens|output|bytes) (?:truncated|omitted|too large)|\[truncated|\[elided\]"
    r"|\[[\d,]+ more bytes\]|\[\.\.\. omitted"
)


@dataclass(frozen=True)
class Ending:
    """A shell call's output and exit status."""

    output: str
    status: int | None
    finished: bool
    cut: bool
    """Some of the output is missing."""


def never_ran(step: TrailStep) -> bool:
    refused = step.result and step.result.is_error and _NEVER_RAN.match(_text(step.result.value))
    return step.state == STOPPED or bool(refused)


def ending_of(step: TrailStep) -> Ending:
    value = step.result.value if step.result else None
    fields = value if isinstance(value, dict) else {}
    whole = _text(value)
    kept = whole if len(whole) <= MAX_OUTPUT else whole[: MAX_OUTPUT // 2] + "\n" + whole[-MAX_OUTPUT // 2 :]
    text = "\n".join(line[:MAX_LINE].rstrip() for line in _COLOUR.sub("", kept).splitlines())
    detached = step.tool == "Monitor" or any(map(step.arguments.get, ("run_in_background", "is_background")))
    broken_off = fields.get("interrupted") or fields.get("backgroundTaskId") or _UNFINISHED.search(text)
    finished = value is not None and not detached and not broken_off
    cut = kept is not whole or bool(_CUT.search(text))
    return Ending(_FRAME.sub("", text), _status(step, fields, text) if finished else None, finished, cut)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(value[key] for key in _TEXTS if isinstance(value.get(key), str) and value[key])
    return value if isinstance(value, str) else ""


def _status(step: TrailStep, fields: dict[str, Any], text: str) -> int | None:
    failed = step.came_to_nothing or bool(step.result and step.result.is_error)
    for holder in (fields, fields.get("metadata")):
        for key in _STATUSES:
            if isinstance(holder, dict) and type(holder.get(key)) is int:
                return int(holder[key]) or int(failed)
    # A program can print such a line too, so it is believed only when it tells of a failure.
    if failure := next(filter(None, map(int, _STATUS.findall(text))), None):
        return failure
    if failed:
        return 1
    return 0 if step.succeeded else None
