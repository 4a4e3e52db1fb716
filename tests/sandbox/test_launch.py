"""Starting, signalling and ending a confined command."""

import errno
import fcntl
import os
import select
import signal
import socket
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest

from stopgo.sandbox import paths, seccomp
from stopgo.sandbox.launch import start
from stopgo.sandbox.spec import SandboxError

PYTHON = [str(paths.interpreter()), "-I", "-S", "-c"]
STARTER = """
import sys, pathlib
from stopgo.sandbox.launch import start
from stopgo.sandbox.spec import Confinement
work = pathlib.Path(sys.argv[1])
sys.exit(start(Confinement(work, hide=(work / "absent",)), ["sh", "-c", sys.argv[2]]).process.wait())
"""


def waiting(sandbox, script, **fields):
    confined = start(sandbox.confinement(**fields), ["sh", "-c", script], stdin=PIPE, stdout=PIPE)
    assert confined.process.stdout.readline() == b"up\n"
    return confined


def locked(path):
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.mark.parametrize(
    ("argv", "status"),
    [(["sh", "-c", "exit 7"], 7), (["no-such-command"], 127), (["/etc"], 126), (["sh", "-c", "kill $$"], 143)],
)
def test_the_status_is_the_commands(sandbox, argv, status):
    assert start(sandbox.confinement(), argv).process.wait() == status


@pytest.mark.parametrize("killed", [False, True])
def test_no_process_outlives_wait(sandbox, killed):
    confined = waiting(sandbox, "exec 9>lock; flock 9; setsid sleep 100 & echo up; read line")
    assert locked(sandbox.work / "lock")
    if killed:
        confined.kill()
    else:
        confined.process.communicate(b"\n")
    assert confined.process.wait() == (137 if killed else 0)
    assert not locked(sandbox.work / "lock")


def test_it_outlives_the_thread_that_started_it_and_gets_signals(sandbox):
    with ThreadPoolExecutor() as pool:
        confined = pool.submit(waiting, sandbox, "trap 'exit 5' TERM; echo up; read line").result()
    with pytest.raises(subprocess.TimeoutExpired):
        confined.process.wait(0.2)
    confined.process.terminate()
    assert confined.process.wait() == 5


def test_a_signal_handler_can_kill_it_during_wait(sandbox):
    confined = waiting(sandbox, "echo up; read line")
    before = signal.signal(signal.SIGUSR1, lambda *_: confined.kill())
    try:
        with subprocess.Popen(["sh", "-c", f"sleep 0.1; kill -USR1 {os.getpid()}"]):
            assert confined.process.wait() == 137
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_it_dies_with_stopgo_and_the_next_run_clears_up(sandbox):
    script = "exec 9>lock; flock 9; echo up; sleep 100"
    with subprocess.Popen([sys.executable, "-c", STARTER, sandbox.work, script], stdout=PIPE) as starter:
        starter.stdout.readline()
        starter.kill()
        assert starter.stdout.read() == b""
    sandbox.run("true", hide=(sandbox.work / "absent",))
    assert os.listdir(sandbox.work) == ["lock"]
    assert not locked(sandbox.work / "lock")


def test_the_end_of_one_sandbox_lifts_no_denial_in_another(sandbox):
    hide = (sandbox.work / "absent",)
    first, second = (waiting(sandbox, "echo up; read line; mkdir -p absent/x", hide=hide) for _ in range(2))
    first.kill()
    second.process.communicate(b"\n")
    assert second.process.returncode == 1
    assert not os.listdir(sandbox.work)


def test_a_socket_opened_later_is_blocked_where_the_kernel_can(sandbox):
    script = """
import socket
input()
own = socket.socket(socket.AF_UNIX); own.bind("own"); own.listen()
print([socket.socket(socket.AF_UNIX).connect_ex(name) == 0 for name in ("own", "late")])
"""
    confined = start(sandbox.confinement(), [*PYTHON, script], stdin=PIPE, stdout=PIPE)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sandbox.work / "late"))
        listener.listen()
        output = confined.process.communicate(b"\n")[0].decode()
    assert output == f"[True, {not confined.layers['unix_sockets']}]\n"


def test_the_filter_refuses_dangerous_system_calls(sandbox):
    column = int(os.uname().machine == "aarch64")
    numbers = [seccomp.REFUSED[name][column] for name in ("ptrace", "io_uring_setup", "keyctl", "bpf", "mount")]
    # With these arguments, each call would otherwise fail in some other way.
    script = f"""
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
print({{libc.syscall(number, -1, 0, 0, 0, 0) and ctypes.get_errno() for number in {numbers}}})
"""
    assert (
        start(sandbox.confinement(), [*PYTHON, script], stdout=PIPE).process.communicate()[0] == b"{%d}\n" % errno.EPERM
    )


def test_an_interactive_command_gets_a_terminal_of_its_own(sandbox):
    script = "trap 'stty size' WINCH; trap 'exit 9' INT; stty size </dev/tty; while :; do sleep 0.05; done"
    near, far = os.openpty()
    termios.tcsetwinsize(near, (30, 100))
    before, seen = termios.tcgetattr(far), b""

    def expect(text):
        nonlocal seen
        deadline = time.monotonic() + 20
        while text not in seen:
            assert time.monotonic() < deadline, seen
            seen += os.read(near, 1000) if select.select([near], [], [], 0.1)[0] else b""

    command = ["setsid", "--ctty", sys.executable, "-c", STARTER, sandbox.work, script]
    starter = subprocess.Popen(command, stdin=far, stdout=far, stderr=far)
    try:
        expect(b"30 100")
        termios.tcsetwinsize(near, (40, 120))
        expect(b"40 120")
        os.write(near, b"\x03")
        assert starter.wait(20) == 9
        assert termios.tcgetattr(far) == before
    finally:
        starter.kill()
        os.close(near)
        os.close(far)


def test_a_program_in_the_workspace_cannot_pose_as_the_sandbox(sandbox, monkeypatch):
    sandbox.file("bin/bwrap", f"#!/bin/sh\n: > {sandbox.work}/posed").chmod(0o755)
    monkeypatch.setenv("PATH", f"{sandbox.work}/bin:{os.environ['PATH']}")
    assert sandbox.run("true").status == 0
    assert not (sandbox.work / "posed").exists()


def test_a_confinement_that_cannot_be_enforced_is_refused(sandbox):
    link = sandbox.work / "link"
    link.symlink_to(sandbox.file("../elsewhere/file").parent)
    for fields, message in (
        ({"protect": (link,)}, "could replace the symlink"),
        ({"read": (link,)}, "which a command can change"),
        ({"read": (Path("/"),)}, "cannot be shared"),
        ({"write": (Path("/tmp"),)}, "other sandboxes"),
        ({"hide": (sandbox.top,)}, "Hide something narrower"),
        ({"mount_at": "/usr"}, "would cover"),
        ({"gate": link}, "not a socket"),
        ({"env": {"A=B": ""}}, "cannot be an environment variable"),
        ({"env": {"API": "{broker}"}}, "has none"),
        ({"cwd": "/absent"}, "absent"),
    ):
        with pytest.raises(SandboxError, match=message):
            sandbox.run("true", **fields)
