"""Why a rule fired on a call, in plain words: the facts that decided it, beside what the rule needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from msgspec.structs import replace

from stopgo.console.needs import Need, Needs, label_of, needs_of
from stopgo.console.wording import records_in, shortened, tool_words, value_words, words_of
from stopgo.core.shapes import Path, spell
from stopgo.core.values import Action, Read, Reason
from stopgo.facts.origin.fields import fields_of_result, is_named
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import Ticket
from stopgo.policy.source import Source

_MOST_IN_A_SENTENCE = 3
_MOST_TRUSTED = 5
BUILT_IN = {
    "stopgo:unclear": "the evidence could be read in more than one way",
    "stopgo:no-permit": "no rule permits it",
    "stopgo:unknown-tool": "the policy does not know the tool",
    "stopgo:review-denied": "a reviewer had denied it",
    "stopgo:review-expired": "nobody decided on it in time",
    "stopgo:review-budget": "its reviewers had no reviews left in their budget",
    "stopgo:unknown": "stopgo could not find out a fact",
    "stopgo:bad-input": "its arguments did not fit the tool",
    "stopgo:scope": "it was outside what the run was set to do",
    "stopgo:brake": "the run had reached its limit of calls or denials",
    "stopgo:timeout": "judging it took too long",
    "stopgo:halted": "the agent had been halted",
}


@dataclass(frozen=True)
class Row:
    """A line of the table of facts. One with no `label` is a heading for the deeper lines below it."""

    depth: int
    needs: str
    label: str = ""
    value: str = ""
    is_total: bool = False


@dataclass(frozen=True)
class Origin:
    """Where a value that nobody vouches for came from."""

    value: str
    place: str
    """Such as `the note of invoice I-52`."""
    call: str
    trusted: list[tuple[str, str]]
    """The fields of that same answer which the policy trusts, with their values."""


@dataclass(frozen=True)
class Ground:
    """One reason, as a reviewer reads it."""

    reason: Reason
    is_observed: bool
    text: str
    """The rule in Cedar, where that is known."""
    because: str
    rows: list[Row]
    origin: Origin | None


class Explainer:
    """Explains recorded calls. Make one for each page. Without a `source`, it shows no trusted fields."""

    def __init__(self, ledger: Ledger, source: Source | None = None) -> None:
        self._ledger = ledger
        self._source = source
        self._version = cache(ledger.rule_versions.with_digest)
        """Only the version that judged a call can explain it."""

    def grounds(self, call: CallRecord, texts: Mapping[str, str] | None = None) -> list[Ground]:
        """What gave the verdict comes first. `texts` are other copies of the rules."""
        decision = call.decision
        if not (decision.reasons or decision.observed):
            return []
        actions = call.actions
        version = self._version(call.record.body["policy"])
        texts = {**({name: rule.text for name, rule in version.rules.items()} if version else {}), **(texts or {})}
        reasons = sorted(decision.reasons, key=lambda reason: reason.verdict is not decision.verdict)
        found = []
        for place, reason in enumerate((*reasons, *decision.observed)):
            action = actions[reason.position] if reason.position < len(actions) else None
            totals = self.totals(call).get(reason.action, [])
            found.append(self._ground(reason, place >= len(reasons), texts.get(reason.rule, ""), action, totals))
        return found

    def of_ticket(self, ticket: Ticket, call: CallRecord) -> list[Ground]:
        """The ticket's own rules come first."""
        grounds = self.grounds(call, {name: rule.text for name, rule in ticket.terms.rules.items()})
        return sorted(grounds, key=lambda ground: ground.reason.rule not in ticket.terms.rules)

    def totals(self, call: CallRecord) -> dict[str, list[str]]:
        """By action, the facts that add the call to earlier ones. An earlier release stored no version."""
        version = self._version(call.record.body["policy"])
        version = version or (self._version(self._source.folder.digest) if self._source else None)
        return version.totals if version else {}

    def _ground(self, reason: Reason, is_observed: bool, text: str, action: Action | None, totals: list[str]) -> Ground:
        if action is None or action.name != reason.action:
            return Ground(reason, is_observed, text, _because_of_rule(reason), [], None)
        needs = needs_of(text)
        table = _Table(reason, action, totals)
        origin = self._origin(reason, action)
        if reason.detail == action.about:  # The page's first sentence has said this.
            reason = replace(reason, detail=None)
        if origin:
            because = f"{value_words(origin.value)} came from {origin.place}, which is not trusted"
        else:
            because = table.because(needs) or _because_of_rule(reason)
        return Ground(reason, is_observed, text, because, table.rows(needs), origin)

    def _origin(self, reason: Reason, action: Action) -> Origin | None:
        """For a rule that read the origin of a value, if that was found in untrusted text."""
        if action.name != "Flow" or not ("origin" in reason.facts or "`origin`" in (reason.detail or "")):
            return None
        value = action.facts.get("value")
        read = next((each for each in action.reads if _traces(each, value)), None)
        if read is None:
            return None
        trace = read.value
        call = self._ledger.calls.get(trace["call"])
        named = records_in(call.record) if call else []
        place = f"{named[0].kind} {named[0].key}" if named else f"the answer to “{tool_words(trace['tool'])}”"
        if trace["field"]:
            place = f"the {shortened(words_of(trace['field']))} of {place}"
        return Origin(str(value), place, trace["call"], self._trusted_fields(call) if call else [])

    def _trusted_fields(self, call: CallRecord) -> list[tuple[str, str]]:
        settings = self._source.config.tools.get(call.record.body["tool"]) if self._source else None
        result = self._ledger.calls.result_of(call)
        if settings is None or result is None or not isinstance(settings.trusted, list):
            return []
        fields = fields_of_result(result.value, structured=True)
        trusted = [(words_of(" ".join(path)), text) for path, text in fields if is_named(path, settings.trusted)]
        return trusted[:_MOST_TRUSTED]


