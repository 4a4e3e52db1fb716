"""`stopgo replay` in a real process."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from replay.recorded import TOML, call, run
from support import STOPGO, forbid, json_lines, stopgo

LARGE = 'context.input.amount.greaterThan(decimal("800.00"))'


def test_the_table_and_exit_codes(policy, write):
    folder = policy(forbid("large", "refund", LARGE, "@defer") + forbid("watch", "refund", "true", "@observe"))
    done = stopgo("replay", "--policy", folder, write(run(call("refund", "a", amount=1), call("refund", "b"))))
    assert done.returncode == 1
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "Rule Verdict Calls Runs For unknown facts First",
        "watch would deny 2 1 0 r a",
        "large defer 1 1 1 r b",
        "",
        "2 calls in 1 run: 1 permit, 1 defer, 0 deny.",
        "Review load for `default`: 1 ticket and 1 review, from 1 of 1 run. At most 1 in one day.",
    ]
    assert "no stopgo.lock" in done.stderr
    assert stopgo("replay", "--policy", folder, write(run(call("refund", amount=1)))).returncode == 0


def test_json_from_a_pipe(shop, write):
    text = write(run(call("refund", amount=900))).read_text()
    done = stopgo("replay", "--policy", shop, "--json", "/dev/stdin", input=text)
    [line] = json_lines(done)
    assert [line[key] for key in ("run", "call", "verdict", "rules")] == ["r", "c", "deny", ["large"]]
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.slow
def test_no_side_effects(shop, write, tmp_path):
    server = f"[servers.s]\ncommand = ['{sys.executable}', '-c', 'open(\"{tmp_path}/started\", \"w\")']\n"
    (shop / "stopgo.toml").write_text(TOML + server)
    (shop / "stopgo.lock").unlink()
    os.mkfifo(trap := tmp_path / "trap")  # Whoever opens it waits for ever.
    path = write(run(call("pay"), call("note", text=str(trap)), cwd=str(trap), id=str(trap)[-200:]))
    before = set(tmp_path.rglob("*"))
    assert stopgo("replay", "--policy", shop, path, cwd=tmp_path, timeout=60).returncode == 1
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_no_control_code_of_a_run(shop, write):
    name = "[blink]\x1b]0;title\x07\u202e\ud800"
    path = write(run(call(name, name), id=name))
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*STOPGO, "replay", "--policy", shop, path], stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    text = shown.decode()
    assert "Judging" in text
    assert text.count(r"[blink]\x1b]0;title\x07\u202e\ud800") == 2
    assert not {"\x07", "\u202e"} & set(text)


def test_control_codes_are_escaped_in_json(judge, write):
    assert judge(write(run(call("note", "\x1b\x9b\n"))))[0]["call"] == "\x1b\x9b\n"
