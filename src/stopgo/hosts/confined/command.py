"""Run one command confined: with the gate's socket and the broker, or staged and with neither."""

import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from stopgo.core.errors import StopgoError
from stopgo.core.values import Verdict
from stopgo.gate.authorship import Authorship
from stopgo.gate.engine import Engine
from stopgo.gate.inquiry import Setting
from stopgo.hosts.confined.doorway import doorway
from stopgo.hosts.confined.egress import broker_for
from stopgo.hosts.hooks.lookups import ServerLookups
from stopgo.policy.confinement import confinement_for
from stopgo.sandbox.launch import start
from stopgo.sandbox.spec import Confinement

if TYPE_CHECKING:
    from stopgo.gate.staging import Fate

_LEASE_SECONDS = 60


def run_confined(
    engine: Engine, setting: Setting, command: Sequence[str], *, staged: bool
) -> "tuple[int, Fate | None]":
    """The command's exit status, and what became of its staged changes."""
    if why := engine.ledger.halted(setting.run, setting.principal):
        raise StopgoError(why)
    with closing(ServerLookups(engine.policy)) as lookups:
        setting = replace(setting, lookups=lookups)
        return _staged(engine, setting, command) if staged else (_unstaged(engine, setting, command), None)


def _staged(engine: Engine, setting: Setting, command: Sequence[str]) -> "tuple[int, Fate]":
    from stopgo.gate.staging import Fate, Staging

    staging, by = Staging(engine, setting), {"command": list(command)}
    if fate := staging.repeat_of(by):
        return 0, fate
    stage, confinement = staging.begin()
    with stage:
        status, interrupted = _run(engine, setting, confinement, command)
        if interrupted:
            return status, Fate(Verdict.DENY, "stopgo: the command was interrupted, so its changes were discarded.")
        return status, staging.conclude(stage, confinement, by)


def _unstaged(engine: Engine, setting: Setting, command: Sequence[str]) -> int:
    assert engine.ledger.db.path is not None and setting.cwd is not None
    source, workspace = engine.policy.source, Path(setting.cwd).resolve()
    if source.folder.path.resolve() == workspace:
        raise StopgoError("The command could add rules to its own policy. Give the policy a folder of its own.")
    confinement = confinement_for(source, workspace, engine.ledger.db.path.parent)
    with (
        tempfile.TemporaryDirectory(prefix="stopgo-") as folder,
        doorway(engine, setting, Path(folder)) as gate,
        broker_for(engine, setting, Path(folder)) as (broker, env),
        _marked_as_the_agents(Authorship(engine.ledger, str(workspace))),
    ):
        confinement = replace(confinement, gate=gate, broker=broker, env={**confinement.env, **env})
        return _run(engine, setting, confinement, command)[0]


def _run(engine: Engine, setting: Setting, confinement: Confinement, command: Sequence[str]) -> tuple[int, bool]:
    confined, signals = start(confinement, list(command)), []

    def end(number: int, _: object) -> None:
        signals.append(number)
        confined.kill()

    try:
        engine.ledger.record_sandbox(
            setting.run, confinement.backend, confined.layers, confinement.overlay is not None, command
        )
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, end)
        status = confined.process.wait()
    except BaseException:
        confined.kill()
        raise
    finally:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is end:
                signal.signal(number, signal.SIG_DFL)
    status = 128 + signals[0] if signals else 128 - status if status < 0 else status
    return status, bool(signals) or status == 128 + signal.SIGINT


@contextmanager
def _marked_as_the_agents(authorship: Authorship) -> Iterator[None]:
    """As a lease, so that a killed run does not claim every later change."""
    since, ended = time.time() - 0.02, threading.Event()  # File times come from a coarser clock.

    def renew() -> None:
        while not ended.wait(_LEASE_SECONDS / 2):
            with suppress(StopgoError):
                authorship.note_unstaged(since, time.time() + _LEASE_SECONDS)

    authorship.note_unstaged(since, time.time() + _LEASE_SECONDS)
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        authorship.note_unstaged(since, time.time())
