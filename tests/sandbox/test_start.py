"""The sandbox comes up while the gate loads, and the command waits for both."""

import os
import shutil
import time

import pytest

from stopgo.core.errors import StopgoError
from stopgo.ledger.records import SandboxStarted
from stopgo.ledger.store import Ledger
from stopgo.sandbox.launch import start
from support import forbid, stopgo, write_policy

BACKENDS = ["bubblewrap", "gvisor", "sandbox-runtime"]


@pytest.mark.parametrize(
    ("sandbox", "step"), [*((name, "record") for name in BACKENDS), ("bubblewrap", "meanwhile")], indirect=["sandbox"]
)
@pytest.mark.slow
def test_the_command_does_not_run_if_a_step_before_it_fails(sandbox, step):
    def fail(*_):
        time.sleep(0.2)  # Long enough for a command that did not wait.
        raise StopgoError("The ledger is full.")

    with pytest.raises(StopgoError, match="ledger is full"):
        start(sandbox.confinement(hide=(sandbox.work / "absent",)), ["touch", "ran"], **{step: fail})
    assert not os.listdir(sandbox.work)


@pytest.mark.parametrize(
    ("fault", "output"),
    [
        ({"rules": "forbid ("}, "cannot parse"),
        ({"rules": forbid("typo", "Fetch", 'context.hots == "a"')}, "Did you mean `host`"),
        ({"actions": "1 / 0"}, "ZeroDivisionError"),
        ({"toml": "[sandbox]\nhid = []"}, "Did you mean `hide`"),
        ({"toml": "[principals.other]"}, "not under [principals]"),
    ],
)
@pytest.mark.slow
def test_a_policy_that_does_not_load_runs_nothing(sandbox, fault, output):
    done = stopgo(
        "run", "--policy", write_policy(sandbox.top / "policy", **fault), "--", "touch", "ran", cwd=sandbox.work
    )
    assert (done.returncode, os.listdir(sandbox.work)) == (2, []) and output in done.stderr


@pytest.mark.slow
def test_a_halted_run_runs_nothing(sandbox):
    assert stopgo("run", "--run", "r1", "--", "true", cwd=sandbox.work).returncode == 0
    assert stopgo("stop", "r1").returncode == 0
    done = stopgo("run", "--run", "r1", "--", "touch", "ran", cwd=sandbox.work)
    assert (done.returncode, os.listdir(sandbox.work)) == (2, []) and "halted" in done.stderr
    (record,) = Ledger.open().chain.of_run("r1", SandboxStarted)
    assert record.body["layers"]["network"]


@pytest.mark.slow
def test_a_sandbox_built_from_an_older_policy_runs_nothing(sandbox):
    policy = write_policy(sandbox.top / "policy")
    # Asking for the version is a step of the start that lies between the two readings of the policy.
    edit = f'[ "$1" = --version ] && echo "[sandbox]" >> {policy}/stopgo.toml'
    sandbox.file("../bin/bwrap", f'#!/bin/sh\n{edit}\nexec {shutil.which("bwrap")} "$@"\n').chmod(0o755)
    env = {"PATH": f"{sandbox.top}/bin:{os.environ['PATH']}"}
    done = stopgo("run", "--policy", policy, "--", "touch", "ran", cwd=sandbox.work, env=env)
    assert (done.returncode, os.listdir(sandbox.work)) == (2, []) and "edited during the start" in done.stderr


@pytest.mark.slow
def test_a_policy_gets_the_real_modules_of_a_library(sandbox):
    actions = """
        import sys
        assert sys.modules["cedarpy.pst"].__file__.endswith("pst.py")
    """
    done = stopgo(
        "run", "--policy", write_policy(sandbox.top / "policy", actions=actions), "--", "true", cwd=sandbox.work
    )
    assert done.returncode == 0, done.stderr
