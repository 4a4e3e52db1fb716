"""Reads the new content from the arguments of a tool that writes a file."""

from collections.abc import Mapping
from typing import Any

from stopgo.coding.actions.edits import UNTOLD, Edit, Hunk
from stopgo.coding.actions.partial import from_outside
from stopgo.coding.actions.patches import added_text, hunks_in
from stopgo.coding.calls.arguments import Arguments

_PAIRS = (("old_string", "new_string"), ("oldText", "newText"))


def edit_in(arguments: Arguments) -> Edit:
    """A tool ignores another tool's arguments, so a call that gives its change in two ways has not said what it is."""
    ways = [key for key in ("content", "edits", "old_string") if key in arguments]
    if ways == ["content"] and isinstance(arguments["content"], str):
        return Edit(text=from_outside(arguments["content"]))
    steps = arguments["edits"] if ways == ["edits"] else [arguments]
    if len(ways) != 1 or not isinstance(steps, list) or not all(isinstance(step, Mapping) for step in steps):
        return UNTOLD
    hunks = tuple(hunk for step in steps if (hunk := _hunk(step)))
    everywhere = any(step.get("replace_all") or step.get("allow_multiple") for step in steps)
    return Edit(hunks=hunks, everywhere=everywhere) if len(hunks) == len(steps) else UNTOLD


def _hunk(step: Arguments) -> Hunk | None:
    pairs = [(step.get(old), step.get(new)) for old, new in _PAIRS if old in step]
    match pairs:
        case [(str(old), str(new))]:
            return from_outside(old), from_outside(new)
    return None


def edit_in_diff(arguments: Arguments) -> Edit:
    """For OpenAI's `ApplyPatchTool`, whose `diff` has no headers."""
    diff = arguments.get("diff")
    if not isinstance(diff, str):
        return UNTOLD
    lines = from_outside(diff).split("\n")
    return Edit(text=added_text(lines)) if arguments.get("type") == "create_file" else Edit(hunks=hunks_in(lines))


def staged_edit(change: Mapping[str, Any]) -> Edit:
    """A staged change comes with its diff, unless that is too long to show."""
    lines = change.get("lines")
    is_told = lines is not None and not change.get("not_shown")
    hunks = hunks_in(map(from_outside, lines or ())) if is_told else None
    return Edit(hunks=hunks, creates=change["change"] == "created")