class _Table:
    """The facts of one reason."""

    def __init__(self, reason: Reason, action: Action, totals: list[str]) -> None:
        self._reason = reason
        self._action = action
        self._totals = totals

    def rows(self, needs: Needs | None) -> list[Row]:
        rows = list(self._rows(needs, 0)) if needs else []
        tested = {spell(need.path) for need in _each(needs)}
        for name, value in self._reason.facts.items():
            if name not in tested:
                label = label_of(tuple(name.split(".")), self._action.route)
                rows.append(Row(0, "", label, value_words(value), name in self._totals))
        return rows

    def because(self, needs: Needs | None) -> str | None:
        """If any one test would have let the call pass, it failed them all. Otherwise, only the rule knows which."""
        if self._reason.unknown:
            unknown = [self._label(need.path) for need in _each(needs) if need.path and not self._has(need.path)]
            return f"stopgo could not find out the {' or the '.join(dict.fromkeys(unknown)) or 'facts'}"
        if needs is None or not needs.is_any or len(needs.parts) > _MOST_IN_A_SENTENCE:
            return None
        failed = [part for part in needs.parts if isinstance(part, Need) and part.path]
        return " and ".join(map(self._failure, failed)) if len(failed) == len(needs.parts) else None

    def _failure(self, need: Need) -> str:
        label, value = self._label(need.path), self._reason.facts.get(spell(need.path))
        if isinstance(value, bool):
            return f"“{label}” {need.failing}"
        shown = value_words(value)
        if value is None or value == [] or need.failing == f"is {shown}":
            return f"the {label} {need.failing}"
        if spell(need.path) in self._totals:
            return f"“{label}”, {shown} with this call, {need.failing}"
        return f"the {label}, {shown}, {need.failing}"

    def _rows(self, needs: Needs, depth: int) -> Iterator[Row]:
        if len(needs.parts) > 1:
            yield Row(depth, "Any one of these" if needs.is_any else "All of these")
            depth += 1
        for part in needs.parts:
            if isinstance(part, Needs):
                yield from self._rows(part, depth)
            elif part.path:
                name = spell(part.path)
                value = value_words(self._reason.facts[name]) if self._has(part.path) else "unknown"
                yield Row(depth, part.passing.removeprefix("is "), self._label(part.path), value, name in self._totals)
            else:
                yield Row(depth, "see the rule's text", "another condition")

    def _has(self, path: Path) -> bool:
        return spell(path) in self._reason.facts

    def _label(self, path: Path) -> str:
        return label_of(path, self._action.route)


def _each(needs: Needs | None) -> Iterator[Need]:
    for part in needs.parts if needs else ():
        yield from _each(part) if isinstance(part, Needs) else [part]


def _traces(read: Read, value: Any) -> bool:
    if (read.kind, read.source) != ("origin", "origin") or read.arguments.get("value") != value:
        return False
    return "call" in read.value and read.value["label"] not in ("user", "trusted")


def _because_of_rule(reason: Reason) -> str:
    if reason.rule.startswith("stopgo:"):
        return BUILT_IN.get(reason.rule, f"of stopgo's own check “{words_of(reason.rule.removeprefix('stopgo:'))}”")
    return f"of clause {reason.cite}" if reason.cite else f"of the rule “{words_of(reason.rule)}”"
