"""The paths for laptops. A laptop's token opens these and no others, and they show only its own runs."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.values import Action, Decision, Reason
from stopgo.gate.central import Ruling
from stopgo.gate.engine import Engine
from stopgo.gate.finish_run import finish_run
from stopgo.gate.request import CallRequest, RunContext
from stopgo.hosts.http.backends import Backends
from stopgo.hosts.http.callers import Callers
from stopgo.hosts.http.intake import Intake, is_own_run
from stopgo.hosts.http.lookups import Lookups
from stopgo.hosts.http.messages import Problem, read_body
from stopgo.hosts.http.publishing import Publisher
from stopgo.hosts.laptop import protocol
from stopgo.ledger.calls import RUNNING, CallRecord
from stopgo.ledger.database import LedgerError
from stopgo.ledger.receipts.notes import to_base64
from stopgo.ledger.records import RunFinished
from stopgo.policy.compiled import Policy

R = TypeVar("R", bound=protocol.Request)
_OBSERVING = "A server with --observe takes no laptops. To observe them, set `observe = true` in stopgo.toml instead."
log = logging.getLogger("stopgo")


class Laptops:
    """Answers laptops, and signs each answer."""

    def __init__(self, engine: Engine, callers: Callers, backends: Backends, lookups: Lookups) -> None:
        if engine.observes and engine.ledger.tokens.holders("laptop"):
            log.warning("%s", _OBSERVING)
        self._engine = engine
        self._ledger = engine.ledger
        self._callers = callers
        self._backends = backends
        self._lookups = lookups
        self._publisher = Publisher(engine.ledger, engine.policy.source)
        self.handlers = [
            (protocol.SYNC, "POST", partial(self._answer, protocol.SYNC, protocol.Sync, self._sync)),
            (protocol.DECIDE, "POST", partial(self._answer, protocol.DECIDE, protocol.Decide, self._decide)),
            (protocol.FINISH, "POST", partial(self._answer, protocol.FINISH, protocol.Finish, self._finish)),
        ]

    async def _answer(self, path: str, kind: type[R], work: Callable[[str, R], Struct], request: Request) -> Response:
        caller = await self._callers.identify(request, "laptop")
        if self._engine.observes:
            raise Problem(409, _OBSERVING)
        body = await read_body(request, protocol.MAX_BYTES)

        def job() -> Response:
            try:
                asked = protocol.decode(body, kind)
            except ValueError as error:
                raise Problem(400, f"The body cannot be read: {error}. Install the server's release.") from None
            if asked.name not in (None, caller.name):
                fix = "Use that one's token, or another STOPGO_STATE."
                raise Problem(403, f"The laptop's folder belongs to another name than `{caller.name}`. {fix}")
            signer = self._publisher.signer()  # First, so that a node without the key decides nothing.
            answer = jsonio.dumps(work(caller.name, asked))
            signature = to_base64(signer.sign(protocol.answer_to_sign(path, body, answer)))
            headers = {protocol.KEY_HEADER: str(signer.public), protocol.SIGNATURE_HEADER: signature}
            return Response(answer, 200, headers, "application/json")

        return await caller.work(job)

    def _sync(self, laptop: str, asked: protocol.Sync) -> protocol.Synced:
        if asked.entries and asked.name is None:
            raise Problem(400, "Records need the `name` of their laptop.")
        live = self._engine.policy
        if self._backends.exist:
            self._backends.prepare()
        policy = live.current()
        intake = Intake(self._ledger, policy, laptop, asked.journal)
        cursor = intake.take(asked.start, asked.after, asked.entries)
        if asked.entries and policy.config.review.audit:
            self._engine.notifier.wake()
        published = self._publisher.published(policy.source, is_on_disk=not live.broken)
        operations = self._ledger.runs.operations()  # Before the halts, so that a new one is not missed for good.
        halts = None if operations == asked.operations else self._ledger.halts.of_laptop(laptop)
        ticket = self._ledger.tickets.find(asked.ticket) if asked.ticket and asked.ticket.isprintable() else None
        return protocol.Synced(
            laptop,
            cursor,
            published.digest,
            published.signed if published.serial > asked.serial else None,
            operations,
            halts,
            is_answered=ticket is not None and ticket.principal == laptop and ticket.state != "pending",
            refused=intake.refused,
        )

    def _decide(self, laptop: str, asked: protocol.Decide) -> Ruling:
        run_context = self._run_context(laptop, asked, prompts=asked.prompts)
        decision = None
        if self._ledger.calls.tool_and_state(asked.id) is None:
            deferred = self._ledger.calls.get(asked.retry_of) if asked.retry_of else None
            is_retry = deferred is not None and deferred.record.body["run"] == asked.run
            request = CallRequest(
                asked.call,
                asked.ref,
                asked.server,
                retry_of=asked.retry_of if is_retry else None,
                id=asked.id,
                laptop_facts=asked.facts,
            )
            decision = self._engine.authorize_now(run_context, request).decision
        # The answer is read back, so that it is the stored one even if two nodes were asked.
        if (call := self._ledger.calls.get(asked.id)) is None:
            raise LedgerError(f"The call `{asked.id}` of the laptop `{laptop}` was not recorded.")
        if call.record.body["run"] != asked.run or "laptop" in call.record.body:
            raise Problem(409, "The call's id is taken.")
        return _ruling(self._engine.policy.last_good(), call, decision)

    def _finish(self, laptop: str, asked: protocol.Finish) -> protocol.Finished:
        run_context = self._run_context(laptop, asked)
        try:
            report = finish_run(
                self._engine,
                run_context,
                asked.text,
                asked.claims,
                can_return=asked.can_return,
                takes_claims=asked.takes_claims,
            )
        except LedgerError:
            raise
        except StopgoError as error:
            raise Problem(400, str(error)) from None
        report = replace(report, duties=_public(report.duties), later=_public(report.later))
        return protocol.Finished(report, self._ledger.chain.bodies(asked.run, RunFinished)[-1])

    def _run_context(self, laptop: str, asked: protocol.InRun, *, prompts: bool = False) -> RunContext:
        self._backends.prepare()
        terms = self._ledger.runs.terms_of(asked.run) if is_own_run(self._ledger, laptop, asked.run) else None
        if terms is None:
            raise Problem(403, "This laptop has no such run.")
        if asked.policy != self._engine.policy.current().digest:
            raise Problem(409, "The laptop and this node have different policies just now.")
        return RunContext(
            asked.run,
            laptop,
            terms.task,
            partial(self._lookups.look_up, laptop),
            host=asked.host,
            cwd=asked.cwd,
            workspace=asked.workspace,
            home=asked.home,
            prompts=prompts,
        )


def _ruling(policy: Policy, call: CallRecord, given: Decision | None) -> Ruling:
    """Without private facts, and without what was read for them, which may come from others' runs."""
    stored = call.decision
    note = given.note if given is not None and given.verdict is stored.verdict else None
    decision = replace(stored, reasons=_public(stored.reasons), observed=_public(stored.observed), note=note)
    return Ruling(decision, [_public_action(policy, action) for action in call.actions], call.state == RUNNING)


def _public(reasons: tuple[Reason, ...]) -> tuple[Reason, ...]:
    return tuple(
        replace(each, facts=each.facts | dict.fromkeys(each.private), internal=None, stakes=None) for each in reasons
    )


def _public_action(policy: Policy, action: Action) -> Action:
    private = policy.actions[action.name].private if action.name in policy.actions else ()
    return replace(action, facts={name: value for name, value in action.facts.items() if name not in private}, reads=())
