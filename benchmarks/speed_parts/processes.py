"""Whole processes, beside the least that Python can do."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from speed_parts import workload
from speed_parts.timing import Options, Row, compared, expect, interleaved
from stopgo.hosts.hooks import daemon
from stopgo.hosts.hooks.install import Hook
from stopgo.hosts.hooks.relay import BLOCKS
from stopgo.ledger.store import Ledger
from stopgo.policy.starter import PACKS

BARE = "`python -I -S -c pass`"
LINES = [
    ("git status --short && git diff --stat HEAD~{}", True),
    ("grep -rn 'limit{}' src | sort | head -20", True),
    ("python -m pytest tests/test_{}.py -q 2>&1 | tail -5", True),
    ("mkdir -p build && echo {} > build/number.txt", True),
    ("git push --force origin main # {}", False),
]
"""Only judged, never run."""


def _run(command: list[str], given: str = "", env: dict[str, str] | None = None, status: int = 0) -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True, env=env)
    expect(done.returncode == status, f"{shlex.join(command)} failed: {done.stderr}")
    return done.stdout


def _bare(_: int) -> None:
    _run([sys.executable, "-I", "-S", "-c", "pass"])


@contextmanager
def _warm_hook(options: Options, policy: Path | str, state: Path) -> Iterator[Callable[[int], None]]:
    """A function that sends the n-th event to an installed hook's command, and checks the answer."""
    work, home = (options.folder / name for name in ("work", "home"))
    for folder in (work, home):
        folder.mkdir(exist_ok=True)
    # The command that `stopgo install` would write, without the shell's fallback. No settings are touched.
    hook = Hook("claude-code", policy, str(state), "", timeout=60, idle=60)
    words = shlex.split(str(hook.handlers["PreToolUse"]["command"]))
    command, env = words[: words.index("||")], {**os.environ, "HOME": str(home)}

    def judge(number: int) -> None:
        line, permitted = LINES[number % len(LINES)]
        event = {
            "hook_event_name": "PreToolUse",
            "session_id": f"session{number // 20}",
            "cwd": str(work),
            "tool_use_id": f"use{number}",
            "tool_name": "Bash",
            "tool_input": {"command": line.format(number)},
        }
        answer = _run(command, json.dumps(event), env, 0 if permitted else BLOCKS)
        right = '"deny"' not in answer if permitted else "Rule: " in answer and "Rule: stopgo:" not in answer
        expect(right, f"the hook gave a wrong answer: {answer}")

    try:
        judge(10**6)
        yield judge
    finally:
        daemon.stop(state, hook.name)


def measure_hook(options: Options) -> Iterator[Row]:
    with _warm_hook(options, PACKS / "coding", options.folder / "state") as judge:
        workload.let_policies_settle()
        times = interleaved({"hook": judge, "bare": _bare}, options.rounds(300))
    yield compared("The hook, whole process, warm", times["hook"], BARE, times["bare"], 1.6)


def measure_remote_hook(options: Options) -> Iterator[Row]:
    """The server runs on this machine too, so its work on the records competes with both hooks."""
    central, laptop = options.folder / "central", options.folder / "laptop"
    ledger = Ledger.open(central)
    laptop.mkdir()
    (laptop / "token").write_text(ledger.tokens.issue("laptop", "speed"))
    command = [sys.executable, "-m", "stopgo", "serve", "--policy", str(PACKS / "coding"), "--port", "0"]
    env = {**os.environ, "STOPGO_STATE": str(central)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            url = server.stdout.readline().split()[-1]
            with (
                _warm_hook(options, url, laptop) as remote,
                _warm_hook(options, PACKS / "coding", options.folder / "state") as local,
            ):
                workload.let_policies_settle()
                times = interleaved({"remote": remote, "local": local}, options.rounds(1000))
                deadline = time.monotonic() + 60
                while len(list(ledger.calls.find())) <= options.rounds(1000):
                    expect(time.monotonic() < deadline, "the remote hook's records did not all arrive")
                    time.sleep(0.2)
        finally:
            server.terminate()
    yield compared("The hook with `--server`, warm", times["remote"], "the local hook", times["local"], 1.2)


def measure_help(options: Options) -> Iterator[Row]:
    command = [str(Path(sys.executable).with_name("stopgo")), "--help"]
    times = interleaved({"help": lambda _: _run(command), "bare": _bare}, options.rounds(100))
    yield compared("`stopgo --help`", times["help"], BARE, times["bare"], 8)
