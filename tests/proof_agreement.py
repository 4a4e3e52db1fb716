"""Holds the solver's translation against Cedar, as the gate runs it. Any difference fails an assertion."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from msgspec.structs import replace as amend

from generated_policies import ACTIONS, TOML, TOOLS, VALUES, Writer, draw
from stopgo.authoring.proofs.counterexample import Counterexample, witness_of
from stopgo.authoring.proofs.space import Space
from stopgo.authoring.proofs.terms import Terms, Undecided
from stopgo.authoring.proofs.verdicts import Rules
from stopgo.core.context import CedarContext, lengths, wanted_by
from stopgo.core.evaluator import RuleEvaluator
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.values import MissingValue, Verdict
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.compiled import Policy
from stopgo.policy.problems import PolicyError
from stopgo.policy.source import read_source
from support import write_policy

CALLS = 10
MILLISECOND = timedelta(milliseconds=1)


def compare(folder, policies, seeded=9):
    """Counts the outcomes of `CALLS` calls under each of so many policies."""
    source, counts = read_source(write_policy(folder, toml=TOML, actions=ACTIONS, tools=TOOLS)), Counter()

    @seed(seeded)
    @settings(
        max_examples=policies,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=[*HealthCheck],
    )
    @given(st.randoms(use_true_random=True))
    def agrees(chance):
        action = chance.choice(["strict", "lax", "Act"])
        text, policy = _well_typed(chance, source, action, counts)
        try:
            case = _Case(policy, action, counts)
            for _ in range(CALLS):
                case.check(_call(chance, policy, action))
            case.check_witness(chance)
        except Undecided as error:
            counts[f"undecided: {str(error).split(', ')[-1]}"] += 1
        except Exception as error:
            error.add_note(text)
            raise

    agrees()
    return counts


def _well_typed(chance, source, action, counts):
    while True:
        text = Writer(chance, action).policy()
        rules, problems = parse_rules("generated.cedar", text)
        try:
            if not problems:
                return text, Policy(replace(source, rules=tuple(rules)))
        except PolicyError:  # Such as an enum that is compared with a value that it never has.
            pass
        counts["policies refused at load"] += 1


def _call(chance, policy, action):
    is_tool = action not in policy.actions
    shape = policy.input_of(action) if is_tool else amend(policy.actions[action].shape, closed=True)
    values = conform(shape, draw(chance, shape, whole=not is_tool))
    unknown = [] if is_tool else [name for name in shape.fields if chance.random() < 0.1]
    now = _moment(chance.choice(VALUES["datetime"])) if chance.random() < 0.9 else None
    who, task = chance.choice(list(policy.config.principals)), draw(chance, policy.source.task)
    return Counterexample(action, is_tool, who, policy.server_of(action), values, unknown, task, now)


def _moment(text):
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)


class _Case:
    def __init__(self, policy, action, counts):
        self.policy, self.counts, self.terms = policy, counts, Terms(2)
        self.space = Space(self.terms, policy, action)
        rules = Rules(self.space)
        self.truths = {rule.id: rules.truth(rule) for rule in rules.enforced}
        self.verdicts = {"permit": rules.permitted, "deny": rules.denied}
        self.verdicts["defer"] = self.terms.no(self.terms.any(*self.verdicts.values()))
        self.wanted = wanted_by(use for rule in rules.enforced for use in rule.uses)
        # As a forbid, each rule tells its truth in a reason.
        self.teller = RuleEvaluator(action, self.space.shape, [amend(rule, forbids=True) for rule in rules.enforced])

    def check(self, call):
        verdict, truths = self.judged(call)
        values = {"input": {}, **call.as_action.facts, **dict.fromkeys(call.unknown, MissingValue("lost"))}
        values["length"] = lengths(self.space.shape.fields["length"], values["input"] if call.is_tool else values)
        values |= {"task": call.task, "now": call.at or MissingValue("lost")}
        facts = CedarContext(self.space.shape, values, self.wanted)
        unreadable = [path for path, gap in facts.gaps.items() if gap.broken]
        if unreadable or facts.inexact:
            # No variable holds such a value. If the gate lets it pass, a call that the variables do hold must pass.
            pins = self.pins(call, values, facts, unreadable)
            assert verdict != "permit" or self.terms.model(*pins, self.space.valid, self.verdicts["permit"]), call
            self.counts[f"{'unreadable' if unreadable else 'inexact'} value: {verdict}"] += 1
            return
        model = self.terms.model(*self.pins(call, values, facts, ()), self.space.valid)
        assert model, f"the gate takes a call that the proofs leave out: {call}"
        assert self.read(model) == (verdict, truths), (self.read(model), verdict, truths, call)
        self.counts.update([f"verdict: {verdict}", *(f"rule: {truths[name]}" for name in truths if name != "all")])

    def check_witness(self, chance):
        wanted = chance.choice(sorted(self.verdicts))
        try:
            model = self.terms.model(self.verdicts[wanted], self.space.valid)
            call = model and witness_of(self.space, model)
            if call and call.is_tool:
                call = replace(call, values=conform(self.policy.input_of(call.action), call.values))
        except (Undecided, Mismatch) as error:
            cause = "undecided" if isinstance(error, Undecided) else "not taken by the gate"
            self.counts[f"witness: {cause} ({str(error)[:60]})"] += 1
            return
        outcome = "none exists" if not call else "replays" if self.judged(call)[0] == wanted else "does not replay"
        self.counts[f"witness: {outcome}"] += 1

    def judged(self, call):
        asked = self.policy.source.principal(call.principal), call.as_action, call.task, call.at
        found = {reason.verdict for reason in self.policy.evaluator_for(call.action).decide(*asked)[0]}
        truths = dict.fromkeys(self.truths, "false")
        for reason in self.teller.decide(*asked)[0]:
            assert reason.rule != "stopgo:error", reason
            if reason.rule == "stopgo:rule-error":
                truths[reason.detail.split("`")[1]] = "error"
            elif reason.rule in truths:
                truths[reason.rule] = "unknown" if reason.unknown else "true"
        return "deny" if Verdict.DENY in found else "defer" if found else "permit", truths

    def read(self, model):
        (verdict,) = [name for name, term in self.verdicts.items() if model.value(term)]
        return verdict, {
            name: "+".join(each for each in ("true", "false", "error") if model.value(getattr(truth, each)))
            or "unknown"
            for name, truth in self.truths.items()
        }

    def pins(self, call, values, facts, unreadable):
        terms, space = self.terms, self.space
        pins = [(space.principal, call.principal), (space.server, call.server)]
        pins += [(term, (*path, "*") in facts.gaps) for path, term in space.other_keys.items()]
        fixed = []
        for path, slot in space.slots.items():
            value = values
            for name in path:
                value = value.get(name) if isinstance(value, dict) else value
            if any(path[: len(each)] == each or each[: len(path)] == path for each in unreadable):
                continue
            is_odd = slot.shape.kind == "set" and path in facts.gaps
            pins.append((slot.lost, isinstance(value, MissingValue)))
            if isinstance(value, MissingValue):
                continue
            is_read = path[0] == "length" or self._is_wanted(path) if path else True
            pins += [(slot.present, value is not None), *[(slot.unknown, is_odd)] * is_read]
            if value is not None and slot.value is not None and not is_odd and is_read:
                fixed.append(terms.equal(slot.value, self.term(slot.shape, value)))
        return fixed + [terms.equal(term, terms.constant(value)) for term, value in pins]

    def _is_wanted(self, path):
        """A list of which only the length is read is never converted."""
        wanted = self.wanted
        for name in path:
            if wanted is not None and name not in wanted:
                return False
            wanted = wanted and wanted[name]
        return True

    def term(self, shape, value):
        terms, sort_of = self.terms, self.space.sort_of
        match shape.kind:
            case "set":
                return terms.set_of(sort_of(shape.item), [self.term(shape.item, item) for item in value])
            case "record":
                fields = [(shape.fields[name], value.get(name)) for name in sorted(shape.fields)]
                return terms.manager.mkTuple(
                    [terms.set_of(sort_of(of), [] if held is None else [self.term(of, held)]) for of, held in fields]
                )
            case "decimal":
                value = int(Decimal(value).scaleb(4))
            case "datetime":
                value = (_moment(value) - _moment("1970-01-01")) // MILLISECOND
            case "duration":
                value = msgspec.convert(value, timedelta) // MILLISECOND
            case "any":
                value = True
        return terms.constant(value)
