"""Run one command confined: with the gate's socket and the broker, or staged and with neither.

The gate takes longer to import than a sandbox takes to come up, so it is imported late, and the two overlap.
"""

import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from stopgo.core.errors import StopgoError
from stopgo.core.text import visible
from stopgo.core.values import Verdict
from stopgo.gate.effects.authorship import Authorship
from stopgo.hosts.confined.gate_socket import gate_socket
from stopgo.hosts.confined.refusals import Refusals
from stopgo.ledger.store import Ledger
from stopgo.policy.confinement import Outline, for_work
from stopgo.sandbox.git.sweep import swept
from stopgo.sandbox.launch import start
from stopgo.sandbox.ports import forwarded
from stopgo.sandbox.spec import Confinement

if TYPE_CHECKING:
    from stopgo.gate.engine import Engine
    from stopgo.gate.request import RunContext
    from stopgo.gate.staging import CommitResult

    Loader = Callable[[], tuple[Engine, RunContext]]

_LEASE_SECONDS = 60


def run_confined(
    outline: Outline, ledger: Ledger, load: "Loader", command: Sequence[str], *, staged: bool
) -> "tuple[int, CommitResult | None]":
    """The command's exit status, and what became of its staged changes. If `load` raises, nothing runs."""
    with ExitStack() as stack:

        @cache
        def gate() -> "tuple[Engine, RunContext]":
            from stopgo.hosts.hooks.lookups import ServerLookups

            engine, run_context = load()
            if engine.policy.source.folder.digest != outline.folder.digest:
                raise StopgoError("The policy was edited during the start, so nothing was run. Start it again.")
            if why := ledger.halts.reason(run_context.run, run_context.principal):
                raise StopgoError(why)
            return engine, replace(run_context, lookups=stack.enter_context(closing(ServerLookups(engine.policy))))

        if staged:
            return _staged(gate, command)
        return _unstaged(outline, ledger, gate, command), None


def _staged(gate: "Loader", command: Sequence[str]) -> "tuple[int, CommitResult]":
    from stopgo.gate.staging import CommitResult, Staging

    staging = Staging(*gate())
    by = {"command": list(command)}
    if earlier_result := staging.repeat_of(by):
        return 0, earlier_result
    stage, confinement = staging.begin()
    with stage:
        status, interrupted = _run(gate, confinement, command)
        if interrupted:
            return status, CommitResult(
                Verdict.DENY, "stopgo: the command was interrupted, so its changes were discarded."
            )
        return status, staging.conclude(stage, confinement, by)


def _unstaged(outline: Outline, ledger: Ledger, gate: "Loader", command: Sequence[str]) -> int:
    assert ledger.db.folder is not None
    workspace = Path.cwd().resolve()
    if any(layer.path.resolve() == workspace for layer in outline.folder.layers):
        raise StopgoError("The command could add rules to its own policy. Give the policy a folder of its own.")
    confinement = for_work(outline, workspace, ledger.db.folder)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stopgo-")))
        refusals = Refusals()
        stack.callback(lambda: _tell(refusals.take()))
        confinement = replace(confinement, gate=stack.enter_context(gate_socket(gate, folder, refusals.take)))
        if outline.config.broker.grants_any:
            from stopgo.hosts.confined.company_proxy import trust_files
            from stopgo.hosts.confined.egress import broker_for

            broker, env = stack.enter_context(broker_for(*gate(), folder, refusals.add))
            confinement = replace(confinement, broker=broker, env={**confinement.env, **env})
            trust = trust_files(outline.config.broker, outline.folder.path)
            confinement = replace(confinement, env_files={**confinement.env_files, **trust})
        if ports := outline.config.sandbox.ports:
            confinement = replace(confinement, ports=folder / "ports.sock")
            for inside, outside in stack.enter_context(forwarded(ports, folder / "ports.sock")).items():
                _tell(f"stopgo: port {inside} of the sandbox is at http://127.0.0.1:{outside}")
        stack.enter_context(_attributed_to_the_agent(Authorship(ledger, str(workspace))))
        if outline.config.sandbox.git:
            stack.enter_context(swept(confinement))
        return _run(gate, confinement, command)[0]


def _tell(text: str) -> None:
    if text:
        print(visible(text, keep="\n"), file=sys.stderr, flush=True)


def _run(gate: "Loader", confinement: Confinement, command: Sequence[str]) -> tuple[int, bool]:
    """The command's exit status, and whether a signal interrupted it."""

    def record(layers: dict[str, bool]) -> None:
        engine, run_context = gate()
        engine.ledger.runs.record_sandbox(
            run_context.run, confinement.backend, layers, confinement.overlay is not None, command
        )

    confined = start(confinement, command, meanwhile=gate, record=record)
    signals: list[int] = []

    def end(number: int, _: object) -> None:
        signals.append(number)
        confined.kill()

    try:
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
    # As in a shell, a command that a signal ended has the status 128 + its number.
    if signals:
        status = 128 + signals[0]
    elif status < 0:
        status = 128 - status
    return status, bool(signals) or status == 128 + signal.SIGINT


@contextmanager
def _attributed_to_the_agent(authorship: Authorship) -> Iterator[None]:
    """Count changes to the workspace as the agent's. This is a lease, so a killed run does not claim later changes."""
    since = time.time() - 0.02  # File times come from a coarser clock.
    ended = threading.Event()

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
