"""Names the changes that the proof cannot see: Python, other files, settings, the lock and the invariants."""

import ast
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from stopgo.authoring.diff.revisions import MAX_BYTES, MAX_FILES
from stopgo.authoring.diff.settings import Note, setting_changes
from stopgo.authoring.proofs.invariants import read_invariants
from stopgo.authoring.proofs.pairing import logic_of
from stopgo.authoring.proofs.properties import read_properties
from stopgo.core.errors import StopgoError
from stopgo.policy.bases import PACKS, SNAPSHOTS, Layer
from stopgo.policy.compiled import Policy
from stopgo.policy.finish import is_duty
from stopgo.policy.folder import Folder
from stopgo.policy.layers.snapshots import differs_from_installed
from stopgo.policy.source import Source
from stopgo.policy.tools import Tool

_NOT_RUN = ("tests", "drafts", "invariants", "__pycache__", SNAPSHOTS)


def changes_outside(old: Policy, new: Policy) -> Iterator[Note]:
    code = [_code(policy.source) for policy in (old, new)]
    for name, how in _changed(*code):
        yield Note("not proved", f"`{name}` {how}. Python is outside the proof.")
    if code[0] == code[1]:
        yield from _routes(old, new)
    if any(code) or old.config.servers or new.config.servers:
        for name, how in _changed(_other_files(old.source), _other_files(new.source)):
            yield Note("not proved", f"`{name}` {how}, and the policy's Python or a server may read it.")
    yield from setting_changes(old, new)
    yield from _exits(old, new)
    yield from tool_changes(old.source.lock, new.source.lock)
    yield from _invariants(old, new)


def pack_changes(old: Folder) -> Iterator[Note]:
    for layer in old.bases:
        if layer.pack and layer.path == PACKS / layer.pack:
            yield Note("neutral", f"The old policy keeps no copy of `{layer.name}`, so the installed one is used.")
        elif layer.pack and differs_from_installed(layer.path):
            yield Note("neutral", f"`{layer.name}` has changed since it was accepted. Its changes are included.")


def tool_changes(old: Mapping[str, Tool] | None, new: Mapping[str, Tool] | None) -> Iterator[Note]:
    if (old is None) != (new is None):
        how = "now pins the tools" if old is None else "no longer pins the tools"
        yield Note("not proved", f"stopgo.lock {how}.")
        return
    for name, how in _changed(old or {}, new or {}):
        if old and new and how == "has changed":
            yield Note("not proved", f"In stopgo.lock, the definition of `{name}` has changed.")
        else:
            yield Note("neutral", f"In stopgo.lock, `{name}` {how}. Its calls are compared.")


def _changed(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for name in sorted({*old, *new}):
        if name not in old:
            yield name, "was added"
        elif name not in new:
            yield name, "was removed"
        elif old[name] != new[name]:
            yield name, "has changed"


def _code(source: Source) -> dict[str, str]:
    """Each Python file without its comments, docstrings and layout."""
    texts = {name: source.folder.text(name) for name in source.folder.files if name.endswith(".py")}
    reads_docstrings = any("__doc__" in text or "getdoc" in text for text in texts.values())
    code = {}
    for name, text in texts.items():
        tree = ast.parse(text)
        for node in () if reads_docstrings else ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                node.body = [
                    each for each in node.body if not (isinstance(each, ast.Expr) and type(each.value) is ast.Constant)
                ]
        code[name] = ast.dump(tree)
    return code


def _routes(old: Policy, new: Policy) -> Iterator[Note]:
    """The built-in routes load when a rule names their actions, and can stop a call by themselves."""
    before, after = _routed(old), _routed(new)
    if lost := sorted({name for _, name in before - after}):
        yield Note("not proved", f"Fewer tools are read for `{'`, `'.join(lost)}`.")
    if gained := sorted({name for _, name in after - before}):
        yield Note("tighter", f"More tools are read for `{'`, `'.join(gained)}`.")


def _exits(old: Policy, new: Policy) -> Iterator[Note]:
    """The proof compares when a duty is open, and not who may then release the agent from it."""
    duties = [[rule for rule in each.source.rules if is_duty(rule) and not rule.observed] for each in (old, new)]
    for before in duties[0]:
        same = [rule for rule in duties[1] if logic_of(rule) == logic_of(before)]
        same = same or [rule for rule in duties[1] if rule.id == before.id]
        if not same or any((rule.has_exit, rule.group) == (before.has_exit, before.group) for rule in same):
            continue
        if not before.has_exit:
            yield Note("looser", f"The duty `{before.id}` can now be handed over.")
        elif not all(rule.has_exit for rule in same):
            yield Note("tighter", f"The duty `{before.id}` can no longer be handed over.")
        else:
            yield Note("not proved", f"The duty `{before.id}` is now handed over to other reviewers.")


def _routed(policy: Policy) -> set[tuple[str, str]]:
    """Each tool, paired with each action that a route gives for it."""
    pairs: set[tuple[str, str]] = set()
    for route in policy.source.declared.routes:
        pairs.update((trigger.tool, name) for trigger in route.triggers for name in route.gives)
    return pairs


def _other_files(source: Source) -> dict[str, str]:
    """Digests of what lies in the folders besides the policy, its tests, its handbook and its README."""
    handbooks = [source.folder.path / name for name in source.config.handbook.files]
    known = {os.path.normpath(path) for path in (*handbooks, *map(source.folder.path_of, source.folder.files))}
    roots = {os.path.normpath(layer.path) for layer in source.folder.layers}
    found: dict[str, str] = {}
    for layer in source.folder.layers:
        found |= _files_beside(layer, known, roots)
    return found


def _files_beside(layer: Layer, known: set[str], roots: set[str]) -> dict[str, str]:
    root = layer.path
    found = {}
    size = seen = 0
    for folder, inner, names in os.walk(root, followlinks=True):
        skipped = _NOT_RUN if folder == str(root) else ("__pycache__",)
        inner[:] = [name for name in inner if not name.startswith(".") and name not in skipped]
        inner[:] = [name for name in inner if os.path.normpath(Path(folder, name)) not in roots]
        seen += len(inner) + len(names)
        for path in (Path(folder, name) for name in names if not name.startswith((".", "README"))):
            name = layer.prefix + path.relative_to(root).as_posix()
            if os.path.normpath(path) in known or not path.is_file():
                continue
            size += path.stat().st_size
            if size <= MAX_BYTES:
                found[name] = hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        if seen > MAX_FILES or size > MAX_BYTES:
            limit = f"{MAX_FILES:,} files or {MAX_BYTES >> 20} MiB"
            raise StopgoError(f"{root} holds over {limit}. Keep the policy in a folder of its own.")
    return found


def _invariants(old: Policy, new: Policy) -> Iterator[Note]:
    try:
        stated = [
            {rule.id: logic_of(rule) for rule in read_invariants(policy.source)}
            | {each.name: repr(each) for each in read_properties(policy)}
            for policy in (old, new)
        ]
    except StopgoError as error:
        yield Note("not proved", f"The invariants cannot be compared: {error}")
        return
    for name, how in _changed(*stated):
        if how != "was added":
            yield Note("neutral", f"The invariant `{name}` {how}, so `stopgo prove` no longer holds the policy to it.")
