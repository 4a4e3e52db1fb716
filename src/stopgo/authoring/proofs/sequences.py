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
class _Step:
    rules: Rules
    taken: Term
    time: Term
    run: Term

    @property
    def action(self) -> str:
        return self.rules.space.action

    def field(self, name: str) -> Slot:
        space = self.rules.space
        slot = space.slot((*["input"] * space.is_tool, name))
        if slot is None or slot.value is None:
            raise Undecided(f"`{name}` of `{self.action}` is not of a type that sequences count by")
        return slot


def prove_property(terms: Terms, policy: Policy, wanted: Property, replay: Replay) -> Proof:
    rests_on: set[str] = set()
    try:
        for length in range(1, wanted.calls + 1):  # The shortest first.
            sequence = _Sequence(terms, policy, wanted, length)
            if calls := sequence.breach():
                why = replay(calls)
                if why is None:
                    return Proof(wanted.name, "broken", _hole(wanted, calls), tuple(calls))
                return Proof(wanted.name, "not proved", f"the rules let a sequence pass, but {why}", tuple(calls))
            rests_on.update(sequence.rests_on())
    except (Undecided, RuntimeError) as error:
        return Proof(wanted.name, "not proved", str(error))
    return Proof(wanted.name, "proved", rests_on=tuple(sorted(rests_on)), bound=wanted.calls)


def _hole(wanted: Property, calls: list[Counterexample]) -> str:
    amounts = [call.values.get(wanted.total or "") for call in calls if call.action == wanted.action]
    if wanted.only_after:
        return f"no matching `{wanted.only_after}` came first"
    if wanted.total and None in amounts:
        return f"`{wanted.total}` can be left out or unknown"
    if wanted.total and any(amount is not None and amount < 0 for amount in amounts):
        return "a negative amount passes, and no ceiling counts it"
    return f"it is split over {len(amounts)} calls" if len(amounts) > 1 else "one call is enough"


