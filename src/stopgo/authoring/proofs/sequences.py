"""Bounded proofs over sequences of calls, in which declared totals and prerequisites follow from the earlier calls.

Each place in the sequence may hold any of the actions that matter, in any run, at any later time. All succeed.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from stopgo.authoring.proofs.counterexample import Counterexample, witness_of
from stopgo.authoring.proofs.invariants import Proof, Replay
from stopgo.authoring.proofs.properties import Property
from stopgo.authoring.proofs.space import SCALE, Slot, Space
from stopgo.authoring.proofs.terms import Model, Term, Terms, Undecided
from stopgo.authoring.proofs.verdicts import Rules
from stopgo.facts.actions import Running
from stopgo.facts.windows import Window
from stopgo.policy.compiled import Policy

_DAY = 86_400
_START = date(2029, 1, 1)
"""A Monday that starts a year, so that each kind of period starts at time 0."""
_LONGEST = {"day": 1, "week": 7, "month": 31, "year": 366}
_MAX_YEARS = 100


@dataclass(frozen=True)
class _PossibleCall:
    """One action that may be called at one place in the sequence. `taken` says whether it is."""

    rules: Rules
    taken: Term
    time: Term
    run: Term

    @property
    def action(self) -> str:
        return self.rules.space.action

    def field(self, name: str) -> Slot:
        slot = self.rules.space.field_slot((name,))
        if slot is None or slot.value is None:
            raise Undecided(f"`{name}` of `{self.action}` is not of a type that sequences count by")
        return slot


def prove_property(terms: Terms, policy: Policy, wanted: Property, replay: Replay) -> Proof:
    rests_on: set[str] = set()
    try:
        for length in range(1, wanted.calls + 1):  # The shortest first.
            sequence = _Sequence(terms, policy, wanted, length)
            if calls := sequence.counterexample():
                why = replay(calls)
                if why is None:
                    return Proof(wanted.name, "broken", _why_broken(wanted, calls), tuple(calls))
                return Proof(wanted.name, "not proved", f"the rules let a sequence pass, but {why}", tuple(calls))
            rests_on.update(sequence.rests_on())
    except (Undecided, RuntimeError) as error:
        return Proof(wanted.name, "not proved", str(error))
    return Proof(wanted.name, "proved", rests_on=tuple(sorted(rests_on)), bound=wanted.calls)


def _why_broken(wanted: Property, calls: list[Counterexample]) -> str:
    amounts = [call.values.get(wanted.total or "") for call in calls if call.action == wanted.action]
    if wanted.only_after:
        return f"no matching `{wanted.only_after}` came first"
    if wanted.total and None in amounts:
        return f"`{wanted.total}` can be left out or unknown"
    if wanted.total and any(amount is not None and amount < 0 for amount in amounts):
        return "a negative amount passes, and no ceiling counts it"
    return f"it is split over {len(amounts)} calls" if len(amounts) > 1 else "one call is enough"


def _month_ends(windows: list[Window], length: int) -> list[int]:
    """When each month ends, in seconds. They span a leap year, and let each call outwait every window."""
    days = [each.within.days + 1 if each.within else _LONGEST.get(each.per or "", 0) for each in windows]
    years = 4 + max(days, default=0) * (length - 1) // 365
    if years > _MAX_YEARS:
        raise Undecided(f"its calls can lie over {_MAX_YEARS} years apart")
    return [(date(_START.year + n // 12, n % 12 + 1, 1) - _START).days * _DAY for n in range(1, 12 * years + 1)]


class _Sequence:
    """The formula for all sequences of one length whose last call breaks the property."""

    def __init__(self, terms: Terms, policy: Policy, wanted: Property, length: int) -> None:
        self._terms = terms
        self._policy = policy
        self._wanted = wanted
        self._steps: list[_PossibleCall] = []
        self._facts: list[Term] = []
        self._preferences: list[Term] = []
        self._demands: defaultdict[str, list[Term]] = defaultdict(list)
        actions = list(dict.fromkeys(self._involved(wanted.action, ())))
        time = terms.constant(0)
        self._month_ends = _month_ends(
            [each.window for name in actions for each in self._running(name).values()], length
        )
        for place in range(length):
            before = time
            time, run, choice = (terms.variable(terms.integers) for _ in range(3))
            earlier = list(self._steps)
            # The last call is always of the property's own action.
            possible = actions[:1] if place == length - 1 else actions
            self._facts += [
                terms("LEQ", before, time),
                terms.between(0, time, self._month_ends[-1]),
                terms.between(0, run, place),
            ]
            self._facts.append(terms.between(0, choice, len(possible) - 1))
            self._preferences += [terms.equal(run, terms.constant(0)), terms.equal(time, before)]
            for number, action in enumerate(possible):
                step = _PossibleCall(
                    Rules(Space(terms, policy, action)), terms.equal(choice, terms.constant(number)), time, run
                )
                # A person may approve a prerequisite. The calls that the property is about get no approval.
                for name, demand in step.rules.demands(approved=action != wanted.action).items():
                    self._demands[name].append(terms.implies(step.taken, demand))
                self._facts += self._history(step, earlier)
                self._steps.append(step)
        self._facts.append(self._broken())
        self._facts += [step.rules.space.valid for step in self._steps]

    def rests_on(self) -> list[str]:
        return self._terms.needed(self._facts, {name: self._terms.all(*each) for name, each in self._demands.items()})

    def counterexample(self) -> list[Counterexample] | None:
        terms = self._terms
        demands = [each for named in self._demands.values() for each in named]
        spaces = [step.rules.space for step in self._steps]
        preferences = [terms.all(*alike) for alike in zip(*(space.preferences() for space in spaces), strict=True)]
        model = terms.model(*self._facts, *demands, prefer=[*preferences, *self._preferences])
        return [self._call(step, model) for step in self._steps if model.value(step.taken)] if model else None

    def _involved(self, action: str, above: tuple[str, ...]) -> Iterator[str]:
        """The action, and those that it or the property needs first."""
        yield action
        for running in self._running(action).values():
            if running.after and running.after not in (*above, action):
                yield from self._involved(running.after, (*above, action))
        if not above and self._wanted.only_after:
            yield from self._involved(self._wanted.only_after, (action,))

    def _running(self, action: str) -> dict[str, Running]:
        return dict(self._policy.actions[action].running) if action in self._policy.actions else {}

    def _history(self, step: _PossibleCall, earlier: list[_PossibleCall]) -> Iterator[Term]:
        """Ties the call's running facts to the earlier calls. The slots already allow each to be unknown."""
        terms = self._terms
        for name, running in self._running(step.action).items():
            others = [each for each in earlier if each.action == (running.after or step.action)]
            counted = [self._counts(each, step, running.by, running.window) for each in others]
            self._check_keys(step, running)
            if running.after:
                value = terms.any(*counted)
            else:
                amounts = [self._amount(each, running.field, signed=False) for each in (*others, step)]
                parts = zip([*counted, terms.true], amounts, strict=True)
                value = terms.sum([terms.choose(counts, amount, terms.constant(0)) for counts, amount in parts])
            yield terms.equal(step.field(name).value, value)
            for used in (*running.by, *filter(None, [running.field])):
                slot = step.field(used)
                missing = terms.no(slot.present) if used == running.field else terms.false
                yield terms.implies(terms.any(slot.unknown, missing), step.field(name).unknown)

    def _check_keys(self, step: _PossibleCall, running: Running) -> None:
        """Refuse a key that can be written in many ways: the ledger compares its text, and the solver its meaning."""
        hints = self._policy.actions[step.action].hints
        for name in running.by:
            is_day = hints.get(name) is date and running.after not in self._policy.tools
            if step.field(name).shape.kind not in ("string", "long", "bool") and not is_day:
                raise Undecided(
                    f"`{step.action}` is counted by `{name}`, and one such value can be written in many ways"
                )

    def _broken(self) -> Term:
        terms, wanted = self._terms, self._wanted
        last = self._steps[-1]
        others = [each for each in self._steps[:-1] if each.action == (wanted.only_after or wanted.action)]
        counted = [self._counts(each, last, wanted.by, wanted.window) for each in others]
        if wanted.at_most is None:
            return terms.no(terms.any(*counted))
        amounts = [self._amount(each, wanted.total, signed=wanted.negative == "counts") for each in (*others, last)]
        total = terms.sum(
            [terms.choose(*pair, terms.constant(0)) for pair in zip([*counted, terms.true], amounts, strict=True)]
        )
        scale = SCALE if wanted.total and last.field(wanted.total).shape.kind == "decimal" else 1
        if wanted.total:
            # An example that splits a sum is more telling than one with a negative amount.
            positive = [terms("GT", each.field(wanted.total).value, terms.constant(0)) for each in (*others, last)]
            self._preferences.insert(0, terms.all(*positive))
        return terms("GT", total, terms.constant(int(wanted.at_most * scale)))

    def _amount(self, step: _PossibleCall, name: str | None, *, signed: bool) -> Term:
        """An amount that is absent or unknown stays a free value: it could be anything."""
        terms = self._terms
        if name is None:
            return terms.constant(1)
        value = step.field(name).value
        if signed:
            return terms("ABS", value)
        return terms.choose(terms("GT", value, terms.constant(0)), value, terms.constant(0))

    def _counts(
        self, other: _PossibleCall, step: _PossibleCall, by: tuple[str, ...] | list[str], window: Window
    ) -> Term:
        """Whether the earlier call `other` has the same key as `step`, and lies in its window."""
        terms = self._terms
        tests = [other.taken]
        for one, two in ((other.field(name), step.field(name)) for name in by):
            if one.shape.kind != two.shape.kind:
                raise Undecided("the two actions are tied by fields of different types")
            tests += [
                terms.equal(one.present, two.present),
                terms.implies(one.present, terms.equal(one.value, two.value)),
            ]
        if window.across == "run":
            tests.append(terms.equal(other.run, step.run))
        elif window.across == "principal":
            tests.append(terms.equal(other.rules.space.principal, step.rules.space.principal))
        if window.within is not None:
            tests.append(
                terms("LEQ", terms("SUB", step.time, other.time), terms.constant(int(window.within.total_seconds())))
            )
        elif window.per in ("day", "week"):
            length = terms.constant(_DAY * (1 if window.per == "day" else 7))
            tests.append(terms.equal(*(terms("INTS_DIVISION", each.time, length) for each in (other, step))))
        elif window.per:
            starts = map(terms.constant, self._month_ends if window.per == "month" else self._month_ends[11::12])
            tests += [terms.equal(terms("LT", other.time, start), terms("LT", step.time, start)) for start in starts]
        return terms.all(*tests)

    def _call(self, step: _PossibleCall, model: Model) -> Counterexample:
        call = witness_of(step.rules.space, model)
        running = self._running(step.action)
        start = datetime.combine(_START, datetime.min.time(), self._policy.config.zone)
        now = start + timedelta(seconds=model.value(step.time))
        values = {name: value for name, value in call.values.items() if name not in running}
        unknown = [name for name in call.unknown if name not in running]
        return replace(call, values=values, unknown=unknown, now=now, run=f"run-{model.value(step.run) + 1}")
