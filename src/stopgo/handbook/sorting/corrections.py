"""Reads and writes the file in which a person corrects the sorter's labels."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, get_args

import msgspec

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.text import decode
from stopgo.parsers.handbooks.clauses import Clause, Kind, Label
from stopgo.policy.problems import PolicyError
from stopgo.policy.toml import TomlFile

CORRECTIONS = "corrections.toml"
VERSION = 1
MAX_BYTES = 1 << 20


class Correction(msgspec.Struct, frozen=True):
    """One correction: which clause it is for, and the label, kind or stakes that it sets."""

    clause: str | None = None
    text: str | None = None
    section: str | None = None
    """The section's title, which survives a renumbering."""
    repeated: bool = False
    """The same words stood in another section too, and the correction is not meant for those."""
    label: Label | None = None
    kind: Kind | None = None
    stakes: Annotated[int, msgspec.Meta(ge=0, le=100)] | None = None
    note: str | None = None


class _File(msgspec.Struct):
    """The schema of the file."""

    version: int
    correction: list[Correction] = []


def read_corrections(path: Path) -> list[Correction]:
    """The corrections in a file. A missing file has none."""
    return _parse(path, _text(path))


def write_corrections(path: Path, changes: Sequence[tuple[int | None, dict[str, object]]]) -> None:
    """Each change is an entry's position, or None for a new one, and its new keys. Comments are kept."""
    import tomlkit

    document = tomlkit.parse(_text(path).rstrip() + "\n\n")
    if "correction" not in document or not document["correction"]:
        document["correction"] = tomlkit.aot()
    entries = document.setdefault("correction")
    for position, keys in changes:
        if position is None:
            entries.append({key: value for key, value in keys.items() if value is not None})
            continue
        for key, value in keys.items():
            if value is None:
                entries[position].pop(key, None)
            else:
                entries[position][key] = value
    text = tomlkit.dumps(document).rstrip() + "\n"
    _parse(path, text)
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise StopgoError(f"{path} cannot be written: {error.strerror}. Name a file in a folder of yours.") from None
    finally:
        draft.unlink(missing_ok=True)


def parse_setting(setting: str, clauses: Sequence[Clause]) -> tuple[Clause, dict[str, object]]:
    """`CLAUSE=VALUE,...`, where a value is a label, a kind or the stakes."""
    name, sign, values = setting.rpartition("=")
    if not sign:
        raise StopgoError(f"`{setting}` has no `=`. Write CLAUSE=soft, or CLAUSE=hard,threshold,90.")
    by_id = {clause.id: clause for clause in clauses}
    if name not in by_id:
        raise StopgoError(f"There is no clause `{name}`. `--all` lists the ids.{did_you_mean(name, by_id)}")
    keys: dict[str, object] = {}
    for value in (part.strip().lower() for part in values.split(",")):
        kind = value.replace("-", " ").replace("_", " ")
        if value in get_args(Label):
            key: tuple[str, object] = ("label", value)
        elif kind in get_args(Kind):
            key = ("kind", kind)
        elif value.isdecimal() and len(value) <= 3 and int(value) <= 100:
            key = ("stakes", int(value))
        else:
            known = ", ".join((*get_args(Label), *get_args(Kind)))
            raise StopgoError(f"`{value}` cannot be set. Give stakes from 0 to 100, or one of: {known}.")
        if key[0] in keys:
            raise StopgoError(f"`{setting}` sets the {key[0]} twice. Give one.")
        keys.update([key])
    return by_id[name], keys


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise StopgoError(f"{path} is over {MAX_BYTES >> 20} MiB. Remove the corrections that are not needed.")
        text = decode(data)
    except FileNotFoundError:
        text = ""
    except UnicodeError:
        raise StopgoError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    return text if text.strip() else f"version = {VERSION}\n"


def _parse(path: Path, text: str) -> list[Correction]:
    toml = TomlFile(str(path), text)
    file = toml.read(_File)
    if file.version != VERSION:
        raise PolicyError(toml.problem(("version",), f"This stopgo reads version {VERSION} only. Upgrade it."))
    for position, entry in enumerate(file.correction):
        if not (entry.clause or entry.text):
            raise PolicyError(toml.problem(("correction", position), "Name the clause, with `clause` or `text`."))
        if (entry.label, entry.kind, entry.stakes) == (None, None, None):
            raise PolicyError(toml.problem(("correction", position), "Set `label`, `kind` or `stakes`."))
    return file.correction
