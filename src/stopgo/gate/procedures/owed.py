"""Judges the steps of each case that has started: which are owed now, which are left for later, and which are met."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property

from msgspec.structs import replace

from stopgo.core.errors import Unclear, Unknown
from stopgo.core.scope import queues_of
from stopgo.core.text import visible
from stopgo.core.values import Action, Reason, Verdict
from stopgo.facts.duties import finish_of
from stopgo.facts.world import World
from stopgo.gate.fact_source import FactSource
from stopgo.gate.procedures.facts import CaseFacts
from stopgo.gate.procedures.starts import Starts
from stopgo.ledger.duties import OpenDuty
from stopgo.office.company import Systems
from stopgo.office.settings import listed
from stopgo.office.steps import StepCheck
from stopgo.office.values import texts_in
from stopgo.office.words import Words, phrase_of
from stopgo.policy.compiled import Policy
from stopgo.report.duties import Owed
from stopgo.report.trail import Trail

MAX_CASES = 500


class Procedures:
    """Judges the procedures of one policy, at one moment."""

    def __init__(self, policy: Policy, source: FactSource, trail: Trail) -> None:
        company = policy.source.declared.company
        assert company is not None
        self._policy = policy
        self._source = source
        self._trail = trail
        self._systems = Systems(company, World(source))
        self._stored = {duty.id: duty for duty in source.ledger.duties.open()}
        self._owed = Owed()

    def owed(self) -> Owed:
        queues = queues_of(self._source.run_context.scopes, self._policy.config.queues)
        for name, settings in self._policy.config.procedures.items():
            try:
                self._judge_procedure(name, has_queue=(settings.queue or name) in queues)
            except (Unclear, Unknown) as error:
                detail = f"It is not known what the procedure `{name}` asks of this run: {str(error).rstrip('.')}."
                reason = Reason("stopgo:procedure", Verdict.DENY, finish_of(name), detail, unknown=True, subject=name)
                is_observed = all(rule.observed for rule in self._policy.rules_for(finish_of(name)))
                (self._owed.observed if is_observed else self._owed.reasons).append(reason)
        return self._owed

    def _judge_procedure(self, name: str, *, has_queue: bool) -> None:
        starts = Starts(self._policy, self._source, self._systems, name)
        own = list(starts.by_the_run(self._trail, has_queue=has_queue))
        waiting = [each for each in starts.waiting() if self._is_in_scope(each)] if has_queue else []
        stored = [duty.case for duty in self._stored.values() if duty.case and duty.case.procedure == name]
        earlier = _by_subject(CaseFacts(self._systems, case) for case in stored)
        owed = _by_subject([*own, *waiting])
        if len(owed) > MAX_CASES:
            raise Unclear(f"it has started over {MAX_CASES} times. Narrow its start, or the run's scope")
        for subject, facts in earlier.items():
            is_ours = has_queue and self._is_in_scope(facts)
            if subject in owed:  # It keeps the day on which it first started.
                only_waits = facts.case.only_waits and owed[subject].case.only_waits
                facts.case = replace(facts.case, only_waits=only_waits)
                owed[subject] = facts
            elif is_ours and facts.case.only_waits:
                self._close_met(facts, [])
            elif is_ours:
                owed[subject] = facts
            elif self._was_touched(facts):
                self._close_met(facts, self._steps_left(facts)[1])
        for facts in owed.values():
            self._judge(facts)

    def _is_in_scope(self, facts: CaseFacts) -> bool:
        """A run that is narrowed to some records does not owe the others."""
        kind, key = facts.settings.record, phrase_of(facts.case.key or "")
        lists = [scope.records[kind] for scope in self._source.run_context.scopes if kind in scope.records]
        return all(key in map(phrase_of, keys) for keys in lists)

    def _was_touched(self, facts: CaseFacts) -> bool:
        return self._written.holds(phrase_of(facts.case.key or "")) if facts.case.key else False

    @cached_property
    def _written(self) -> Words:
        return Words("\n".join(text for step in self._trail.writes for text in texts_in(step.arguments, numbers=True)))

    def _judge(self, facts: CaseFacts) -> None:
        action, remaining = self._steps_left(facts)
        self._close_met(facts, remaining)
        if not remaining:
            return
        today = self._source.moment.date() if self._source.moment else None
        deadlines = {step: facts.deadline(step) for step in facts.settings.steps}
        due = {step: not (day and today and today < day) for step, day in deadlines.items()}
        action = replace(action, facts={**action.facts, "due": due})
        stops, would = self._decide(action)
        fired = {reason.rule for reason in (*stops, *would)}
        not_due = [each for each in remaining if each.rule not in fired and not self._is_observed(each)]

        def described(reasons: Sequence[Reason]) -> list[Reason]:
            return [self._described(facts, action, reason, deadlines) for reason in reasons]

        owed, later = described(stops), described(not_due)
        self._owed.reasons += owed
        self._owed.later += later
        self._owed.observed += described(would)
        self._owed.actions.append(action)
        for reason in (each for each in (*owed, *later) if not each.rule.startswith("stopgo:")):
            duty_id = self._source.ledger.duties.id_of(reason.rule, facts.case.subject)
            if duty_id not in self._stored or self._stored[duty_id].case != facts.case:
                last_day = date.fromisoformat(reason.due) if reason.due else None
                run = self._source.run_context.run
                self._owed.left.append(OpenDuty(duty_id, reason.rule, run, last_day, facts.case, reason))

    def _steps_left(self, facts: CaseFacts) -> tuple[Action, list[Reason]]:
        """The case's action, and a reason for each step that remains, be it due or not.

        Asking the systems is slow, so that is done only for the steps that a rule turns out to depend on.
        """
        steps = facts.settings.steps
        checked = [name for name, step in steps.items() if not step.state]
        action = facts.action({"done": dict.fromkeys(checked, False), "due": dict.fromkeys(steps, True)})
        check = StepCheck(self._systems, facts.record, facts.item)
        done, unknown = dict.fromkeys(checked, False), dict(action.unknown)
        asked: set[str] = set()
        # A rule of the user's own may fire only once a step is done, so what it reads is always asked for.
        own_rules = (rule for rule in self._policy.rules_for(action.name) if not rule.is_declared)
        read = {name for rule in own_rules for use in rule.uses if use.path[:1] == ("done",) for name in use.path[1:2]}
        while True:
            action = replace(action, facts={**action.facts, "done": dict(done)}, unknown=dict(unknown))
            remaining = [reason for reasons in self._decide(action) for reason in reasons]
            wanted = read | {self._step_of(facts, reason) for reason in remaining}
            needed = [name for name in checked if name in wanted and name not in asked]
            if not needed:
                return action, remaining
            for name in needed:
                try:
                    done[name] = check.is_done(steps[name])
                except (Unclear, Unknown) as error:
                    del done[name]
                    unknown[f"done.{name}"] = str(error).rstrip(".")
            asked.update(needed)

    def _decide(self, action: Action) -> tuple[list[Reason], list[Reason]]:
        principal = self._policy.source.principal(self._source.principal, self._source.roles)
        return self._policy.evaluator_for(action.name).decide(principal, action, self._source.task, self._source.at)

    def _described(
        self, facts: CaseFacts, action: Action, reason: Reason, deadlines: Mapping[str, date | None]
    ) -> Reason:
        """With why the procedure started, and with the step's form filled in."""
        case, step = facts.case, self._step_of(facts, reason)
        why = f"The procedure `{case.procedure}` started for {case.subject}, since {case.cause}."
        advice = [reason.advice]
        if step is not None:
            why += f" Its step `{step}` " + ("may be owed." if reason.unknown else "is not done.")
            with suppress(Unclear, Unknown):
                advice.append(StepCheck(self._systems, facts.record, facts.item).advice(facts.settings.steps[step]))
            following = [name for name, each in facts.settings.steps.items() if step in listed(each.after)]
            advice += [f"These steps may follow it: {', '.join(following)}."] if following else []
        last_day = deadlines.get(step or "") or case.started
        return replace(
            reason,
            detail=visible(why) + (reason.detail or "").removeprefix(action.about or ""),
            advice="\n".join(filter(None, advice)),
            facts={name: value for name, value in reason.facts.items() if not name.startswith(("done.", "due."))},
            position=len(self._owed.actions),
            subject=case.subject,
            due=last_day.isoformat() if last_day else None,
        )

    def _step_of(self, facts: CaseFacts, reason: Reason) -> str | None:
        """None for a rule of the user's own, and for an error."""
        name = reason.rule.removeprefix(f"{facts.case.procedure}.")
        return name if name != reason.rule and name in facts.settings.steps else None

    def _is_observed(self, reason: Reason) -> bool:
        rule = self._policy.rule_by_id.get(reason.rule)
        return rule is not None and rule.observed

    def _close_met(self, facts: CaseFacts, remaining: Sequence[Reason]) -> None:
        rules = {reason.rule for reason in remaining}
        if any(rule.startswith("stopgo:") for rule in rules):  # An error says nothing of which steps remain.
            return
        for duty in self._stored.values():
            same = duty.case and (duty.case.procedure, duty.case.subject) == (facts.case.procedure, facts.case.subject)
            if same and duty.rule not in rules:
                self._owed.met.add(duty.id)


def _by_subject(cases: Iterable[CaseFacts]) -> dict[str, CaseFacts]:
    """The first cause of each subject."""
    found: dict[str, CaseFacts] = {}
    for facts in cases:
        found.setdefault(facts.case.subject.casefold(), facts)
    return found
