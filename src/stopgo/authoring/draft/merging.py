"""Merges a draft into a policy: into a copy to try it, or into the policy itself once it is accepted."""

import os
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import tomlkit

from stopgo.authoring.draft.draft import PYTHON, Draft
from stopgo.authoring.draft.toml_text import with_declarations
from stopgo.core.errors import StopgoError
from stopgo.policy.folder import CONFIG, LOCK, read_folder
from stopgo.policy.layers.locks import read_locks, write_own_lock
from stopgo.policy.layers.marks import Key, split
from stopgo.policy.lock import Pinned, write_lock
from stopgo.policy.problems import Problem
from stopgo.policy.python import package_name
from stopgo.policy.source import Source

PACKAGE = "actions/__init__.py"
BASES = "stopgo.bases"
_NOT_COPIED = ("notify", "broker", "sandbox")


def moves_python(source: Source, draft: Draft) -> bool:
    """Whether actions.py must become a package. A draft gets its own module, so that it can shadow no name."""
    return PYTHON in draft.files and PYTHON in source.folder.files


def conflicts(source: Source, draft: Draft) -> Iterator[Problem]:
    for file, place in draft.places.items():
        if file != CONFIG and os.path.lexists(source.folder.path / place):
            yield Problem(file, 1, f"The policy already has {place}. Rename the draft.")
    if moves_python(source, draft) and (
        "__file__" in source.folder.text(PYTHON) or (source.folder.path / PYTHON).is_symlink()
    ):
        yield Problem(PYTHON, 1, f"The policy's actions.py depends on its place. Move it to {PACKAGE} first.")


def _additions(source: Source, draft: Draft) -> dict[str, bytes]:
    """The files to add. The rules come last, so that a live gate never sees them without their routes."""
    moved = {PACKAGE: source.folder.files[PYTHON]} if moves_python(source, draft) else {}
    places = reversed(draft.places.items())
    return moved | {place: draft.files[file].encode() for file, place in places if file != CONFIG}


def copy_with(source: Source, draft: Draft, copy: Path, templates: Mapping[str, Pinned] | None = None) -> None:
    """The copy holds the bases, and its lock the templates, so that a sandbox needs no other folder."""
    folder = source.folder
    # A base keeps the name under which another layer's Python imports it.
    targets = {base.prefix: copy / BASES / str(number) / package_name(base) for number, base in enumerate(folder.bases)}
    targets[""] = copy
    for layer in (each for each in folder.layers if not each.pack):
        target = targets[layer.prefix]
        files = {name: folder.files[layer.prefix + name] for name in folder.names_in(layer)}
        bases = [base for base in folder.bases if base.prefix in layer.bases]
        extends = [base.name if base.pack else os.path.relpath(targets[base.prefix], target) for base in bases]
        files[CONFIG] = _without_secrets(folder.text(layer.prefix + CONFIG), extends)
        if not layer.prefix:
            files |= _additions(source, draft)
            files[CONFIG] = with_declarations(files[CONFIG].decode(), draft.files.get(CONFIG, "")).encode()
            if moves_python(source, draft):
                del files[PYTHON]
        _write_copy(layer.path, files, target)
    write_lock(copy, source.lock, {**source.clauses, **(templates or {})})
    if PYTHON not in draft.files:  # The policy's own Python may read what lies beside it.
        for layer in (each for each in folder.layers if not each.pack):
            for path in layer.path.iterdir():
                link = targets[layer.prefix] / path.name
                if not link.exists() and path.name != "drafts":
                    link.symlink_to(path)


def _write_copy(origin: Path, files: Mapping[str, bytes], target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in ("actions", "tests"):
        if (origin / name).is_dir():
            shutil.copytree(origin / name, target / name, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for name, data in files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(data)


def _without_secrets(text: str, extends: list[str]) -> bytes:
    """stopgo.toml without the servers' addresses, commands and keys, which a replay does not need."""
    settings = tomllib.loads(text)
    for name, server in settings.get("servers", {}).items():
        kept_server = {"builtin": server["builtin"]} if "builtin" in server else {"command": ["false"]}
        settings["servers"][name] = kept_server if server.keys() & {"builtin", "command", "url"} else {}
    kept = {name: value for name, value in settings.items() if name not in _NOT_COPIED}
    if extends:
        drop = [name for name in settings.get("drop", []) if not _is_stripped(split(name))]
        kept |= {"extends": extends, "drop": drop}
    return tomlkit.dumps(kept).encode()


def _is_stripped(key: Key) -> bool:
    return key[0] in _NOT_COPIED or (key[0] == "servers" and len(key) > 2)


def move_in(source: Source, draft: Draft, folder: Path, pins: Mapping[str, Pinned]) -> None:
    """Write the texts that were shown, even if the draft's folder has changed since. A failure undoes every step."""
    policy, files = source.folder.path, source.folder.files
    if read_folder(policy).digest != source.folder.digest:
        raise StopgoError("The policy has changed since the draft was checked, so nothing was accepted. Try again.")
    with ExitStack() as undo:
        if LOCK in files:
            undo.callback(_write_atomically, policy / LOCK, files[LOCK])
        else:
            undo.callback((policy / LOCK).unlink, missing_ok=True)
        tools = read_locks(source.folder, source.folder.layers).tools
        write_own_lock(source.folder, tools, {**source.clauses, **pins})
        if CONFIG in draft.files:
            # Through a link, the file that it leads to is the one to change.
            settings = (policy / CONFIG).resolve()
            text = with_declarations(source.folder.text(CONFIG), draft.files[CONFIG])
            undo.callback(_write_atomically, settings, files[CONFIG])
            _write_atomically(settings, text.encode())
        for name, data in _additions(source, draft).items():
            _add(policy / name, data, undo)
        # While both actions.py and actions/ exist, the policy does not load, and a live gate keeps its last good one.
        if moves_python(source, draft):
            (policy / PYTHON).unlink()
        undo.pop_all()
    with suppress(OSError):
        for name in draft.files:
            (folder / name).unlink()
        folder.rmdir()


def _add(path: Path, data: bytes, undo: ExitStack) -> None:
    if not path.parent.is_dir():
        path.parent.mkdir()
        undo.callback(path.parent.rmdir)
    if os.path.lexists(path):
        raise StopgoError(f"{path} is in the way, so nothing was accepted. Rename the draft.")
    undo.callback(path.unlink, missing_ok=True)
    _write_atomically(path, data)


def _write_atomically(path: Path, data: bytes) -> None:
    """Half of a file could be a valid, looser policy, so the file is replaced in one step."""
    beside = path.with_name(f".{path.name}.new")
    try:
        beside.touch(0o600 if path.exists() else 0o666)
        beside.write_bytes(data)
        if path.exists():  # stopgo.toml may hold a key, and be readable by its owner alone.
            shutil.copymode(path, beside)
        beside.replace(path)
    finally:
        beside.unlink(missing_ok=True)
