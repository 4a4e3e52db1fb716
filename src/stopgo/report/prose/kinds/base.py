"""The evidence of a run, and what that of every kind of effect shares."""

import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from stopgo.office.settings import listed
from stopgo.policy.compiled import Policy
from stopgo.report.compare import objects_in
from stopgo.report.effects import Effect, effects_of, is_read
from stopgo.report.prose.evidence import Evidence, Passage, Passages, passages_of
from stopgo.report.prose.people import People
from stopgo.report.prose.prefilter import may_have
from stopgo.report.prose.terms import Term
from stopgo.report.prose.vocabulary import Name, Vocabulary
from stopgo.report.trail import Trail, TrailStep
from stopgo.report.words import stems, stems_in

_COMMON = stems("template form")
STATUS = stems("status state")
_MOST_LINKED = 20


class Run:
    """The evidence of a run's calls, made when a claim first needs it."""

    def __init__(
        self, policy: Policy, trail: Trail, vocabulary: Vocabulary, kinds: Mapping[str, type["OfEffect"]]
    ) -> None:
        self._kinds = kinds
        self.policy, self.trail, self.vocabulary = policy, trail, vocabulary
        self.people = People(trail)
        self.day_first = policy.config.calendar.date_order == "dmy"
        self.evidence_of = cache(self._evidence_of)

    @cached_property
    def acting(self) -> list[TrailStep]:
        """The calls that changed something, or were meant to."""
        return [step for step in self.trail.others if not is_read(step)]

    @cached_property
    def own_words(self) -> frozenset[str]:
        """The words that name something here: a form, a record, a subject, a table, a file or a status."""
        evidence = [each for step in self.acting for each in self.evidence_of(step)]
        short = [each.text for one in evidence for each in one.given.all if each.labels & STATUS]
        names = [*self.policy.config.forms, *self.policy.config.records, *short]
        titles = [each.text for one in evidence for each in one.names.all[1:]]
        return stems_in(" ".join([*names, *titles])) - _COMMON

    def names_of(self, step: TrailStep) -> list[Name]:
        return [self.vocabulary.of(name) for name in sorted(step.names) if self.vocabulary.is_named(name)]

    def _evidence_of(self, step: TrailStep) -> list["OfEffect"]:
        if is_read(step):
            return [self._kinds["read"](Effect(step, "call"), self)]
        return [self._kinds[effect.kind](effect, self) for effect in effects_of(step, self.policy)]


class OfEffect(Evidence):
    """The evidence of one effect of a run."""

    def __init__(self, effect: Effect, run: Run) -> None:
        super().__init__(run.people, run.day_first)
        self.effect, self.step, self._run = effect, effect.step, run
        self._read()

    def _read(self) -> None:
        raise NotImplementedError

    def _named(self, *texts: object) -> Passages:
        """These, with the policy's words for its records and forms."""
        config = self._run.policy.config
        said = [*texts, *(f"{kind} {key}" for kind, key in self.effect.records)]
        for name in self.effect.forms:
            form = config.forms[name]
            subjects = [re.sub(r"\{[^}]*\}", "", each) for each in listed(form.subject or [])]
            said += [name, "template form", form.template or "", *listed(form.aliases), *subjects]
        return Passages(Passage("", str(text)) for text in said if text)

    def _belongs_to(self, owner: Term) -> bool:
        """A mail is its sender's, and another effect on the same record may say whose that is."""
        addresses = re.findall(r"\S+@\S+", " ".join(each.text for each in self.known.all if "from" in each.labels))
        if any(self._people.is_called(each, owner.text) for each in addresses):
            return True
        keys = {key for _, key in self.effect.records}
        others = (each for step in self._run.acting for each in self._run.evidence_of(step)) if keys else ()
        return any(keys == {key for _, key in each.effect.records} and each.given.has(owner.text) for each in others)

    @property
    def _server(self) -> str:
        server = self._run.policy.server_of(self.step.tool)
        return f"{server} {self._run.policy.config.mappings.get(server, '')}"

    def _linked(self) -> Iterator[Passage]:
        """What the run read of the things that this call names by their ids."""
        keys = {
            each.text
            for each in passages_of(self.step.arguments)
            if re.fullmatch(r"(?=.*\d)\S{1,80}", each.text) and (not each.text.isdigit() or "id" in each.labels)
        }
        kinds = {key for key in self.step.arguments if "id" in stems_in(key)}
        reads = [step for step in self._run.trail.steps if step.succeeded and step is not self.step]
        for key in sorted(keys)[:_MOST_LINKED]:
            for step in (step for step in reads if may_have(step, key) and is_read(step)):
                found = list(objects_in(step.result and step.result.value))
                # A plain number is an id only under the same name.
                own = [each for each in found if any(_is_key(*field, key, kinds) for field in each.items())]
                if not own and any(_is_key(*field, key, kinds) for field in step.arguments.items()):
                    own = found[:1]
                for each in own:
                    yield from passages_of({name: value for name, value in each.items() if _is_flat(value)})


def _is_key(name: str, value: Any, key: str, kinds: set[str]) -> bool:
    is_its_kind = not key.isdigit() or name == "id" or any(stems_in(name) == stems_in(kind) for kind in kinds)
    return str(value) == key and is_its_kind


def _is_flat(value: Any) -> bool:
    return not isinstance(value, dict | list)
