"""Turns the granted and denied paths into the list of mounts that a command sees."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from stopgo.sandbox import paths
from stopgo.sandbox.paths import trace, under, within
from stopgo.sandbox.spec import Confinement, SandboxError

STOPGO_FOLDER = Path("/.stopgo")
"""The folder inside the sandbox that holds stopgo's own files and sockets."""
_RESERVED = (Path("/proc"), Path("/dev"), STOPGO_FOLDER)


class Mount(NamedTuple):
    """One mount: the host's `source` appears at `target` inside the sandbox."""

    kind: Literal["read", "write", "overlay", "hide", "empty"]
    source: Path
    target: Path

    @property
    def writable(self) -> bool:
        return self.kind in ("write", "overlay")

    def place_of(self, path: Path) -> Path:
        return self.target / path.relative_to(self.source)


@dataclass(frozen=True)
class Layout:
    """The file system as the command sees it."""

    mounts: list[Mount]
    """Parents come before their children."""
    links: dict[Path, str]
    cwd: str
    home: Path
    hidden: list[Path]
    protected: list[Path]
    """These and the hidden paths are given as they appear inside the sandbox."""
    disguised: dict[Path, bytes]


def lay_out(confinement: Confinement, reserve: Callable[[Path], Path]) -> Layout:
    """Plans the mounts.

    `reserve` makes sure that a denied path has a mount point, and returns it: the path or a parent.
    """
    hide = _outermost(trace(path)[0] for path in confinement.hide)
    protect = _outermost(trace(path)[0] for path in confinement.protect)
    grants, links = _grants(confinement, hide, protect)
    for path in confinement.protect:
        for link in trace(path)[1]:
            if _replaceable(link, grants, [*hide, *protect]):
                raise SandboxError(
                    f"{path} cannot be protected: the command could replace the symlink {link}. "
                    "Name the real path, or put the file or folder itself in the link's place."
                )
    # Hide the host's unix sockets. Landlock blocks them too, and ones that open later, but only on new kernels.
    shared = [grant.source for grant in grants]
    sockets = [path for path in paths.open_sockets() if under(path, shared) and _is_socket(path)]
    hide = _outermost((*hide, *sockets))
    denials: dict[Path, Mount] = {}
    for denial in (*_denials("read", protect, grants, reserve), *_denials("hide", hide, grants, reserve)):
        denials[denial.target] = denial
    covers = {target for target, denial in denials.items() if denial.kind == "hide"}
    kept = [denial for target, denial in denials.items() if covers.isdisjoint(target.parents)]
    home = paths.home()
    private = [path for path in (Path("/tmp"), Path("/var/tmp"), home) if not _shown(path, grants)]
    mounts = {mount.target: mount for mount in (*_pins(kept, grants), *grants, *kept)}
    mounts = {path: Mount("empty", path, path) for path in private} | mounts
    return Layout(
        sorted(mounts.values(), key=lambda mount: mount.target.parts),
        {link: text for link, text in links.items() if not _shown(link, grants)},
        confinement.cwd or str(grants[0].target),
        home,
        [denial.target for denial in kept if denial.kind == "hide"],
        [denial.target for denial in kept if denial.kind == "read"],
        {
            grant.place_of(path): content
            for path, content in confinement.disguise.items()
            for grant in grants
            if within(path, grant.source) and not under(path, hide)
        },
    )


