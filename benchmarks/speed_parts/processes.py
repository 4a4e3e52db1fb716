"""Whole processes, beside the least that Python can do."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from speed_parts import workload
from speed_parts.timing import Options, Row, compared, expect, interleaved
from stopgo.hosts.hooks import daemon
from stopgo.hosts.hooks.install import Hook
from stopgo.hosts.hooks.relay import BLOCKS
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


def measure_hook(options: Options) -> Iterator[Row]:
    state, work, home = (options.folder / name for name in ("state", "work", "home"))
    for folder in (work, home):
        folder.mkdir()
    # The command that `stopgo hooks install` would write, without the shell's fallback. No settings are touched.
    hook = Hook("claude-code", PACKS / "coding", str(state), "", timeout=60, idle=60)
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
        workload.let_policies_settle()
        times = interleaved({"hook": judge, "bare": _bare}, options.rounds(300))
    finally:
        daemon.stop(state, hook.name)
    yield compared("The hook, whole process, warm", times["hook"], BARE, times["bare"], 1.6)


def measure_help(options: Options) -> Iterator[Row]:
    command = [str(Path(sys.executable).with_name("stopgo")), "--help"]
    times = interleaved({"help": lambda _: _run(command), "bare": _bare}, options.rounds(100))
    yield compared("`stopgo --help`", times["help"], BARE, times["bare"], 8)
