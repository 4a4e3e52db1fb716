"""Runs each command in a process of its own, forked from one that has done the imports. They are most of its time."""

import atexit
import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

_MODULES = "policy replay claims ledger review receipts prove diff draft measure sort coverage"
_STREAMS = ("in", "out", "err")
_busy = threading.Lock()


def run(arguments, env, cwd, given):
    """As `subprocess.run` gives it, or None if another thread is using the parent."""
    if not _busy.acquire(blocking=False):
        return None
    parent = _parent()
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "in").write_text(given, encoding="utf-8")
            print(json.dumps([arguments, env, str(cwd), folder]), file=parent.stdin, flush=True)
            status = int(parent.stdout.readline())
            output = (Path(folder, name).read_text(encoding="utf-8") for name in _STREAMS[1:])
            return subprocess.CompletedProcess(arguments, status, *output)
    except BaseException:  # A timeout must not leave its answer for the next test.
        os.killpg(parent.pid, signal.SIGKILL)
        _parent.cache_clear()
        raise
    finally:
        _busy.release()


@cache
def _parent():
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=pipe, stdout=pipe, text=True, start_new_session=True
    )


def _child(arguments, env, cwd, folder):
    from stopgo.cli import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for number, name in enumerate(_STREAMS):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_CREAT), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    tempfile.tempdir = None
    sys.exit(main(arguments))


def _serve():
    for name in (*(f"stopgo.cli.{name}" for name in _MODULES.split()), "stopgo.gate.finish_run", "rich.console"):
        with suppress(Exception):
            import_module(name)
    gc.freeze()  # Or each child's collector would copy the whole heap.
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        try:
            _child(*json.loads(line))
        except SystemExit as exit:
            # Without taking the interpreter apart, which is slow too.
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(exit.code or 0)


if __name__ == "__main__":
    _serve()
