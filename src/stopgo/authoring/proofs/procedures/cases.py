"""Describes the cases of a procedure as terms, and carries what is known of a record from one action to another."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from stopgo.authoring.proofs.space import Space
from stopgo.authoring.proofs.terms import Term, Terms
from stopgo.authoring.proofs.verdicts import Rules, Truth
from stopgo.core.rules import Rule
from stopgo.core.shapes import Path
from stopgo.facts.duties import finish_of
from stopgo.office.company import StartRule
from stopgo.office.settings import Field, field_of, listed
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.compiled import Policy
from stopgo.policy.office.procedures import applies_when
from stopgo.policy.office.shapes import RECORD_FACTS


@dataclass(frozen=True)
class View:
    """One action's variables, and where the procedure's record is among them, if it is there."""

    rules: Rules
    record: Path = ()

    @property
    def space(self) -> Space:
        return self.rules.space

    def truth(self, condition: str) -> Truth:
        return self.rules.truth_of(_as_rule(condition))

    def carried_to(self, other: "View", leaving: Collection[str] = ()) -> Term:
        """That both have the same record, apart from the facts in `leaving`. It covers what was read so far."""
        terms, depth = self.space.terms, len(self.record)
        same = []
        for path, slot in list(self.space.slots.items()) if self.record and other.record else ():
            inner = path[depth:]
            if path[:depth] != self.record or not inner or inner[0] in leaving:
                continue
            if twin := other.space.slot((*other.record, *inner)):
                same += [terms.equal(slot.present, twin.present), terms.equal(slot.unknown, twin.unknown)]
                same += [] if slot.value is None else [terms.equal(slot.value, twin.value)]
        return terms.all(*same)


class Cases:
    """One procedure, as the solver sees it."""

    def __init__(self, terms: Terms, policy: Policy, name: str) -> None:
        company = policy.source.declared.company
        assert company is not None
        self.terms, self.policy, self.company, self.name = terms, policy, company, name
        self.settings = policy.config.procedures[name]
        self.steps = self.settings.steps
        self.kind = self.settings.record or ""
        own = policy.config.records[self.kind].fields if self.kind else {}
        self.fields: dict[str, Field] = {each: field_of(field) for each, field in own.items()}
        duties = [rule for rule in policy.rules_for(finish_of(name)) if rule.is_declared]
        self.duties: dict[str, Rule] = dict(zip(self.steps, duties, strict=True))
        # A `state` is also tested on a row before it changes, which adds no case that the state itself does not have.
        self.starts = [each for each in company.starts[name] if each.start.action or not each.is_on_a_call]

    def view(self, action: str, *record: str) -> View:
        return View(Rules(Space(self.terms, self.policy, action)), record)

    def new_case(self) -> View:
        return self.view(finish_of(self.name), *listed(self.settings.record))

    def applies(self, case: View, step: str) -> Truth:
        return case.truth(applies_when(self.settings, step))

    def started(self, case: View, leaving: Collection[str]) -> Term:
        """That some start has held for the record of this case."""
        options = []
        for start in self.starts:
            view = self.view(start.action, *self._left_by(start))
            holds = view.rules.truth(start.condition).true
            changed = self._by_messages if start.action in self.company.forms else set()
            carried = view.carried_to(case, {*leaving, *changed, *self.company.procedures})
            options.append(self.terms.all(holds, carried, view.space.valid))
        return self.terms.any(*options)

    def before(self, step: str) -> set[str]:
        """The steps that it comes after, directly or not."""
        found: set[str] = set()
        waiting = listed(self.steps[step].after)
        while waiting:
            if (each := waiting.pop()) not in found:
                found.add(each)
                waiting += listed(self.steps[each].after)
        return found

    def read_by(self, condition: str | None) -> set[str]:
        """The facts of the record that a condition reads. "" stands for the record as a whole."""
        return {"".join(use.path[1:2]) for use in _as_rule(condition).uses if use.path[:1] == (self.kind,)}

    def changed_by(self, steps: Iterable[str]) -> set[str]:
        """The facts of the record that may be different once these steps are taken."""
        everything = {*self.fields, *RECORD_FACTS, *self._by_messages}
        found = set(self.company.procedures)
        for step in (self.steps[each] for each in steps):
            read = self.read_by(step.state)
            if step.call or step.row == self.kind or not read <= self.cells:
                found |= everything
            elif step.state or step.row:
                found |= self.changed_with(read)
                found |= {each for each, field in self.fields.items() if field.record and step.row}
            elif step.form or step.to:
                found |= self._by_messages
        return found

    def changed_with(self, cells: Iterable[str]) -> set[str]:
        """The fields that share a column with these, and every fact that is worked out and so may depend on them."""
        columns = {column for each in cells for column in self._columns(each)}
        derived = {*self.fields, *RECORD_FACTS, *self._by_messages, *self.company.procedures} - self.cells - {"key"}
        return derived | {each for each in self.cells if not columns.isdisjoint(self._columns(each))}

    @property
    def cells(self) -> set[str]:
        """The fields that come straight from the record's own row or lookup."""
        return {
            name
            for name, field in self.fields.items()
            if field.sources == field.own_sources and not (field.collect or field.operation or field.is_running)
        }

    @property
    def ageing(self) -> set[str]:
        """The fields that may change as days pass."""
        counted = {name for name, field in self.fields.items() if field.type in ("days", "business days")}
        return counted | (self.fields.keys() - self.cells)

    def _columns(self, field: str) -> list[str]:
        return self.fields[field].sources or [field]

    @property
    def _by_messages(self) -> set[str]:
        """A message can start or end a hold, and ask for a sign-off."""
        return {"held", "holds", *self.company.signoffs}

    def _left_by(self, start: StartRule) -> Path:
        """Where the start's action has the record as it is afterwards. A tool may change it in any way."""
        path = tuple(start.path.split(".")) if start.path else ()
        kind, _, verb = start.action.partition(".")
        if not start.is_on_a_call or start.action in self.company.forms:
            return path
        return ("after", *path[1:]) if verb in ("add", "change") and path[:1] == (kind,) else ()


def _as_rule(condition: str | None) -> Rule:
    """The policy has loaded, so its conditions are known to parse."""
    (rule,), _ = parse_rules("", f"forbid (principal, action, resource) when {{ {condition or 'true'}\n}};")
    return rule
