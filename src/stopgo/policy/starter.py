"""Writes a new policy folder from a pack, for `stopgo init`."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.jsonschema import shape_of
from stopgo.core.shapes import is_plain_name
from stopgo.core.text import is_hidden
from stopgo.policy.folder import LOCK
from stopgo.policy.layers.bases import PACKS as PACKS
from stopgo.policy.layers.bases import pack_names
from stopgo.policy.lock import Lock, parse_lock, write_lock
from stopgo.policy.tools import Tool

BLANK = "blank"
SKETCHES = "rules/tools.cedar"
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