def _grants(confinement: Confinement, hide: list[Path], protect: list[Path]) -> tuple[list[Mount], dict[Path, str]]:
    """The granted mounts, with the workspace first, and the symlinks that lead to them."""
    workspace, links = trace(confinement.workspace)
    if not workspace.is_dir():
        raise SandboxError(f"The workspace {confinement.workspace} is not a folder. Create it, or name another.")
    for needed in (workspace, *paths.runtime()):
        if cover := next((path for path in hide if within(trace(needed)[0], path)), None):
            raise SandboxError(f"{cover} is hidden, but the command needs {needed}. Hide something narrower.")
    target = Path(os.path.normpath(confinement.mount_at)) if confinement.mount_at else workspace
    for path in (workspace, target):
        _check_grantable(path)
    if any(within(path, target) for path in (Path("/usr"), Path("/etc"), *paths.runtime())) and target != workspace:
        raise SandboxError(f"At {target} the workspace would cover the system's files. Change `mount_at`.")
    first = Mount("overlay" if confinement.overlay else "write", workspace, target)
    grants = [first]
    if target != workspace:
        links = {}
    writable = [workspace, *(trace(path)[0] for path in confinement.write)]
    wanted = [(path, not confinement.overlay) for path in confinement.write]
    wanted += [(path, False) for path in (*paths.system(), *paths.runtime(), *confinement.read)]
    found = []
    for path, write in wanted:
        real, passed = trace(path)
        _check_grantable(real)
        for link in passed:
            # An earlier command may have planted the link, to point the grant at something else.
            planted = under(link.parent, writable) and not under(link, protect)
            if planted and not any(within(link.parent, top) and within(real, top) for top in writable):
                raise SandboxError(
                    f"The grant {path} passes the symlink {link}, which a command can change. Grant {real}."
                )
        if os.path.exists(real) and not under(real, hide):
            links |= passed
            found.append(Mount("write" if write else "read", real, real))
    for mount in sorted(found, key=lambda mount: (len(mount.source.parts), not mount.writable)):
        if target != workspace and within(mount.target, target):
            raise SandboxError(f"The workspace at {target} would cover the grant {mount.source}. Change `mount_at`.")
        if mount.writable and within(mount.source, workspace) and target != workspace:
            continue
        if not any(within(mount.target, kept.target) and (kept.writable or not mount.writable) for kept in grants):
            grants.append(mount)
    return [mount._replace(kind="read") if under(mount.source, protect) else mount for mount in grants], links


def _check_grantable(path: Path) -> None:
    if len(path.parts) < 2 or under(path, _RESERVED):
        raise SandboxError(f"{path} cannot be shared with a confined command. Name the folders that it needs.")
    if within(trace(paths.SCRATCH)[0], path):
        raise SandboxError(f"{path} cannot be shared: other sandboxes are set up there. Use a folder inside it.")


def _denials(
    kind: Literal["read", "hide"], denied: list[Path], grants: list[Mount], reserve: Callable[[Path], Path]
) -> Iterator[Mount]:
    """One mount for each place where a grant would expose a denied path."""
    for path in denied:
        showing = [grant for grant in grants if within(path, grant.source) and (grant.writable or kind == "hide")]
        point = reserve(path) if any(grant.writable for grant in showing) else path
        if os.path.lexists(point):
            # If a file stands where a parent folder would be, it is enough that the file cannot be removed.
            blocker = point != path and not point.is_dir()
            for grant in showing:
                if within(point, grant.source):
                    yield Mount("read" if blocker else kind, point, grant.place_of(point))


def _pins(denials: list[Mount], grants: list[Mount]) -> Iterator[Mount]:
    """Makes each writable parent of a denied path a mount point, because a mount point cannot be renamed."""
    denied = {denial.target for denial in denials}
    for parent in {parent for target in denied for parent in target.parents}:
        showing = [grant for grant in grants if within(parent, grant.target)]
        grant = max(showing, key=lambda grant: len(grant.target.parts), default=None)
        # An overlay refuses by itself to rename the folders of its lower layer.
        if grant and grant.kind == "write" and denied.isdisjoint((parent, *parent.parents)):
            yield Mount("write", grant.source / parent.relative_to(grant.target), parent)


def _replaceable(link: Path, grants: list[Mount], denied: list[Path]) -> bool:
    return under(link.parent, (grant.source for grant in grants if grant.writable)) and not under(link, denied)


def _is_socket(path: Path) -> bool:
    return os.path.exists(path) and path.is_socket()


def _shown(path: Path, grants: list[Mount]) -> bool:
    return under(path, (grant.target for grant in grants))


def _outermost(found: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(found, key=lambda path: path.parts):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept
