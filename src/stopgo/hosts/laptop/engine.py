"""The engine on a laptop. It records in a journal, and leaves all that is shared to the server."""

import logging
import math
import os
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from stopgo.core.errors import StopgoError
from stopgo.core.permit import Permit, Refusal
from stopgo.core.values import Action, Call, Decision, Reason, Verdict
from stopgo.gate.central import LaptopFacts, Ruling
from stopgo.gate.deadline import Overdue, within
from stopgo.gate.engine import Engine
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import CallRequest, RunContext, ScopeRequest
from stopgo.hosts.laptop import protocol
from stopgo.hosts.laptop.client import SILENCE_SECONDS, NoAnswer
from stopgo.hosts.laptop.enrolment import Enrolment
from stopgo.hosts.laptop.link import BRIEF_SECONDS, Link
from stopgo.ledger.records import RunFinished
from stopgo.ledger.retention import trim_journal
from stopgo.ledger.runs import RunTerms
from stopgo.ledger.store import Ledger
from stopgo.policy.bundle import unpack
from stopgo.policy.compiled import Policy
from stopgo.policy.folder import Stamp
from stopgo.policy.source import Source, read_source
from stopgo.report.values import Report

OFFLINE = "stopgo:offline"
_ANSWER_SECONDS = 20.0
_POLL_SECONDS = 0.5
_TRIM_SECONDS = 3600
_TURNS = 64
T = TypeVar("T")
log = logging.getLogger("stopgo")


def source_of(enrolment: Enrolment, fault: str | None = None) -> Source:
    """The policy that the server sent last, if its signature holds."""
    with enrolment.locked("files"):
        if (bundle := enrolment.bundle()) is None:
            raise StopgoError(f"This machine has no signed policy from the server. {fault or 'Try again.'}")
        source = read_source(unpack(bundle, enrolment.folder / "policies"), accepted_packs=True)
    if source.folder.digest != bundle.digest:
        raise StopgoError("The policy's files were changed on this machine while they were loaded.")
    return source


def require_declared(source: Source, name: str) -> None:
    """The usual advice, to name another principal, is of no use where the token gives the name."""
    if not source.config.admits(name, ()):
        raise StopgoError(
            f"The token's name, `{name}`, is not under [principals] in the server's stopgo.toml, so no call can run. "
            "Have it declared there, or get a token for a name that is."
        )


class _ServersPolicy(LivePolicy):
    """The policy in force on a laptop. It follows the signed file, and not the folder that is unpacked from that."""

    def __init__(self, link: Link, ledger: Ledger) -> None:
        self._link = link
        source, stamp = self._read()
        super().__init__(source, ledger)
        self._stamp = stamp

    def _stamp_now(self) -> Stamp:
        try:
            stat = self._link.enrolment.policy_file.stat()
        except FileNotFoundError:
            return ()
        return (("", stat.st_ctime_ns, stat.st_size, stat.st_ino),)

    def _read(self) -> tuple[Source, Stamp]:
        stamp = self._stamp_now()
        self._link.forget_policy()
        return source_of(self._link.enrolment, self._link.fault), stamp


class LaptopEngine(Engine):
    """An engine whose ledger is a journal. It starts the thread that keeps that in step with the server."""

    has_a_server = True

    def __init__(self, enrolment: Enrolment) -> None:
        ledger = Ledger.open(enrolment.folder)
        try:
            self._link = Link(enrolment, ledger)
            self._link.try_sync(BRIEF_SECONDS if enrolment.bundle() else SILENCE_SECONDS)
            super().__init__(_ServersPolicy(self._link, ledger), ledger)
        except BaseException:
            ledger.db.close()
            raise
        self.notifier.stop()  # The server announces tickets.
        self._enrolment = enrolment
        self._name = enrolment.name or ""
        self._closed = threading.Event()
        threading.Thread(target=self._keep_in_step, daemon=True).start()

    def names_for(self, run: str, principal: str) -> tuple[str, str]:
        if principal not in (DEFAULT_PRINCIPAL, self._name):
            fix = "Leave out --principal and STOPGO_PRINCIPAL."
            raise StopgoError(f"The token is for the principal `{self._name}`, not `{principal}`. {fix}")
        return protocol.run_of(self._name, run), self._name

    def start(
        self,
        run: str,
        principal: str,
        task: dict[str, Any] | None,
        parent: str | None = None,
        scope: ScopeRequest | None = None,
        roles: frozenset[str] = frozenset(),
    ) -> RunTerms:
        require_declared(self.policy.source, self._name)
        parent = parent or os.environ.get("STOPGO_PARENT_RUN")
        return super().start(run, principal, task, parent and protocol.run_of(self._name, parent), scope, roles)

    def authorize_now(self, run_context: RunContext, request: CallRequest) -> Permit | Refusal:
        if not (request.ran or request.refusal):
            request = structs.replace(request, refusal=self._refusal(request))
        central = partial(self._rule_on, run_context, request)
        policy = self.policy.last_good()
        with self._turn(policy, run_context.run, request.call.tool):
            answer = super().authorize_now(replace(run_context, central=central), request)
        # Asking the server has brought a newer policy, under which the facts must be gathered again.
        if OFFLINE in answer.decision.rules and not request.refusal and self.policy.current().digest != policy.digest:
            return self.authorize_now(run_context, structs.replace(request, retry_of=answer.decision.id))
        return answer

    def _rule_on(
        self,
        run_context: RunContext,
        request: CallRequest,
        policy: Policy,
        proposed: Decision,
        actions: Sequence[Action],
        facts: LaptopFacts,
    ) -> Ruling:
        call = proposed.call
        # With no lock, the server may not know the defaults of this machine's tools.
        defaults = actions[0].facts["input"] if policy.source.lock is None else {}
        question = protocol.Decide(
            **self._about(policy, run_context),
            id=proposed.id,
            call=Call(call.tool, defaults | call.arguments),
            facts=facts,
            server=request.server,
            ref=request.host_call_id,
            retry_of=request.retry_of,
            prompts=run_context.prompts,
        )
        try:
            # If the first try has stored a verdict, the second is given that one.
            ruling, _ = self._ask(lambda: _twice(lambda: self._link.client.ask(protocol.DECIDE, question, Ruling)))
        except StopgoError as error:
            detail = f"Only the server can decide this call. {error}"
            reason = Reason(OFFLINE, Verdict.DENY, call.tool, detail, advice="Tell the user. Try again later.")
            return Ruling(Decision(proposed.id, proposed.run, call, Verdict.DENY, (reason,)), list(actions))
        decision = structs.replace(ruling.decision, call=call)
        return Ruling(decision, _with_private_facts(policy, ruling.actions, actions), ruling.may_run)

    def finish_elsewhere(
        self, run_context: RunContext, text: str, claims: Any, *, hands_over: bool, can_return: bool, takes_claims: bool
    ) -> Report | None:
        policy = self.policy.current()
        earlier = self.ledger.chain.bodies(run_context.run, RunFinished)
        # A hand-over is a ticket, and a procedure's steps outlast the run.
        if not (hands_over or policy.config.procedures or any("handed" in body for body in earlier)):
            return None
        question = protocol.Finish(
            **self._about(policy, run_context),
            text=text,
            claims=claims,
            can_return=can_return,
            takes_claims=takes_claims,
        )
        finished = self._ask(lambda: self._link.client.ask(protocol.FINISH, question, protocol.Finished)[0])
        payload = {"report": finished.report, "actions": [], "reads": []}
        self.ledger.chain.append(run_context.run, msgspec.convert(finished.body, RunFinished), payload)
        return finished.report

    def close(self) -> None:
        """Send what waits, if the server is there."""
        self._closed.set()
        with suppress(StopgoError):
            if self._link.fault is None and self._link.waiting():
                self._link.try_sync(BRIEF_SECONDS)

    def _refusal(self, request: CallRequest) -> tuple[str, str] | None:
        settings = self.policy.source.config.laptops
        if self._enrolment.seconds_since_contact() >= settings.offline:
            if not self._link.try_sync(SILENCE_SECONDS):
                cause = f"No call runs until this machine is in touch with the server again. {self._link.fault}"
                return OFFLINE, cause
        elif self._link.is_stale(settings.sync):
            self._link.try_sync(BRIEF_SECONDS)
        policy = self.policy.current()
        if self.policy.broken:
            return "stopgo:error", f"The server's policy does not load on this machine. {self.policy.broken}"
        if request.handoff == "take" and policy.is_staged(request.call.tool):
            return "stopgo:error", "A staged tool cannot run behind a gateway that has --server."
        return None

    def _turn(self, policy: Policy, run: str, tool: str) -> AbstractContextManager[None]:
        """Calls that may read their run's history take turns, since the server cannot see what is judged meanwhile."""
        has_python = any(name.endswith(".py") for name in policy.source.folder.files)
        if (has_python or policy.config.declares_things) and policy.routes_for(tool):
            return self._enrolment.locked(f"turn-{zlib.crc32(run.encode()) % _TURNS}")
        return nullcontext()

    def _about(self, policy: Policy, run_context: RunContext) -> dict[str, Any]:
        place = {name: getattr(run_context, name) for name in ("run", "host", "cwd", "workspace", "home")}
        return {"name": self._name, "policy": policy.digest, **place}

    def _ask(self, question: Callable[[], T]) -> T:
        """The server gets the records first, so that it knows the run's history."""

        def ask() -> T:
            _twice(self._link.sync)
            return question()

        try:
            return within(_ANSWER_SECONDS, ask, self)
        except Overdue:
            raise NoAnswer(f"{self._enrolment.address.url} did not answer in time.") from None

    def _is_answered(self, ticket_id: str, deadline: float, cancelled: threading.Event) -> bool:
        with suppress(StopgoError, Overdue):
            while (left := deadline - time.monotonic()) > 0 and not cancelled.wait(min(left, _POLL_SECONDS)):
                if within(BRIEF_SECONDS, lambda: self._link.sync(ticket_id), self).is_answered:
                    return True
        return False

    def _keep_in_step(self) -> None:
        trimmed_at = -math.inf
        while not self._closed.wait(self.policy.source.config.laptops.sync):
            try:
                with suppress(StopgoError):  # The link has logged it.
                    self._link.sync()
                settings = self.policy.current().config.laptops
                if time.monotonic() - trimmed_at >= _TRIM_SECONDS:
                    trimmed_at = time.monotonic()
                    trim_journal(self.ledger, settings.keep)
            except Exception:
                log.exception("The laptop could not be brought in step with the server.")


def _twice(request: Callable[[], T]) -> T:
    """For a request that is safe to repeat. Another node may answer the second try."""
    try:
        return request()
    except NoAnswer as error:
        if error.status and error.status < 500:
            raise
    return request()


def _with_private_facts(policy: Policy, ruled: Sequence[Action], own: Sequence[Action]) -> list[Action]:
    """The server's actions, for the journal. It keeps private facts to itself, so those are the laptop's own."""
    actions = []
    for position, action in enumerate(ruled):
        private = policy.actions[action.name].private if action.name in policy.actions else ()
        is_same = position < len(own) and own[position].name == action.name
        known = {name: value for name, value in own[position].facts.items() if name in private} if is_same else {}
        unknown = {name: "only the server knows it" for name in private if name not in known}
        actions.append(structs.replace(action, facts=action.facts | known, unknown=unknown | action.unknown))
    return actions
