"""Keeps an activated environment, and the project's own programs, on the PATH inside the sandbox."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from stopgo.sandbox import paths
from stopgo.sandbox.paths import trace, under, within
from stopgo.sandbox.selftest import PATH
from stopgo.sandbox.spec import Confinement

# Each variable that activating sets, with a file that such an environment has.
_ACTIVATED = {"VIRTUAL_ENV": "pyvenv.cfg", "CONDA_PREFIX": "conda-meta", "NVM_BIN": "node"}
# Not the whole environment, whose pip.conf, .condarc or etc/npmrc may hold a password.
_PARTS = ("bin", "lib", "lib64", "include", "share", "ssl", "pyvenv.cfg")
_USUAL_NAMES = (".venv", "venv")
_MAX_LINKS = 8


def with_programs(confinement: Confinement, *, keep_path: bool = False) -> Confinement:
    """`keep_path` says that the policy sets the PATH itself."""
    workspace = confinement.workspace
    writable = [trace(path)[0] for path in (workspace, *confinement.write)]
    activated = dict(_activated(writable))
    prefixes = [path.parent if name == "NVM_BIN" else path for name, path in activated.items()]
    parts = [prefix / name for prefix in prefixes if not under(trace(prefix)[0], writable) for name in _PARTS]
    for prefix in (*prefixes, *(workspace / name for name in _USUAL_NAMES)):
        parts += _base_python(prefix, writable)
    read = (*confinement.read, *parts)

    def inside(path: Path) -> str:
        real = trace(path)[0]
        if confinement.mount_at and within(real, workspace):
            return str(confinement.mount_at / real.relative_to(workspace))
        return str(real)

    shown = [*writable, *(trace(path)[0] for path in (*read, *paths.system()))]
    kept = [
        inside(Path(folder)) if os.path.isabs(folder) else folder
        for folder in os.get_exec_path()
        if folder and folder not in PATH.split(":") and under(trace(workspace / folder)[0], shown)
    ]
    env = {**{name: inside(path) for name, path in activated.items()}, **confinement.env}
    if not keep_path:
        env["PATH"] = ":".join(dict.fromkeys([*kept, *env.get("PATH", PATH).split(":")]))
    return replace(confinement, read=read, env=env)


def _activated(writable: list[Path]) -> Iterator[tuple[str, Path]]:
    for name, sign in _ACTIVATED.items():
        path = Path(os.environ.get(name, ""))
        if path.is_absolute() and os.path.exists(path / sign) and not _leads_out(path, writable):
            yield name, path


def _leads_out(path: Path, writable: list[Path]) -> bool:
    """Whether a symlink that an earlier command could have planted takes this path out of the writable folders."""
    real, links = trace(path)
    return any(under(link, writable) for link in links) and not under(real, writable)


def _base_python(prefix: Path, writable: list[Path]) -> list[Path]:
    """The interpreter and library behind a virtual environment.

    A command can point the link anywhere, so nothing is granted unless it ends in an installation of Python.
    """
    python = prefix / "bin/python"
    for _ in range(_MAX_LINKS):
        if within(python, prefix) and os.path.islink(python):
            python = Path(os.path.normpath(python.parent / os.readlink(python)))
    real = Path(os.path.realpath(python))
    base = real.parent.parent
    is_python = real.name.startswith(("python", "pypy")) and real.parent.name == "bin" and os.path.isfile(real)
    if not is_python or not any(base.glob("lib*/py*/os.py")) or under(real, writable) or _leads_out(python, writable):
        return []
    return [python, base / "lib", base / "lib64", base / "include"]
