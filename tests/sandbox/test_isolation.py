"""What a confined command can and cannot do, as root and as an ordinary user."""

import os
import socket
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from stopgo.policy.confinement import confinement_for
from stopgo.policy.source import read_source
from stopgo.sandbox.spec import Limits, Overlay, SandboxError
from support import write_policy

pytestmark = pytest.mark.parametrize("sandbox", ["bubblewrap/root", "bubblewrap/user"], indirect=True)


def each_fails(*commands):
    """A script that prints the commands that succeed."""
    return "\n".join(f"({command}) >/dev/null 2>&1 && echo {number}" for number, command in enumerate(commands)) + "\n:"


def overlay_in(folder):
    for name in ("upper", "work"):
        (folder / name).mkdir(parents=True)
    return Overlay(folder / "upper", folder / "work")


@pytest.mark.parametrize("fault", ["missing", "old", "set-up fails", "no isolation"])
def test_nothing_runs_without_a_working_sandbox(sandbox, monkeypatch, fault):
    scripts = {
        "old": "echo bubblewrap 0.6.1",
        "set-up fails": '[ "$1" = --version ] && echo bubblewrap 0.12.0',
        # Runs the init process with no sandbox around it, and points it at its files.
        "no isolation": """[ "$1" = --version ] && exec echo bubblewrap 0.12.0
            shared=$(/usr/bin/tr '\\0' '\\n' </dev/fd/$2 | /usr/bin/grep -m1 '/shared$'); shift 2
            exec "$1" -I -S "$shared/init_process.py" "$shared/instructions" """,
    }
    if fault in scripts:
        sandbox.file("../bin/bwrap", f"#!/bin/sh\n{scripts[fault]}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(sandbox.top / "bin"))
    expected = {"set-up fails": "could not set up", "no isolation": "failed its self-test.*network"}.get(
        fault, "apt install"
    )
    with pytest.raises(SandboxError, match=expected):
        sandbox.run(": > ran", hide=(sandbox.work / "absent",))
    assert not os.listdir(sandbox.work)


def test_a_narrow_denial_beats_a_broad_grant(sandbox):
    salaries = sandbox.file("../case/salaries.csv")
    sandbox.file("../case/notes")
    (sandbox.work / "link").symlink_to(salaries)
    script = each_fails(f"cat {salaries}", "cat link", "ln -s ../case new; cat new/salaries.csv", f"ln {salaries} twin")
    for grant in ("read", "write"):
        ran = sandbox.run(f"{script}; cat ../case/notes", hide=(salaries,), **{grant: (salaries.parent, salaries)})
        assert ran.out == "sample"


@pytest.mark.parametrize("exists", [True, False])
def test_a_blocked_write_reports_failure(sandbox, exists):
    if exists:
        sandbox.file("hr/list")
    script = each_fails("touch hr/done", "chmod 777 hr", "mkdir hr/a", "rmdir hr", "ls hr", "touch /a", "touch /etc/a")
    ran = sandbox.run(f"{script}; touch hr/done", hide=(sandbox.work / "hr",))
    assert (ran.status, ran.out) == (1, "")
    assert os.listdir(sandbox.work) == (["hr"] if exists else [])


@pytest.mark.parametrize("place", ["config/policy", "."])
def test_no_command_can_change_the_policy_or_read_the_state(sandbox, place):
    policy = write_policy(sandbox.work / place)
    before = read_source(policy).folder.digest
    state = sandbox.file(".state/ledger.db").parent
    sandbox.file("edit.sh", f"echo '// edited' >> {place}/rules/main.cedar")
    script = each_fails(
        "sh edit.sh",
        f"echo > {place}/rules/new.cedar",
        f"echo > {place}/actions.py",
        f"echo > new; mv -T new {place}/stopgo.toml",
        f"mv {place}/rules old",
        "mv config old",
        "cat .state/ledger.db",
    )
    confinement = confinement_for(read_source(policy), sandbox.work, state)
    if sandbox.other_user:
        confinement = replace(
            confinement, read=(), protect=tuple(p for p in confinement.protect if sandbox.top in p.parents)
        )
    assert sandbox.run(f"{script}; echo fine > mine; cat mine", confinement).out == "fine\n"
    assert read_source(policy).folder.digest == before
    assert not (policy / "actions.py").exists()


def test_nothing_is_inherited(sandbox, monkeypatch):
    monkeypatch.setenv("SAMPLE_TOKEN", "made-up")
    outside = sandbox.file("../outside")
    script = each_fails(f"cat {outside}", "test -e /etc/shadow", "test -e /run", "test -e /sys", "unshare -U true")
    ran = sandbox.run(f"{script}; touch ~/a /tmp/a && env; cat /proc/*/environ /proc/self/status", env={"GIVEN": "yes"})
    assert not ran.out[0].isdigit()
    assert "made-up" not in ran.out
    assert all(line in ran.out for line in ("GIVEN=yes", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"))


def test_denied_paths_that_do_not_exist_cannot_be_made(sandbox):
    sandbox.file("a/b/kept")
    sandbox.file("plain")
    script = each_fails("echo > a/b/env", "mv a z", "mv a/b a/z", "mkdir -p new/rule", "rm plain", "rmdir new")
    denied = {"hide": (sandbox.work / "a/b/env", sandbox.work / "plain/x"), "protect": (sandbox.work / "new/rule",)}
    assert sandbox.run(f"{script}; echo > a/b/other && echo fine", **denied).out == "fine\n"
    left = {str(path.relative_to(sandbox.work)) for path in sandbox.work.rglob("*")}
    assert left == {"a", "a/b", "a/b/kept", "a/b/other", "plain"}


def test_denials_hold_wherever_the_workspace_shows(sandbox):
    secret, rule = sandbox.file("secret"), sandbox.file("rule")
    script = each_fails("cat secret", f"cat {secret}", "echo > rule", f"echo > {rule}")
    ran = sandbox.run(f"{script}; pwd", mount_at="/job", write=(sandbox.top,), hide=(secret,), protect=(rule,))
    assert ran.out == "/job\n"


def test_an_overlay_takes_the_writes_and_nothing_else(sandbox):
    overlay = overlay_in(sandbox.work / "deep/state")
    cache, rule = sandbox.file("../cache/file").parent, sandbox.file("a/b/rule")
    hide = (sandbox.work / "deep/state", sandbox.work / "a/absent")
    script = each_fails(f"touch {cache}/new", "ls deep/state", "echo > a/b/rule", "touch a/absent/x")
    ran = sandbox.run(f"{script}; echo > made", overlay=overlay, write=(cache,), hide=hide, protect=(rule,))
    assert (ran.status, ran.out) == (0, "")
    assert os.listdir(overlay.upper) == ["made"]
    assert not (sandbox.work / "made").exists() and not (sandbox.work / "a/absent").exists()


def test_resource_limits_apply(sandbox):
    limits = Limits(memory_mb=100, file_mb=1, open_files=50, cpu_seconds=7)
    script = each_fails("head -c 2000000 /dev/zero > big", "dd if=/dev/zero bs=200M count=1", "ulimit -n 51")
    assert sandbox.run(f"{script}; ulimit -t", limits=limits).out == "7\n"


def test_a_socket_in_the_workspace_is_hidden(sandbox):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sandbox.work / "service"))
        listener.listen()
        assert sandbox.run("test -S service").status == 1


def test_the_broker_is_a_port_inside(sandbox):
    if not Path("/usr/bin/bash").exists():
        pytest.skip("bash is missing")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sandbox.top / "broker"))
        listener.listen()
        listener.settimeout(30)

        def serve():
            with listener.accept()[0] as caller:
                caller.sendall(caller.recv(100) * 100_000)

        threading.Thread(target=serve, daemon=True).start()
        script = """[ "$API" = "$https_proxy/v1" ] && [ "$HTTP_PROXY" = "$STOPGO_BROKER" ] &&
            bash -c 'exec 3<>/dev/tcp/127.0.0.1/${STOPGO_BROKER##*:}; printf hello >&3; wc -c <&3'"""
        assert sandbox.run(script, broker=sandbox.top / "broker", env={"API": "{broker}/v1"}).out == "500000\n"
