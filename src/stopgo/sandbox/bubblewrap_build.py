"""Whether the installed bubblewrap is safe to use, and what it can do.

Before 0.12, a symlink in the workspace could make it create files outside while it set up mounts (CVE-2026-87766).
Distributions backport the fix without changing the version, and Ubuntu 24.04 added it in one update and dropped it in
the next. No version number tells, so an older bubblewrap is tried on a scratch folder.
"""

import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from stopgo.sandbox.paths import SCRATCH
from stopgo.sandbox.spec import SandboxError
from stopgo.sandbox.waiting import START_SECONDS

INSTALL = "Install it: `apt install bubblewrap` or `dnf install bubblewrap`."
UPGRADE = (
    "Update the package (`apt install bubblewrap`, `dnf upgrade bubblewrap`). If there is no update, unpack 0.12 or "
    "later from https://github.com/containers/bubblewrap/releases and run in its folder, as root: "
    "`apt install gcc meson pkg-config libcap-dev && meson setup build && meson install -C build`."
)
NAMESPACES = (
    "bubblewrap needs user namespaces. Allow them with `sysctl user.max_user_namespaces=15000`; on Ubuntu, give bwrap "
    "an AppArmor profile with `userns,`; in a container, use a seccomp profile that permits them."
)
_OTHER_BACKEND = 'Or run `apt install runsc`, and set `backend = "gvisor"` under [sandbox].'
_OLDEST = (0, 8)  # The first with --disable-userns.
_FIXED = (0, 12)


def check(program: str, *, overlay: bool) -> None:
    """Raises SandboxError, with the way to get a usable build, if this one is unsafe or lacks a needed feature."""
    can_overlay = _examine(program, os.stat(program).st_ctime_ns)
    if overlay and not can_overlay:
        raise SandboxError(f"{program} cannot stage writes: overlays came with bubblewrap 0.11. {UPGRADE}")


@cache
def _examine(program: str, _changed: int) -> bool:
    """Whether the build can mount an overlay.

    Raises if it is unusable. `_changed` makes the cache notice an upgrade.
    """
    found = re.search(r"(\d+)\.(\d+)[.\d]*", _output_of(program, "--version"))
    if not found:
        raise SandboxError(f"{program} is not working. {INSTALL}")
    version = int(found[1]), int(found[2])
    if version >= _FIXED:
        return True
    if version < _OLDEST:
        raise SandboxError(f"{program} is version {found[0]}, which is too old. {UPGRADE} {_OTHER_BACKEND}")
    if _follows_symlinks_out(program):
        raise SandboxError(
            f"{program} is version {found[0]} without the fix for CVE-2026-87766: in a test, a symlink led it "
            f"out of the sandbox. {UPGRADE} {_OTHER_BACKEND}"
        )
    return "--overlay-src" in _output_of(program, "--help")


def _follows_symlinks_out(program: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="stopgo-", dir=SCRATCH) as folder:
        work, outside = (Path(folder).resolve() / name for name in ("work", "outside"))
        work.mkdir()
        outside.mkdir()
        (work / "link").symlink_to(f"/oldroot{outside}")  # Where bubblewrap keeps the host's files during set-up.
        mounts = ["--bind", str(work), "/work", "--tmpfs", "/work/plain", "--tmpfs", "/work/link/made"]
        # Only the set-up counts. There is no such program to run.
        output = _output_of(program, "--unshare-all", "--unshare-user", *mounts, "/absent")
        if not (work / "plain").is_dir():  # Set-up never reached the symlink, so the test proved nothing.
            raise SandboxError(f"{program} could not be tested, so nothing was run. {NAMESPACES}\n{output}".strip())
        return (outside / "made").exists()


def _output_of(*argv: str) -> str:
    try:
        done = subprocess.run(argv, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=START_SECONDS)
    except subprocess.TimeoutExpired:
        raise SandboxError(f"{argv[0]} did not answer in {START_SECONDS:.0f} s. {INSTALL}") from None
    return (done.stdout or done.stderr).decode(errors="replace")
