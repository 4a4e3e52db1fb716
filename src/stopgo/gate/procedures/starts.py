"""Finds the cases that have started: by what this run did, and by what waits in the queues that are its job."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from msgspec.structs import replace

from stopgo.core.context import wanted_by
from stopgo.core.errors import Unknown
from stopgo.core.evaluator import RuleEvaluator
from stopgo.core.text import brief
from stopgo.core.values import Action, Reason
from stopgo.gate.fact_source import FactSource
from stopgo.gate.procedures.facts import CaseFacts, stored
from stopgo.ledger.duties import Case
from stopgo.office.company import StartRule, Systems
from stopgo.office.evidence import Said, items_in
from stopgo.office.records import Record
from stopgo.office.settings import Start
from stopgo.office.values import at_path, texts_in
from stopgo.policy.compiled import Policy
from stopgo.report.trail import Trail, TrailStep


class Starts:
    """The cases of one procedure. Raises Unknown or Unclear if it cannot tell which there are."""

    def __init__(self, policy: Policy, source: FactSource, systems: Systems, name: str) -> None:
        self._policy = policy
        self._source = source
        self._systems = systems
        self._name = name
        self._settings = systems.company.procedures[name]
        self._rules = systems.company.starts[name]

    def by_the_run(self, trail: Trail, *, has_queue: bool) -> Iterator[CaseFacts]:
        """Whatever may have happened starts a procedure."""
        for rule in (each for each in self._rules if each.is_on_a_call and (each.start.action or has_queue)):
            holds = self._test(rule)
            for step in (each for each in trail.having([rule.action]) if not each.came_to_nothing):
                for action in step.named(rule.action):
                    if (reason := holds(action)) is not None:
                        cause = f"call {step.id} of run {self._source.run_context.run} did `{rule.action}`"
                        cause += _grounds(reason, action.about)
                        for record in self._records_of(rule, action):
                            yield self._case(record, cause, self._day_of(step))

    def waiting(self) -> Iterator[CaseFacts]:
        for rule in (each for each in self._rules if not each.is_on_a_call):
            holds = self._test(rule)
            wanted = wanted_by(rule.condition.uses)
            for facts in self._in_table() if rule.start.state else self._in_items(rule.start):
                action = facts.action({}, wanted)
                if (reason := holds(action)) is not None:
                    cause = facts.case.cause + _grounds(reason, action.about)
                    facts.case = replace(facts.case, cause=cause, only_waits=bool(rule.start.state))
                    yield facts

    def _in_table(self) -> Iterator[CaseFacts]:
        assert self._settings.record is not None
        records, today = self._systems.records, self._systems.world.today
        for key in dict.fromkeys(record.key for record in records.all(self._settings.record)):
            yield self._case(records.find(self._settings.record, [key]), "it is waiting", today)

    def _in_items(self, start: Start) -> Iterator[CaseFacts]:
        now = self._systems.world.now
        items = [each for each in items_in(self._systems, start) if (each.post.at or now) > now - timedelta(start.days)]
        for item in sorted(items, key=lambda each: each.post.at or now):
            day = (item.post.at or now).astimezone(now.tzinfo).date()
            cause = f"{item} is waiting: {brief(' '.join(item.text.split()), 80)}"
            for record in self._named_in(f"{item.text}\n{item.author}"):
                yield self._case(record, cause, day, item)

    def _records_of(self, rule: StartRule, action: Action) -> Sequence[Record | None]:
        kind = self._settings.record
        if kind is None or rule.path is None:
            return self._named_in("\n".join(texts_in(action.facts, numbers=True)))
        key = at_path(action.facts, f"{rule.path}.key")
        if key is None:
            raise Unknown(f"it is not known which {kind} a `{rule.action}` of this run was about")
        return [CaseFacts(self._systems, Case(self._name, "", "", None, key)).record] if key else []

    def _named_in(self, text: str) -> Sequence[Record | None]:
        """Also a key that fits the record's pattern and is in no table yet, since adding it may be the first step."""
        kind = self._settings.record
        if kind is None:
            return [None]
        records = self._systems.records
        return [*records.named_in(kind, text), *records.keyed_in(kind, text)]

    def _case(self, record: Record | None, cause: str, day: date | None, item: Said | None = None) -> CaseFacts:
        subject = f"{record.kind} {record.key}" if record else str(item or f"run {self._source.run_context.run}")
        case = Case(self._name, subject, cause, day, record.key if record else None, stored(item) if item else None)
        return CaseFacts(self._systems, case, record)

    def _test(self, rule: StartRule) -> "partial[Reason | None]":
        kind = self._policy.actions.get(rule.action)
        private = kind.private if kind else frozenset()
        shape = self._policy.context_of(rule.action)
        return partial(self._fires, RuleEvaluator(rule.action, shape, [rule.condition], private, needs_permit=False))

    def _fires(self, evaluator: RuleEvaluator, action: Action) -> Reason | None:
        """A condition that is unknown, or in error, starts the procedure."""
        principal = self._policy.source.principal(self._source.principal, self._source.roles)
        return next(iter(evaluator.decide(principal, action, self._source.task, self._source.at)[0]), None)

    def _day_of(self, step: TrailStep) -> date | None:
        now: Any = step.recorded["now"]
        return datetime.fromisoformat(now).date() if now else None


def _grounds(reason: Reason, about: str | None) -> str:
    """The facts that met the start's condition, as the agent may see them."""
    facts = [f"{name} = {brief(value, 60)}" for name, value in reason.facts.items() if name not in reason.private]
    doubt = (
        [(reason.detail or "").removeprefix(about or "").strip(" .")]
        if reason.unknown or reason.rule.startswith("stopgo:")
        else []
    )
    return f" ({'; '.join([*facts[:4], *doubt])})" if facts or doubt else ""
