"""Runs each command in a process of its own, forked from one that has done the imports. They are most of its time."""

import atexit
import gc
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module

_PACKAGES = "cli gate policy ledger report review coding office parsers facts hosts.mcp hosts.confined authoring"
_LIBRARIES = ("rich.console", "rich.table")
_MAX_REQUEST_BYTES = 128 * 1024
_sending = threading.Lock()


def _read_at_start(env):
    """The variables that an interpreter reads once, so that a fork cannot be given others."""
    return {name: value for name, value in env.items() if name.startswith(("PYTHON", "LC_", "LANG", "TZ"))}


_FIRST_ENV = dict(os.environ)


def can_run(env):
    return _read_at_start(env) == _read_at_start(_FIRST_ENV)


class Process:
    """A running command, with what the tests use of `subprocess.Popen`. `streams` are its three standard files."""

    def __init__(self, arguments, env, cwd, streams):
        self.args = arguments
        self.returncode = None
        self._watcher, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        request = json.dumps([arguments, env, str(cwd)]).encode()
        with theirs, _sending:
            socket.send_fds(_parent(), [request], [each.fileno() for each in (theirs, *streams)])
        self.pid = int(self._watcher.recv(32))

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._watcher], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._watcher:
                self.returncode = int(self._watcher.recv(32))
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def start(arguments, env, stderr):
    """As `subprocess.Popen` gives it, with pipes for its input and output."""
    its_input, our_input = _pipe()
    our_output, its_output = _pipe()
    with its_input, its_output:
        process = Process(arguments, env, os.getcwd(), [its_input, its_output, stderr])
    process.stdin, process.stdout = our_input, our_output
    return process


def run(arguments, env, cwd, given):
    """As `subprocess.run` gives it."""
    with ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8")) for _ in range(3)]
        streams[0].write(given)
        streams[0].seek(0)
        process = Process(arguments, env, cwd, streams)
        stack.callback(process.kill)  # In case the test times out.
        status = process.wait()
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(arguments, status, streams[1].read(), streams[2].read())


def _pipe():
    reading, writing = os.pipe()
    return open(reading, "rb"), open(writing, "wb")


@cache
def _parent():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", __file__]
        subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL, env=_FIRST_ENV, start_new_session=True)
    return ours


def _serve():
    gc.disable()
    _import_all()
    gc.freeze()  # Or each child's collector would copy the whole heap.
    gc.enable()
    requests = socket.socket(fileno=os.dup(0))
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, _MAX_REQUEST_BYTES, 4)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:  # The watchers that have ended.
                pass
        if not request:
            os._exit(0)
        if not os.fork():
            requests.close()
            try:
                _watch(json.loads(request), *descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _import_all():
    names = list(_LIBRARIES)
    for package in (import_module(f"stopgo.{name}") for name in _PACKAGES.split()):
        modules = pkgutil.walk_packages(package.__path__, f"{package.__name__}.", onerror=lambda _: None)
        names += [module.name for module in modules]
    for name in names:
        with suppress(Exception):  # Its extra may not be installed.
            import_module(name)


def _watch(request, test, *streams):
    """Start the command, and tell the test its pid and then its exit status."""
    if not (child := os.fork()):
        os.close(test)
        os._exit(_command(*request, streams))
    for stream in streams:
        os.close(stream)
    os.write(test, b"%d" % child)
    os.write(test, b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _command(arguments, env, cwd, streams):
    from stopgo.cli import main

    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(env)
    # The parent's objects remember what kind of file each one was.
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    ours = (sys.stdout, sys.stderr)
    tempfile.tempdir = None
    try:
        os.chdir(cwd)
        status = main(arguments)
    except SystemExit as exit:
        status = exit.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    # End as an interpreter does, but without taking it apart, which is slow too.
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in ours:
        stream.flush()
    return status


if __name__ == "__main__":
    _serve()
