"""Builds of Python and of bubblewrap that differ from the newest."""

import os
import shutil
import subprocess
import sys

import pytest

from stopgo.sandbox import pidfd
from stopgo.sandbox.spec import Overlay, SandboxError
from support import json_lines, stopgo

# What CPython leaves out when it is built against glibc 2.17.
OLD_LIBC = """
import os, signal
for name in ("memfd_create", "pidfd_open", "P_PIDFD", "copy_file_range", "getrandom", "statx"):
    vars(os).pop(name, None)
vars(signal).pop("pidfd_send_signal", None)
"""


def on_python(prelude, *arguments, **options):
    script = f"{prelude}\nimport sys\nfrom stopgo.cli import main\nsys.exit(main())"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "sandbox-runtime"], indirect=True)
@pytest.mark.slow
def test_a_command_runs_on_a_python_without_the_optional_calls(sandbox, policy):
    folder = policy(toml=f'[sandbox]\nbackend = "{sandbox.backend}"')
    done = on_python(OLD_LIBC, "run", "--policy", folder, "--", "sh", "-c", "echo ran; exit 7", cwd=sandbox.work)
    assert (done.returncode, done.stdout, done.stderr) == (7, "ran\n", "")


def test_a_python_without_ctypes_is_named_and_runs_nothing(sandbox):
    done = on_python("import sys; sys.modules['_ctypes'] = None", "run", "--", "touch", "ran", cwd=sandbox.work)
    assert (done.returncode, os.listdir(sandbox.work)) == (2, []) and "built without ctypes" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_pidfd_signals_its_process_and_fails_once_that_is_gone():
    with subprocess.Popen(["sleep", "60"]) as process:
        handle = pidfd.pidfd_open(process.pid)
        pidfd.pidfd_send_signal(handle, 15)
    assert process.returncode == -15 and not os.get_inheritable(handle)
    with pytest.raises(ProcessLookupError):
        pidfd.pidfd_send_signal(handle, 15)
    os.close(handle)


@pytest.fixture
def older(sandbox, monkeypatch):
    """Puts the real bubblewrap on PATH as 0.9.0, which has no overlays. `first` runs before each set-up."""
    real = shutil.which("bwrap")

    def install(first=""):
        script = f"""#!/bin/sh
            [ "$1" = --version ] && exec echo bubblewrap 0.9.0
            [ "$1" = --help ] && exec echo --bind --disable-userns
            {first}
            exec {real} "$@"
        """
        sandbox.file("../bin/bwrap", script).chmod(0o755)
        monkeypatch.setenv("PATH", str(sandbox.top / "bin"))

    return install


def test_an_older_bubblewrap_with_the_fix_is_accepted(sandbox, older):
    older()
    assert sandbox.run("echo ran").out == "ran\n"


def test_an_older_bubblewrap_without_the_fix_is_refused_with_a_way_out(sandbox, older):
    # Stands in for the fault: a folder appears where the scratch workspace's symlink points.
    older('target=$(readlink "$4/link") && mkdir "${target#/oldroot}/made"')
    with pytest.raises(SandboxError, match=r"without the fix.*meson install.*gvisor"):
        sandbox.run(": > ran")
    assert not os.listdir(sandbox.work)


def test_an_older_bubblewrap_that_cannot_be_tested_is_not_taken_for_fixed(sandbox, older):
    older('[ "$1" = --args ] || { echo "bwrap: no permission" >&2; exit 1; }')
    with pytest.raises(SandboxError, match=r"(?s)could not be tested.*user namespaces.*no permission"):
        sandbox.run(": > ran")
    assert not os.listdir(sandbox.work)


@pytest.mark.slow
def test_a_bubblewrap_without_overlays_refuses_only_staging(sandbox, older):
    older()
    with pytest.raises(SandboxError, match=r"cannot stage writes.*meson install"):
        sandbox.run(": > ran", overlay=Overlay(sandbox.top / "upper", sandbox.top / "overlay-work"))
    assert not os.listdir(sandbox.work)
    done = stopgo("doctor", "--json", cold=True)
    found = json_lines(done)[0]
    assert done.returncode == 0 and found["ok"] and "cannot stage writes" in found["gaps"][-1]
