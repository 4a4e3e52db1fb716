"""Mounts that only this process and its children see, and that go when they end."""

import ctypes
import os
from pathlib import Path

from fault_parts.scenario import NotRun

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 1 << 12, 1 << 14, 1 << 18
_DETACH = 2
_libc = ctypes.CDLL(None, use_errno=True)


def small_disk(folder, megabytes):
    """Enter a mount namespace, and put a tmpfs on the folder. Call it before any thread starts."""
    user, group = os.getuid(), os.getgid()
    try:
        if _libc.unshare(_NEW_MOUNTS):
            _check(_libc.unshare(_NEW_USER | _NEW_MOUNTS))
            for name, text in (
                ("setgroups", "deny"),
                ("uid_map", f"{user} {user} 1"),
                ("gid_map", f"{group} {group} 1"),
            ):
                Path("/proc/self", name).write_text(text)
        _mount("none", "/", _RECURSIVE | _PRIVATE)
        folder.mkdir()
        _mount("tmpfs", folder, 0, b"tmpfs", f"size={megabytes}m".encode())
    except OSError as error:
        raise NotRun(f"needs a mount namespace ({error.strerror})") from None


def make_read_only(path):
    """This affects whoever opens the path from now on, even root."""
    _mount(path, path, _BIND)
    _mount(path, path, _BIND | _REMOUNT | _READ_ONLY)


def make_writable(path):
    _check(_libc.umount2(os.fsencode(path), _DETACH))


def _mount(source, target, flags, kind=None, options=None):
    _check(_libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), options))


def _check(failed):
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
