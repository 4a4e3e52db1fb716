"""A receipt's verdicts and duties, derived again from the recorded facts. No route runs, and nothing is looked up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.counting import fields_of
from stopgo.core.errors import StopgoError
from stopgo.core.values import Action, Reason, Verdict, strictest
from stopgo.core.verdicts import apply_rules
from stopgo.facts.duties import FINISH
from stopgo.ledger.calls import is_hand_over
from stopgo.ledger.chain import Record
from stopgo.ledger.receipts.verify import Receipt
from stopgo.ledger.records import CallJudged, RunFinished
from stopgo.policy.authorizers import allows, answers_in, covering
from stopgo.policy.compiled import Policy
from stopgo.policy.observation import NOT_ROUTED, Observation
from stopgo.policy.source import Source
from stopgo.policy.tools import tool_from

_NO_PERMIT = "stopgo:no-permit"
_FROM_RULES = (_NO_PERMIT, "stopgo:rule-error")
"""Any other `stopgo:` reason is the gate's own, such as a halt, and is taken as recorded. It can only stop a call."""

Body = dict[str, Any]


class _Differs(Exception):
    """A recorded verdict does not follow from the recorded facts."""


def policy_of(source: Source) -> Policy:
    """A lookup may be a function of the application, which no lock lists. None is made here, so any type will do."""
    absent = () if source.lock is None else source.config.lookups.keys() - source.lock.keys()
    return Policy(source, functions={name: tool_from({"inputSchema": {"type": "object"}}) for name in absent})


def rederive(receipt: Receipt, policies: Sequence[Policy]) -> Iterator[str]:
    """Each verdict or list of duties that does not follow, or that cannot be derived."""
    by_digest = {policy.digest: policy for policy in policies}
    for digest in receipt.summary.policies:
        if digest not in by_digest:
            yield f"the run was judged by the policy {digest}, which was not given"
    judged = [
        record
        for record in receipt.records
        if record.body["kind"] in (CallJudged.kind, RunFinished.kind) and record.body["policy"] in by_digest
    ]
    first = receipt.records[0]
    if missing := [record for record in judged if record.payload is None or first.payload is None]:
        yield f"{len(missing)} of {len(judged)} verdicts cannot be derived: their facts are withheld or erased"
    if first.payload is None:
        return
    derivation = _Derivation(receipt, first.payload)
    for record in judged:
        body, payload = record.body, record.payload
        try:
            if payload is not None and not is_hand_over(body):
                check = derivation.check_call if body["kind"] == CallJudged.kind else derivation.check_finish
                check(by_digest[body["policy"]], body, payload)
        except (_Differs, StopgoError) as error:
            yield f"{body['kind']} {body.get('id')}: {error}"
        except (KeyError, TypeError, ValueError, AttributeError, IndexError, msgspec.ValidationError):
            yield f"{body['kind']} {body.get('id')}: its record cannot be read"


