"""Reads a policy from a folder or from a git revision. No git filter or hook runs, and no link is written to disk."""

import os
import posixpath
import subprocess
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from stopgo.core.errors import StopgoError
from stopgo.policy.bases import MAX_LAYERS, PACK_MARK, SNAPSHOTS, extends_in
from stopgo.policy.folder import CONFIG, LOCK, policy_path, read_limited, text_of
from stopgo.policy.toml import TomlFile

MAX_FILES = 20_000
MAX_BYTES = 256 * 1024 * 1024
_MAX_LINKS = 40
_MAX_DEPTH = 32
_GIT_SECONDS = 60
_LINK, _FOLDER, _SUBMODULE = "120000", "040000", "160000"
_LOADED = (CONFIG, LOCK, "rules", "actions", "actions.py", "invariants", SNAPSHOTS)
Parts = tuple[str, ...]


def folder_of(name: str, policy: str | None, scratch: Path) -> Path:
    """`name` is a folder, `REV:PATH`, or a `REV` of the folder `policy`. A revision is written to `scratch`."""
    revision, colon, inner = name.partition(":")
    policy = policy or os.environ.get("STOPGO_POLICY")
    place = Path.cwd() if colon or not policy else Path(policy).expanduser().resolve()
    top = _top(place)
    tree = top and _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{tree}}")
    if name and (Path(name).expanduser() / CONFIG).is_file():
        # Otherwise a pull request could add a folder named `main`, and be compared with that.
        if tree and (colon or policy):
            raise StopgoError(f"`{name}` is both a folder and a git revision. Write ./{name}, or the commit's hash.")
        return policy_path(name)
    if not top or not tree:
        where = f"git knows no revision `{revision}` in {top}" if top else f"{place} is in no git repository"
        raise StopgoError(f"`{name}` is not a folder with a {CONFIG}, and {where}. Give a folder, REV or REV:PATH.")
    if not colon and not policy:
        raise StopgoError(f"Say where the policy is in `{name}`: write {name}:PATH, or pass --policy DIR.")
    start = place if not colon or inner.split("/")[0] in (".", "..") else top
    path = (*start.relative_to(top).parts, *inner.split("/"))
    return _Tree(top, tree.decode().strip(), name).write(path, scratch)


def _top(place: Path) -> Path | None:
    found = _git(next(each for each in (place, *place.parents) if each.is_dir()), "rev-parse", "--show-toplevel")
    return Path(os.fsdecode(found.removesuffix(b"\n"))).resolve() if found else None


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    command = ["git", "--no-replace-objects", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=_GIT_SECONDS)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return None if done.returncode else done.stdout


