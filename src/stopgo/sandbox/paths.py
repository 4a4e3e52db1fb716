"""Resolves paths on the host, and lists the system paths that every command needs."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from stopgo.sandbox.spec import SandboxError

SCRATCH = Path("/tmp")
"""Not $TMPDIR, which a confined command may be able to write, and which may be too long for a socket."""
_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store"
# Named one by one: root owns /etc/shadow and the private keys, and needs no capability to read them.
_ETC = """alternatives ld.so.cache passwd group nsswitch.conf localtime timezone os-release protocols services
    mime.types terminfo inputrc fonts ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/tls/cert.pem
    pki/ca-trust/extracted ca-certificates/extracted crypto-policies"""
_MAX_LINKS = 40


def within(path: Path, folder: Path) -> bool:
    """The same as Path.is_relative_to, which is too slow to call for every pair of mounts."""
    return path.parts[: len(folder.parts)] == folder.parts


def under(path: Path, folders: Iterable[Path]) -> bool:
    return any(within(path, folder) for folder in folders)


def trace(path: Path) -> tuple[Path, dict[Path, str]]:
    """The real path, which need not exist, and each symlink on the way with its text."""
    links: dict[Path, str] = {}
    real = "/"
    left = list(reversed(path.absolute().parts[1:]))
    followed = 0
    while left:
        step = os.path.normpath(os.path.join(real, left.pop()))
        try:
            text = os.readlink(step)
        except OSError:
            real = step
            continue
        followed += 1
        if followed > _MAX_LINKS:
            raise SandboxError(f"{path} leads into a loop of symlinks. Remove one of them.")
        links[Path(step)] = text
        real = "/" if text.startswith("/") else real
        left += reversed([part for part in text.split("/") if part])
    return Path(real), links


def system() -> list[Path]:
    names = [*_SYSTEM.split(), *(f"/etc/{name}" for name in _ETC.split())]
    names += [f"/etc/{name}" for name in os.listdir("/etc") if name.startswith("java")]
    return [Path(name) for name in names if os.path.exists(name)]


def open_sockets() -> set[Path]:
    """The unix sockets that have a name on this machine now."""
    try:
        rows = Path("/proc/net/unix").read_bytes().splitlines()
    except OSError:
        return set()
    names = {os.fsdecode(row.split(None, 7)[-1]) for row in rows}
    return {Path(os.path.realpath(name)) for name in names if name.startswith("/")}


def interpreter() -> Path:
    return Path(os.path.realpath(sys.executable))


def runtime() -> list[Path]:
    """The interpreter and libraries that the init process needs.

    The whole prefix is not shared: it may be a home folder.
    """
    libraries = {Path(prefix, lib) for prefix in (sys.base_prefix, sys.base_exec_prefix) for lib in ("lib", "lib64")}
    return [interpreter(), *sorted(path for path in libraries if path.exists())]


def home() -> Path:
    """The same path as outside, so that a grant such as ~/.cache is where programs look for it."""
    path = Path(os.path.realpath(os.path.expanduser("~")))
    usable = path.is_dir() and len(path.parts) > 1 and f"/{path.parts[1]}" not in (*_SYSTEM.split(), "/dev", "/proc")
    return path if usable else Path("/home/agent")