class _Derivation:
    """Judges the calls and the reports of one receipt again."""

    def __init__(self, receipt: Receipt, start: dict[str, Any]) -> None:
        self._start = start
        self._may_be_observed = "observing" in receipt.records[0].body
        self._spent: Counter[str] = Counter()
        self._about: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
        for record in (*receipt.records, *receipt.related):
            self._about[str(record.body.get("kind")), str(record.body.get("id"))].append(record)

    def check_call(self, policy: Policy, call: Body, payload: dict[str, Any]) -> None:
        recorded, actions = Verdict(call["verdict"]), msgspec.convert(payload["actions"], list[Action])
        reasons = [
            reason
            for reason in msgspec.convert(payload["reasons"], list[Reason])
            if reason.rule.startswith("stopgo:") and reason.rule not in _FROM_RULES
        ]
        if any(reason.verdict is Verdict.DENY for reason in reasons):
            if recorded is not Verdict.DENY:
                raise _Differs(f"recorded as {recorded}, although stopgo itself denied it")
            return
        if not actions or actions[0].name != call["tool"] or actions[0].unclear:
            raise _Differs("its facts are not those of its tool")
        observation = self._observation(policy, call)
        lifted = call["observed"] if observation.is_total else []
        is_excused = any(rule.startswith("stopgo:") and rule not in _FROM_RULES for rule in lifted)
        is_deferred = any(each.verdict is Verdict.DEFER for each in reasons)
        if any(action.unclear for action in actions) and not (is_deferred or is_excused):
            raise _Differs("an action was neither judged nor deferred")
        if recorded is not Verdict.DENY and not observation.is_total and not self._about["breach", call["id"]]:
            _check_authorizers(policy, actions)
        binding, observed = self._judge(observation, call, actions)
        if observation.is_total and not set(NOT_ROUTED) & set(lifted):
            _check_observed(call, observed)
        reasons += binding
        verdict = strictest(reason.verdict for reason in reasons)
        rules = sorted({reason.rule for reason in reasons if reason.verdict is verdict})
        if verdict is Verdict.DEFER and recorded is Verdict.PERMIT:
            approved, grants = self._approved(call), list(call.get("grants", ()))
            for reason in reasons:
                action = actions[reason.position]
                if reason.rule in approved or self._is_shared(policy, call, reason, action):
                    continue
                if not self._take_grant(grants, call, reason, action):
                    raise _Differs(f"recorded as permit, but `{reason.rule}` defers it and nothing lifts that")
        elif (verdict, rules) != (recorded, call["rules"]):
            raise _Differs(
                f"recorded as {_told(recorded, call['rules'])}, but the policy gives {_told(verdict, rules)}"
            )

    def check_finish(self, policy: Policy, finish: Body, payload: dict[str, Any]) -> None:
        actions = msgspec.convert(payload["actions"], list[Action])
        is_open = finish["duties"] or "stopgo:report" in finish["observed"]
        if FINISH in policy.actions and not is_open and not any(each.name == FINISH for each in actions):
            raise _Differs("recorded with no open duty, and with no facts for its duties")
        # Unlike a call's action, an unclear `Finish` is judged, on unknown facts.
        observation = self._observation(policy, finish)
        reasons, _ = self._judge(observation, finish, [replace(action, unclear=False) for action in actions])
        duties = {reason.rule for reason in reasons} - {_NO_PERMIT}
        duties |= {rule for rule in finish["duties"] if rule.startswith("stopgo:") and rule not in _FROM_RULES}
        duties -= self._with_people(policy, finish) - set(finish["duties"])
        if duties != set(finish["duties"]):
            raise _Differs(f"its open duties are recorded as {finish['duties']}, but the policy gives {sorted(duties)}")
        if duties and finish["state"] in ("clean", "observed"):
            raise _Differs(f"recorded as clean, with the open duties {sorted(duties)}")

    def _with_people(self, policy: Policy, finish: Body) -> set[str]:
        """The rules of the duties that a report handed over or was excused, once their tickets are checked."""
        handed, excused = finish.get("handed", {}), finish.get("excused", {})
        if handed and finish["state"] in ("clean", "observed"):
            raise _Differs("recorded as clean, with a duty handed over")
        for ticket, name in (handed | excused).items():
            if name in policy.rule_by_id and not policy.rule_by_id[name].has_exit:
                raise _Differs(f"`{name}` is recorded as handed over, but it has no exit")
            if not any(name in record.body["rules"] for record in self._about["ticket", ticket]):
                raise _Differs(f"`{name}` is recorded as handed over, but it has no ticket")
            is_approved = any(each.body["state"] == "approved" for each in self._about["ticket-state", ticket])
            is_chosen = any("choice" in each.body for each in self._about["review", ticket])
            if ticket in excused and not (is_approved and is_chosen):
                raise _Differs(f"`{name}` is recorded as settled, but nobody waived it or took it on")
        return {*handed.values(), *excused.values()}

    def _observation(self, policy: Policy, body: Body) -> Observation:
        observation = Observation(policy, self._may_be_observed and body.get("observing") == "flag")
        if observation.mark != body.get("observing"):
            raise _Differs("whether it was observed does not follow from its run and its policy")
        return observation

    def _judge(
        self, observation: Observation, body: Body, actions: Sequence[Action]
    ) -> tuple[list[Reason], list[Reason]]:
        """The reasons that bind, and those that are only observed."""
        policy = observation.policy
        principal = policy.source.principal(body["principal"], body["roles"])
        if sorted(principal.roles) != body["roles"]:
            raise _Differs(f"the policy gives `{principal.name}` other roles")
        task = self._start.get("task", {})
        results = apply_rules(policy.evaluator_for, actions, principal, task, body["now"])
        binding, lifted = observation.split(results.reasons)
        return binding, [*results.observed, *lifted]

    def _approved(self, call: Body) -> set[str]:
        """The rules of the ticket that was approved, and then used up by this very call."""
        ticket = call.get("ticket", "")
        states = [(record.body["state"], record.body["call"]) for record in self._about["ticket-state", ticket]]
        used = [by for state, by in states if state == "used"] == [call["id"]]
        approved = any(state == "approved" for state, _ in states)
        voted = any(record.body["verdict"] == "approve" for record in self._about["review", ticket])
        opened = self._about["ticket", ticket] if used and approved and voted else []
        return {rule for record in opened for rule in record.body["rules"]}

    def _is_shared(self, policy: Policy, call: Body, reason: Reason, action: Action) -> bool:
        """Whether the call names a ticket for its rule and `@per` value, whose approval stood at the time."""
        rule = policy.rule_by_id.get(reason.rule)
        if rule is None or rule.per is None or reason.unknown:
            return False
        subject = {
            "principal": call["principal"],
            "rule": rule.id,
            "fact": ".".join(rule.per),
            "value": rule.shared_value(action),
        }
        named = (call.get("ticket", ""), *call.get("grants", ()))
        opened = [record for name in named for record in self._about["ticket", name]]
        if any(record.payload == subject and self._stood(record.body, call) for record in opened):
            return True
        if any(record.payload is None and rule.id in record.body["rules"] for record in opened):
            raise _Differs("the value of its shared ticket is withheld or erased")
        return False

    def _stood(self, ticket: Body, call: Body) -> bool:
        moves = [record.body for record in self._about["ticket-state", ticket["id"]]]
        return (
            any(move["state"] == "approved" for move in moves)
            and any(record.body["verdict"] == "approve" for record in self._about["review", ticket["id"]])
            and not any(move["state"] != "approved" and move["at"] < call["at"] for move in moves)
            # `expires` is cut to the second, and the record is written a moment after the decision.
            and datetime.fromisoformat(call["at"]).timestamp() < ticket["expires"] + 2
        )

    def _take_grant(self, grants: list[str], call: Body, reason: Reason, action: Action) -> bool:
        for name in grants:
            if not reason.unknown and any(
                self._covers(each, call, reason, action) for each in self._about["grant", name]
            ):
                grants.remove(name)
                self._spent[name] += 1
                return True
        return False

    def _covers(self, record: Record, call: Body, reason: Reason, action: Action) -> bool:
        grant, name, fields = record.body, record.body["id"], fields_of(action)
        if (grant["rule"], grant["principal"]) != (reason.rule, call["principal"]):
            return False
        if record.payload is None:
            raise _Differs(f"the values of its grant {name} are withheld or erased")
        values = record.payload["values"]
        return bool(
            values
            and action.name == record.payload["action"]
            and jsonio.canonical({key: fields[key] for key in values if key in fields}) == jsonio.canonical(values)
            and self._spent[name] < grant["uses"]
            and self._about["grant-signed", name]
            and not any(revoked.body["at"] < call["at"] for revoked in self._about["grant-revoked", name])
            # `until` is cut to the second, and the record is written a moment after the decision.
            and datetime.fromisoformat(call["at"]).timestamp() < grant["until"] + 2
        )


def _check_authorizers(policy: Policy, actions: Sequence[Action]) -> None:
    """None is asked again. Each that binds must have a yes on record."""
    allowed = {answer.source for answer in answers_in(actions) if allows(answer)}
    for name, settings in covering(policy.config.authorizers, actions).items():
        if not settings.observe and name not in allowed:
            raise _Differs(f"it was not denied, although no answer of the authorizer `{name}` allows it")


def _check_observed(call: Body, reasons: Sequence[Reason]) -> None:
    derived = sorted({reason.rule for reason in reasons if not reason.rule.startswith("stopgo:")})
    recorded = [rule for rule in call["observed"] if not rule.startswith("stopgo:")]
    if derived != recorded:
        raise _Differs(f"its observed rules are recorded as {recorded}, but the policy gives {derived}")


def _told(verdict: Verdict, rules: Sequence[str]) -> str:
    return f"{verdict} ({', '.join(rules)})" if rules else str(verdict)
