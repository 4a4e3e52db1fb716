"""The ways to take a step, each as the actions that the gate would have to let through."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from stopgo.authoring.proofs.expressions import Expressions
from stopgo.authoring.proofs.procedures.cases import Cases, View
from stopgo.authoring.proofs.terms import Term
from stopgo.core.rules import Expr
from stopgo.office.outgoing import SEND
from stopgo.office.settings import StepSettings, field_of, listed
from stopgo.office.templates import template_of
from stopgo.office.words import Words
from stopgo.policy.office.shapes import fields_of_action
from stopgo.policy.tools import matches

_ANY = (None,)
"""In place of a list of forms or destinations, where the step names none."""
_WILDCARD = re.compile(r"\{[^{}]*\}|\[[^\]]*\]|[*?]")


@dataclass(frozen=True)
class Attempt:
    """One action of a way, with what is known of its facts."""

    view: View
    facts: Sequence[Term] = ()
    differing: Collection[str] = ()
    """The facts in which its record may differ from that of the case."""
    needed: Term | None = None
    """When the way includes it. None is always."""


@dataclass(frozen=True)
class Way:
    """The actions that together take a step, and what is known of them all."""

    attempts: Sequence[Attempt]
    facts: Sequence[Term] = ()


class Ways:
    """Lists the ways to take the steps of one case. What is not known of an action is left free."""

    def __init__(self, cases: Cases, case: View) -> None:
        self._cases, self._case = cases, case
        self._terms, self._policy, self._company = cases.terms, cases.policy, cases.company

    def of(self, step: StepSettings) -> list[Way]:
        """None are given where stopgo cannot tell how the step is taken."""
        if step.state:
            return list(self._edits(step.state))
        if step.row:
            return [self._new_row(step.row)]
        if step.file:
            return list(self._files(step))
        return list(self._calls(step) if step.call else self._messages(step))

    def _messages(self, step: StepSettings) -> Iterator[Way]:
        for form in listed(step.form) or _ANY:
            own = listed(self._company.forms[form].to) if form else []
            rule = self._policy.rule_by_id.get(f"{form}.to")
            is_bound = rule is not None and not rule.observed and not rule.defers
            for to in listed(step.to) or (own if is_bound else []) or _ANY:
                views = [self._about(form)] if form else []
                kind = self._cases.kind
                views += [self._about(each) for each in (SEND, kind, f"{kind}.mention") if each in self._company.wanted]
                yield Way([Attempt(view, list(self._of_message(view, step, form, to))) for view in views])

    def _of_message(self, view: View, step: StepSettings, form: str | None, to: str | None) -> Iterator[Term]:
        terms = self._terms
        if to in self._company.recipients:
            yield self._holds(view, ("message", "limited"), to)
        if to in (*self._company.recipients, *self._company.directory.groups, "inside", "outside"):
            yield self._holds(view, ("message", "reaches"), to)
        if view.space.action == SEND and (form or step.says) and (forms := view.space.slot(("forms",))):
            possible = [form] if form else list(self._forms_that_say(listed(step.says)))
            yield terms("SET_SUBSET", forms.value, terms.set_of(terms.strings, map(terms.constant, possible)))
            yield self._holds(view, ("forms",), form)
        if form and view.space.action == form and to:
            allowed = listed(self._company.forms[form].to)
            are_channels = all(re.fullmatch(r"#[\w-]+", each) for each in (to, *allowed))
            if allowed and are_channels and to.casefold() not in map(str.casefold, allowed):
                yield self._holds(view, ("misdirected",), to)

    def _forms_that_say(self, phrases: Sequence[str]) -> Iterator[str]:
        for name, form in self._company.forms.items():
            words = Words("\n".join(form.texts))
            if form.wording == "free" or any(template_of(each).anywhere(words) for each in phrases):
                yield name

    def _new_row(self, table: str) -> Way:
        kind = self._cases.kind
        fields = self._company.records[table].fields
        links = [name for name, each in fields.items() if field_of(each).record == kind and table != kind]
        attempts = []
        if f"{table}.add" in self._company.wanted:
            rules = self._cases.view(f"{table}.add").rules
            places = [(table, *links), ("after", *links)] if len(links) == 1 else [()]
            attempts += [Attempt(View(rules, place)) for place in places]
        if table != kind and kind in self._company.wanted:
            attempts.append(self._touch("row"))
        return Way(attempts)

    def _edits(self, state: str) -> Iterator[Way]:
        """A field may get to its value in several edits, so only its first and its last are asked about."""
        cases, terms = self._cases, self._terms
        kind, read = cases.kind, sorted(cases.read_by(state))
        plain = {name for name in cases.cells - cases.ageing if not cases.fields[name].record}
        if not (read and plain.issuperset(read) and self._company.records[kind].table):
            return
        goal = cases.new_case()
        facts = [goal.truth(state).true]
        attempts = []
        for name in read if f"{kind}.change" in self._company.wanted else ():
            differs = terms.no(self._same(self._case, (kind, name), goal, (kind, name)))
            # The state's other fields may be edited first.
            others = cases.changed_with({*read} - {name}) if len(read) > 1 else set()
            first, last = cases.view(f"{kind}.change", "before"), cases.view(f"{kind}.change")
            arrives = self._same(last, ("after", name), goal, (kind, name))
            attempts.append(Attempt(first, self._changes(first, name), others, differs))
            attempts.append(Attempt(View(first.rules, (kind,)), (), others, differs))
            attempts.append(Attempt(last, [*self._changes(last, name), arrives], (), differs))
        if kind in self._company.wanted:
            attempts.append(self._touch("change"))
        yield Way(attempts, [*facts, goal.space.valid])
        if self._company.records[kind].pattern and any(
            each.path is None or each.start.is_item for each in cases.starts
        ):
            yield self._new_row(kind)  # The record may be in no table yet.

    def _changes(self, view: View, name: str) -> list[Term]:
        moves = self._terms.no(self._same(view, ("before", name), view, ("after", name)))
        return [self._holds(view, ("changed",), name), moves]

    def _files(self, step: StepSettings) -> Iterator[Way]:
        for pattern in listed(step.file) if "WriteFile" in self._policy.actions else ():
            view = self._cases.view("WriteFile")
            # A `*` also matches a `/`, so only what follows the last one is sure to be in the name.
            whole = _WILDCARD.sub("*", pattern.removeprefix("./"))
            name = whole.rpartition("/")[2]
            name = name if "/" not in whole or "*" not in name else "*" + name.rpartition("*")[2]
            likes = {"path": f"*/{whole}", "pattern": f"*/{whole}", "name": name, "operation": "write"}
            yield Way([Attempt(view, [self._like(view, fact, text) for fact, text in likes.items()])])

    def _calls(self, step: StepSettings) -> Iterator[Way]:
        policy, declared = self._policy, self._company.actions
        for name in (each for each in policy.contexts if any(fnmatchcase(each, own) for own in listed(step.call))):
            if name in declared:
                tools = [
                    each for each in policy.tools if any(matches(own, each) for own in listed(declared[name].tools))
                ]
                yield from (self._call(tool, [name]) for tool in tools)
                if not tools:
                    yield Way([Attempt(self._about(name))])
            elif name in policy.actions:
                yield Way([Attempt(self._about(name) if name in self._company.forms else self._cases.view(name))])
            else:
                given = [
                    action
                    for action, each in declared.items()
                    if not each.each and any(matches(own, name) for own in listed(each.tools))
                ]
                yield self._call(name, given)

    def _call(self, tool: str, actions: Sequence[str]) -> Way:
        return Way([Attempt(self._cases.view(tool)), *(Attempt(self._about(each)) for each in actions)])

    def _about(self, action: str) -> View:
        """The action, with the record if it has just one of that kind."""
        fields = fields_of_action(self._policy.config, action)
        places = [name for name, each in fields.items() if each.record and each.record == self._cases.kind]
        return self._cases.view(action, *(places if len(places) == 1 else ()))

    def _touch(self, how: str) -> Attempt:
        view = self._about(self._cases.kind)
        return Attempt(view, [self._like(view, "how", how)])

    def _holds(self, view: View, path: tuple[str, ...], item: str | None) -> Term:
        slot = view.space.slot(path)
        if slot is None or slot.shape.kind != "set" or item is None:
            return self._terms.true
        return self._terms.all(slot.present, self._terms("SET_MEMBER", self._terms.constant(item), slot.value))

    def _same(self, one: View, path: tuple[str, ...], other: View, other_path: tuple[str, ...]) -> Term:
        terms = self._terms
        first, second = one.space.slot(path), other.space.slot(other_path)
        assert first is not None and second is not None
        values = terms.implies(first.present, terms.equal(first.value, second.value))
        return terms.all(terms.equal(first.present, second.present), values)

    def _like(self, view: View, fact: str, text: str) -> Term:
        slot = view.space.slot((fact,))
        if slot is None or slot.shape.kind != "string":
            return self._terms.true
        pattern = ["Wildcard" if each == "*" else {"Literal": each} for each in text]
        test: Expr = {"like": {"left": {".": {"left": {"Var": "context"}, "attr": fact}}, "pattern": pattern}}
        return Expressions(view.space, view.space.policy.config).value(test).term
