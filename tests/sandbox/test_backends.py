"""The other back ends, and `stopgo doctor`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from stopgo.sandbox.launch import start
from stopgo.sandbox.spec import Confinement, Limits, Overlay, SandboxError
from support import json_lines, stopgo, write_policy

OTHERS = ["gvisor", "sandbox-runtime"]
AS_BOTH = [f"{name}/{user}" for name in OTHERS for user in ("root", "user")]


@pytest.mark.parametrize("sandbox", AS_BOTH, indirect=True)
def test_nothing_runs_without_a_working_sandbox(sandbox, monkeypatch):
    for program in ("runsc", "srt"):
        sandbox.file(f"../bin/{program}", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{sandbox.top}/bin:{os.environ['PATH']}")
    with pytest.raises(SandboxError, match="could not set up"):
        sandbox.run(": > ran")
    assert not os.listdir(sandbox.work)


@pytest.mark.parametrize("sandbox", AS_BOTH, indirect=True)
@pytest.mark.slow
def test_hidden_and_protected_paths_stay_so_on_each_back_end(sandbox):
    salaries, rule = sandbox.file("../case/salaries.csv"), sandbox.file("policy/rule")
    (sandbox.work / "link").symlink_to(salaries)
    script = f"cat {salaries} link; echo > policy/rule; mv policy old; echo fine > made; touch hr/done"
    ran = sandbox.run(script, read=(salaries.parent,), hide=(salaries, sandbox.work / "hr"), protect=(rule.parent,))
    assert (ran.status, ran.out) == (1, "")
    assert (rule.read_text(), (sandbox.work / "made").read_text()) == ("sample", "fine\n")


@pytest.mark.parametrize("sandbox", OTHERS, indirect=True)
@pytest.mark.slow
def test_signals_arrive_and_nothing_is_left(sandbox):
    script = "trap 'echo told' USR1; setsid sleep 100 & echo up; while :; do sleep 0.2; done"
    confined = start(sandbox.confinement(), ["sh", "-c", script], stdout=subprocess.PIPE)
    with confined.process.stdout as out:
        assert out.readline() == b"up\n"
        confined.process.send_signal(signal.SIGUSR1)
        assert out.readline() == b"told\n"
        confined.kill()
        assert confined.process.returncode == 137
        # Ends at once only if no process still holds the pipe.
        os.set_blocking(out.fileno(), False)
        assert out.read() == b""


@pytest.mark.parametrize("sandbox", ["gvisor"], indirect=True)
def test_output_to_a_file_follows_what_is_there(sandbox):
    with open(sandbox.top / "log", "wb", buffering=0) as log:
        log.write(b"before\n")
        start(sandbox.confinement(), ["sh", "-c", "echo out; echo err >&2"], stdout=log, stderr=log).process.wait()
    assert (sandbox.top / "log").read_text() == "before\nout\nerr\n"


@pytest.mark.parametrize(
    ("backend", "fields"),
    [
        ("gvisor", {"overlay": Overlay(Path("upper"), Path("work"))}),
        ("gvisor", {"limits": Limits(memory_mb=100)}),
        ("sandbox-runtime", {"overlay": Overlay(Path("upper"), Path("work"))}),
        ("sandbox-runtime", {"mount_at": "/job"}),
        ("sandbox-runtime", {"broker": Path("broker")}),
    ],
)
def test_a_back_end_refuses_what_it_cannot_do(tmp_path, backend, fields):
    with pytest.raises(SandboxError, match=f"The {backend} back end cannot"):
        start(Confinement(tmp_path, backend, **fields), ["true"])


@pytest.mark.slow
def test_the_doctor_tries_each_back_end_and_the_policy(sandbox):
    done = stopgo("doctor", "--json", "--policy", write_policy(sandbox.work / "policy"), cwd=sandbox.work)
    found = [line for line in json_lines(done) if line["check"] != "part"]
    assert [(line["check"], line["in_use"]) for line in found] == [
        ("backend", True), ("backend", False), ("backend", False), ("policy", True),
    ]  # fmt: skip
    assert all(line["ok"] or "not on PATH" in (line["problem"] or "") for line in found), found
    assert found[0]["layers"]["overlay"] and found[0]["layers"]["broker"]
    assert done.returncode == 0


@pytest.mark.slow
def test_the_doctor_says_how_to_get_what_is_missing(tmp_path):
    done = stopgo("doctor", env={"PATH": str(tmp_path)})
    assert done.returncode == 1
    assert all(fix in done.stdout for fix in ("apt install bubblewrap", "apt install runsc", "npm install -g"))


@pytest.mark.slow
def test_the_doctor_explains_a_bad_state_and_a_missing_server(tmp_path):
    (tmp_path / "file").touch()
    policy = write_policy(tmp_path / "policy", toml='[servers.shop]\ncommand = ["no-such-server"]')
    env = {"PATH": str(tmp_path), "STOPGO_STATE": str(tmp_path / "file/state")}
    done = stopgo("doctor", "--json", "--policy", policy, env=env, cwd=tmp_path)
    parts = {line["name"]: line for line in json_lines(done) if line["check"] == "part"}
    failed = [name for name in parts if not parts[name]["ok"] and name != "sqlite"]  # That depends on the Python.
    assert done.returncode == 1 and failed == ["state", "server shop", "git"]
    assert "Set STOPGO_STATE" in parts["state"]["text"] and parts["extra proofs"]["ok"]