class _Tree:
    """The files of one git revision, from which a policy's folder can be written out."""

    def __init__(self, top: Path, tree: str, name: str) -> None:
        self._top = top
        self._name = name
        self._visited = 0
        self._size = 0
        self._layers: set[Parts] = set()
        self._written: set[Path] = set()
        self._entries: dict[Parts, tuple[str, str, int]] = {(): (_FOLDER, tree, 0)}
        self._children: dict[Parts, list[str]] = {}
        for line in self._read("ls-tree", "-r", "-t", "-l", "-z", "--full-tree", tree).split(b"\0")[:-1]:
            about, _, path = os.fsdecode(line).partition("\t")
            mode, _, digest, size = about.split()
            parts = tuple(path.split("/"))
            self._entries[parts] = mode, digest, int(size) if size.isdigit() else 0
            self._children.setdefault(parts[:-1], []).append(parts[-1])

    def write(self, path: Parts, scratch: Path) -> Path:
        """Writes a policy and its bases, each at its place in the repository. Returns the policy's folder."""
        root = self._resolve(path)
        if root is None or (*root, CONFIG) not in self._entries:
            shown = "/".join(filter(None, path)) or "the top folder"
            raise StopgoError(f"`{self._name}` has no policy in {shown}: there is no {CONFIG}. Name it as REV:PATH.")
        self._write_layer(root, root, scratch)
        return scratch.joinpath(*root)

    def _write_layer(self, root: Parts, place: Parts, scratch: Path) -> None:
        """`root` is where the files are, and `place` is where `extends` looks for them. With a link, they differ."""
        if place in self._layers:
            return
        self._layers.add(place)
        if len(self._layers) > MAX_LAYERS:
            raise self._too_large()
        target = scratch.joinpath(*place)
        self._write_folder(root, target)
        name = f"{self._name}: {'/'.join((*place, CONFIG))}"
        if not (target / CONFIG).is_file():
            raise StopgoError(f"{name} is not a file.")
        for entry in extends_in(TomlFile(name, text_of(name, read_limited(target, CONFIG)))):
            if entry.startswith(PACK_MARK):
                continue
            base = self._resolve((*root, *entry.split("/")))
            base_place = PurePosixPath(posixpath.normpath(posixpath.join(*place, entry))).parts
            if base is None or (*base, CONFIG) not in self._entries or entry.startswith("/") or ".." in base_place:
                raise StopgoError(
                    f"In `{self._name}`, the base `{entry}` is not a policy in the repository. "
                    "Check the revision out beside its base, and give its folder."
                )
            self._write_layer(base, base_place, scratch)

    def _write_folder(self, root: Parts, target: Path) -> None:
        # One layer's folder may lie inside that of another.
        files = {parts: blob for parts, blob in self._files(root, ()) if target.joinpath(*parts) not in self._written}
        self._written.update(target.joinpath(*parts) for parts in files)
        self._size += sum(size for _, size in files.values())
        if self._size > MAX_BYTES:
            raise self._too_large()
        asked = "".join(f"{digest}\n" for digest, _ in files.values()).encode()
        data = self._read("cat-file", "--batch", given=asked)
        at = 0
        for parts, (digest, size) in files.items():
            header = f"{digest} blob {size}\n".encode()
            if not data.startswith(header, at):
                raise StopgoError(f"git does not have {'/'.join(parts)} of `{self._name}`. Fetch that revision.")
            at += len(header)
            target.joinpath(*parts[:-1]).mkdir(parents=True, exist_ok=True)
            with target.joinpath(*parts).open("xb") as file:  # `x` fails if the disk takes two names for the same file.
                file.write(data[at : at + size])
            at += size + 1

    def _files(self, folder: Parts, below: Parts) -> Iterator[tuple[Parts, tuple[str, int]]]:
        for name in self._children.get(folder, ()):
            if name.startswith(".") or not name:  # No policy reads these, and `..` is among them.
                continue
            self._visited += 1
            if self._visited > MAX_FILES or len(below) > _MAX_DEPTH:
                raise self._too_large()
            parts = (*below, name)
            real = self._resolve((*folder, name))
            mode, digest, size = self._entries[real if real is not None else (*folder, name)]
            if mode == _FOLDER and real is not None:
                yield from self._files(real, parts)
            elif mode in (_LINK, _SUBMODULE) or "\\" in name:
                if parts[0] in _LOADED or name.lower().endswith(".cedar"):
                    raise StopgoError(
                        f"In `{self._name}`, {'/'.join(parts)} is a submodule, a link to nothing in the repository, "
                        "or oddly named. Check the revision out, and give its folder."
                    )
            else:
                yield parts, (digest, size)

    def _resolve(self, path: Parts) -> Parts | None:
        """Follows links within the revision. None if one leaves it, or leads nowhere."""
        here: Parts = ()
        left = list(path)
        links = 0
        while left:
            name = left.pop(0)
            if name == ".." and not here:
                return None
            if name == "..":
                here = here[:-1]
            elif name not in ("", "."):
                here = (*here, name)
            if here not in self._entries:
                return None
            mode, digest, size = self._entries[here]
            if mode == _LINK:
                links += 1
                link = os.fsdecode(self._read("cat-file", "blob", digest)) if size <= 4096 else "/"
                if link.startswith("/") or links > _MAX_LINKS:
                    return None
                here, left = here[:-1], [*link.split("/"), *left]
        return here

    def _read(self, *arguments: str, given: bytes = b"") -> bytes:
        data = _git(self._top, *arguments, given=given)
        if data is None:
            raise StopgoError(f"git could not read `{self._name}`. Fetch that revision, or give its folder.")
        return data

    def _too_large(self) -> StopgoError:
        return StopgoError(
            f"The policy in `{self._name}` has over {MAX_FILES:,} files, {MAX_BYTES >> 20} MiB or {_MAX_DEPTH} levels. "
            "Keep it in a folder of its own, with no link that loops."
        )
