"""Writes a new policy folder from a pack, for `stopgo init`."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.jsonschema import shape_of
from stopgo.core.shapes import is_plain_name
from stopgo.core.text import is_hidden
from stopgo.policy.bases import PACK_MARK, SNAPSHOTS, pack_names
from stopgo.policy.bases import PACKS as PACKS
from stopgo.policy.folder import CONFIG, LOCK, policy_path, read_folder
from stopgo.policy.layers.snapshots import write_snapshots
from stopgo.policy.lock import Lock, parse_lock, write_lock
from stopgo.policy.tools import Tool

BLANK = "blank"
SKETCHES = "rules/tools.cedar"
_LAYER = """\
extends = {}

# Add your own rules in rules/. A rule that a base lists in `overridable` is replaced by one with its id, or dropped:
# drop = ["RULE_ID"]
"""
_CONDITIONS = {"decimal": '{}.greaterThan(decimal("500.00"))', "long": "{} > 500", "string": '{} == "value"'}


def pack_files(folder: Path, pack: str | None) -> dict[Path, Path]:
    """Where each file of the pack goes. Raises if that would overwrite anything."""
    packs = pack_names()
    if pack is not None and pack not in packs:
        raise StopgoError(f"There is no pack `{pack}`.{did_you_mean(pack, packs)}")
    origin = PACKS / (pack or BLANK)
    files = [path for path in sorted(origin.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]
    plan = {path: folder / path.relative_to(origin) for path in files}
    for target in (*plan.values(), folder / LOCK, folder / SKETCHES):
        if target.exists() or target.is_symlink():
            raise StopgoError(f"{target} exists, and init overwrites nothing. Name a new folder.")
    return plan


def write_starter(folder: Path, pack: str | None, tools: Mapping[str, Tool] | None) -> None:
    for origin, target in pack_files(folder, pack).items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(origin, target)
    if tools is not None:
        # The pack's rules name its own tools, so those stay pinned.
        packed = parse_lock((folder / LOCK).read_text(encoding="utf-8")) if (folder / LOCK).exists() else Lock()
        write_lock(folder, {**(packed.tools or {}), **tools}, packed.clauses)
        _write_sketches(folder, tools)


def extends_entries(folder: Path, bases: Sequence[str]) -> list[str]:
    """The bases as `extends` in a new policy names them. Raises if one is missing."""
    if os.path.lexists(folder / SNAPSHOTS):
        raise StopgoError(f"{folder / SNAPSHOTS} exists, and init overwrites nothing. Name a new folder.")
    packs = [PACK_MARK + name for name in pack_names()]
    entries = []
    for base in bases:
        if base in packs:
            entries.append(base)
        elif base.startswith(PACK_MARK):
            raise StopgoError(f"There is no pack `{base}`.{did_you_mean(base, packs)}")
        else:
            entries.append(os.path.relpath(policy_path(base).resolve(), folder.resolve()))
    return entries


def write_layer(folder: Path, entries: Sequence[str], tools: Mapping[str, Tool] | None) -> None:
    (folder / "rules").mkdir(parents=True, exist_ok=True)
    (folder / CONFIG).write_text(_LAYER.format(json.dumps(entries, ensure_ascii=False)), encoding="utf-8")
    write_snapshots(read_folder(folder))
    if tools is not None:
        write_lock(folder, tools)
        _write_sketches(folder, tools)


def _write_sketches(folder: Path, tools: Mapping[str, Tool]) -> None:
    sketches = [_sketch(name, tool) for name, tool in sorted(tools.items()) if not tool.read_only]
    if sketches:
        heading = "// A rule to start from for each tool that writes. Uncomment those that you need.\n\n"
        (folder / SKETCHES).write_text(heading + "\n".join(sketches), encoding="utf-8")


def _sketch(name: str, tool: Tool) -> str:
    """A rule on the tool, commented out, for the user to adapt."""
    fields = shape_of(tool.schema).fields
    conditions = []
    for kind, template in _CONDITIONS.items():
        names = [field for field, shape in fields.items() if shape.kind == kind and not shape.choices]
        conditions += [template.format(_path(field)) for field in names]
    lines = [f"@id({_quoted(f'limit-{name}')})"]
    scope = f"forbid (principal, action == Action::{_quoted(name)}, resource)"
    lines += [scope, f"when {{ {conditions[0]} }};"] if conditions else [f"{scope};"]
    return "".join(f"// {line}\n" for line in lines)


def _path(field: str) -> str:
    dotted = is_plain_name(field)
    return f"context.input.{field}" if dotted else f"context.input[{_quoted(field)}]"


def _quoted(text: str) -> str:
    """A Cedar string. Its escapes are not JSON's, and a raw line break would end the comment."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(f"\\u{{{ord(each):x}}}" if is_hidden(each) else each for each in escaped) + '"'
