"""What a backtest has found out about each rule."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from stopgo.authoring.backtest.judge import Judged
from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.rules import Rule
from stopgo.core.values import Action, Reason
from stopgo.policy.compiled import Policy
from stopgo.policy.finish import is_duty

Naming = str | Callable[[Action | None], str]
"""What was tried. Where one edit holds many rows, a function tells it from the action that a rule fired on."""


@dataclass(frozen=True)
class Stop:
    """A piece of past work that a rule would have stopped."""

    item: str
    reason: Reason
    is_row: bool = False


@dataclass
class RuleRecord:
    """One rule's record. stopgo's own reasons, such as `stopgo:unclear`, have one too."""

    id: str
    rule: Rule | None = None
    judged: int = 0
    """The past actions that it judged."""
    stops: list[Stop] = field(default_factory=list)
    fired_on: str | None = None
    """The first item, past or bent, that it stopped on known facts."""
    bent: int = 0
    """The bent actions that it judged."""
    doubt: str | None = None
    """Why it fired on a bent item for want of a fact."""


class Findings:
    """The records of the chosen rules, and what could not be tried."""

    def __init__(self, policy: Policy, chosen: Sequence[str]) -> None:
        # A duty is judged at the end of a run, and never stops a piece of work.
        forbids = [rule for rule in policy.source.rules if rule.forbids and not is_duty(rule)]
        for pattern in chosen:
            if not any(_is_chosen(rule.id, [pattern]) for rule in forbids):
                hint = did_you_mean(pattern, [rule.id for rule in forbids])
                raise StopgoError(f"--rule: no rule that stops calls is named `{pattern}`.{hint}")
        self._chosen = chosen
        self.records = {rule.id: RuleRecord(rule.id, rule) for rule in forbids if _is_chosen(rule.id, chosen)}
        self.tried: Counter[str] = Counter()
        """By kind: rows, mails, posts, calls and bent items."""
        self.gaps: list[str] = []
        """What was left out, and why."""
        self.outages: dict[str, str] = {}
        """The cause, by the name of each server that was needed and was down."""
        self.blocked_forms: dict[str, list[Stop]] = {}
        """The forms that never got through, with what stopped one that was filled in."""
        self.gets_through: dict[str, list[str]] = {}
        """For each kind of common mistake, where no rule stops it."""

    def add_mistakes(self, passed: Iterable[tuple[str, str]]) -> None:
        """They are not made if only some rules are chosen."""
        for kind, where in () if self._chosen else passed:
            self.gets_through.setdefault(kind, []).append(where)

    def unfired(self, actions: Collection[str] | None = None) -> list[Rule]:
        """The rules on these actions that nothing has made fire yet."""
        rules = (each.rule for each in self.records.values() if each.rule and each.fired_on is None)
        return [rule for rule in rules if actions is None or any(map(rule.covers, actions))]

    def add_past(self, naming: Naming, judged: Judged) -> None:
        self.add_stops(judged, stops_in(naming, judged))

    def wants(self, rule: str) -> bool:
        return _is_chosen(rule, self._chosen)

    def add_stops(self, judged: Judged, stops: Iterable[Stop]) -> None:
        for record in self._covering(judged.actions):
            record.judged += 1
        for stop in stops:
            if self.wants(stop.reason.rule):
                record = self.records.setdefault(stop.reason.rule, RuleRecord(stop.reason.rule))
                record.stops.append(stop)
                if not stop.reason.unknown:
                    record.fired_on = record.fired_on or stop.item

    def add_bent(self, naming: Naming, judged: Judged, count: int = 1) -> bool:
        """Whether a rule has fired for the first time."""
        self.tried["bent"] += count
        for each in self._covering(judged.actions):
            each.bent += 1
        is_news = False
        for stop in stops_in(naming, judged):
            record = self.records.get(stop.reason.rule)
            if record is None or record.fired_on:
                continue
            if stop.reason.unknown:
                record.doubt = record.doubt or stop.reason.detail
            else:
                record.fired_on = stop.item
                is_news = True
        return is_news

    def _covering(self, actions: Iterable[Action]) -> Iterable[RuleRecord]:
        for name in (action.name for action in actions if not action.unclear):
            yield from (each for each in self.records.values() if each.rule and each.rule.covers(name))


def stops_in(naming: Naming, judged: Judged) -> list[Stop]:
    """An observed rule counts as any other. A rule stops an item once, on however many of its actions it fires."""
    found: dict[tuple[str, str], Stop] = {}
    for reason in (*judged.decision.reasons, *judged.decision.observed):
        if reason.unknown and judged.missed_a_server:
            continue
        action = judged.actions[reason.position] if reason.position < len(judged.actions) else None
        item = naming if isinstance(naming, str) else naming(action)
        if (reason.rule, item) not in found or found[reason.rule, item].reason.unknown:
            found[reason.rule, item] = Stop(item, reason)
    return list(found.values())


def _is_chosen(rule: str, patterns: Sequence[str]) -> bool:
    """The name of a declaration stands for all its rules."""
    return not patterns or any(fnmatchcase(rule, each) or rule.startswith(f"{each}.") for each in patterns)