def _months(windows: list[Window], length: int) -> list[int]:
    """When each month ends, over time enough for each call to outwait every window, and for a leap year."""
    days = [each.within.days + 1 if each.within else _LONGEST.get(each.per or "", 0) for each in windows]
    years = 4 + max(days, default=0) * (length - 1) // 365
    if years > _MAX_YEARS:
        raise Undecided(f"its calls can lie over {_MAX_YEARS} years apart")
    return [(date(_START.year + n // 12, n % 12 + 1, 1) - _START).days * _DAY for n in range(1, 12 * years + 1)]


class _Sequence:
    def __init__(self, terms: Terms, policy: Policy, wanted: Property, length: int) -> None:
        self._terms, self._policy, self._wanted = terms, policy, wanted
        self._steps: list[_Step] = []
        self._facts: list[Term] = []
        self._wishes: list[Term] = []
        self._demands: defaultdict[str, list[Term]] = defaultdict(list)
        actions, time = list(dict.fromkeys(self._involved(wanted.action, ()))), terms.constant(0)
        self._months = _months([each.window for name in actions for each in self._running(name).values()], length)
        for place in range(length):
            before, time, run = time, terms.variable(terms.integers), terms.variable(terms.integers)
            choice, earlier = terms.variable(terms.integers), list(self._steps)
            self._facts += [
                terms("LEQ", before, time),
                terms.between(0, time, self._months[-1]),
                terms.between(0, run, place),
            ]
            self._facts.append(terms.between(0, choice, 0 if place == length - 1 else len(actions) - 1))
            self._wishes += [terms.equal(run, terms.constant(0)), terms.equal(time, before)]
            for number, action in enumerate(actions[: 1 if place == length - 1 else None]):
                step = _Step(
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

    def breach(self) -> list[Counterexample] | None:
        terms, demands = self._terms, [each for named in self._demands.values() for each in named]
        spaces = [step.rules.space for step in self._steps]
        wishes = [terms.all(*alike) for alike in zip(*(space.wishes() for space in spaces), strict=True)]
        model = terms.model(*self._facts, *demands, prefer=[*wishes, *self._wishes])
        return [self._call(step, model) for step in self._steps if model.value(step.taken)] if model else None

    def _involved(self, action: str, above: tuple[str, ...]) -> Iterator[str]:
        yield action
        for running in self._running(action).values():
            if running.after and running.after not in (*above, action):
                yield from self._involved(running.after, (*above, action))
        if not above and self._wanted.only_after:
            yield from self._involved(self._wanted.only_after, (action,))

    def _running(self, action: str) -> dict[str, Running]:
        return dict(self._policy.actions[action].running) if action in self._policy.actions else {}

    def _history(self, step: _Step, earlier: list[_Step]) -> Iterator[Term]:
        """What the gate would count. It may also fail to know, which the slot allows already."""
        terms = self._terms
        for name, running in self._running(step.action).items():
            others = [each for each in earlier if each.action == (running.after or step.action)]
            counted = [self._counts(each, step, running.by, running.window) for each in others]
            self._check_keys(step, running)
            if running.after:
                value = terms.any(*counted)
            else:
                shares = [self._share(each, running.field, signed=False) for each in (*others, step)]
                parts = zip([*counted, terms.true], shares, strict=True)
                value = terms.sum([terms.choose(counts, share, terms.constant(0)) for counts, share in parts])
            yield terms.equal(step.field(name).value, value)
            for used in (*running.by, *filter(None, [running.field])):
                slot = step.field(used)
                missing = terms.no(slot.present) if used == running.field else terms.false
                yield terms.implies(terms.any(slot.unknown, missing), step.field(name).unknown)

    def _check_keys(self, step: _Step, running: Running) -> None:
        """The ledger compares keys as they are written, and the solver by what they mean."""
        hints = self._policy.actions[step.action].hints
        for name in running.by:
            is_day = hints.get(name) is date and running.after not in self._policy.tools
            if step.field(name).shape.kind not in ("string", "long", "bool") and not is_day:
                raise Undecided(
                    f"`{step.action}` is counted by `{name}`, and one such value can be written in many ways"
                )

    def _broken(self) -> Term:
        terms, wanted, last = self._terms, self._wanted, self._steps[-1]
        others = [each for each in self._steps[:-1] if each.action == (wanted.only_after or wanted.action)]
        counted = [self._counts(each, last, wanted.by, wanted.window) for each in others]
        if wanted.at_most is None:
            return terms.no(terms.any(*counted))
        shares = [self._share(each, wanted.total, signed=wanted.negative == "counts") for each in (*others, last)]
        total = terms.sum(
            [terms.choose(*pair, terms.constant(0)) for pair in zip([*counted, terms.true], shares, strict=True)]
        )
        scale = SCALE if wanted.total and last.field(wanted.total).shape.kind == "decimal" else 1
        if wanted.total:  # A split shows more than a sign does.
            self._wishes.insert(
                0,
                terms.all(
                    *(terms("GT", each.field(wanted.total).value, terms.constant(0)) for each in (*others, last))
                ),
            )
        return terms("GT", total, terms.constant(int(wanted.at_most * scale)))

    def _share(self, step: _Step, name: str | None, *, signed: bool) -> Term:
        """An amount that is absent or unknown stays a free value: it could be anything."""
        terms = self._terms
        if name is None:
            return terms.constant(1)
        value = step.field(name).value
        return (
            terms("ABS", value)
            if signed
            else terms.choose(terms("GT", value, terms.constant(0)), value, terms.constant(0))
        )

    def _counts(self, other: _Step, step: _Step, by: tuple[str, ...] | list[str], window: Window) -> Term:
        terms, tests = self._terms, [other.taken]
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
            starts = map(terms.constant, self._months if window.per == "month" else self._months[11::12])
            tests += [terms.equal(terms("LT", other.time, start), terms("LT", step.time, start)) for start in starts]
        return terms.all(*tests)

    def _call(self, step: _Step, model: Model) -> Counterexample:
        call, running = witness_of(step.rules.space, model), self._running(step.action)
        now = datetime.combine(_START, datetime.min.time(), self._policy.config.zone) + timedelta(
            seconds=model.value(step.time)
        )
        values = {name: value for name, value in call.values.items() if name not in running}
        unknown = [name for name in call.unknown if name not in running]
        return replace(call, values=values, unknown=unknown, now=now, run=f"run-{model.value(step.run) + 1}")
