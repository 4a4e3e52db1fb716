"""Which tools and actions an assertion can be about. The words come from their names, and from the policy's phrases."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from stopgo.facts.duties import is_finish
from stopgo.policy.compiled import Policy
from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.policy.tools import METHODS
from stopgo.report.prose.grammar import Assertion, Grammar
from stopgo.report.prose.words import FAMILIES, LIGHT, READ, SMALL, stem, with_alike, words_of
from stopgo.report.trail import SYSTEM_ACTIONS, Trail

_VERBS = READ.union(LIGHT, *FAMILIES)


class Fit(IntEnum):
    """How well an assertion's words match a tool or an action."""

    NONE = 0
    KIN = 1
    """Only the verb is of its kind. A call must be tied to the claim by its values."""
    LIKELY = 2
    """The verb is its own, or is of its kind and comes with its noun."""
    NAMED = 3
    """Its verb and its noun, or a phrase of the policy."""


@dataclass(frozen=True)
class ActionWords:
    """The words by which prose can refer to one tool or action."""

    name: str
    verb: str
    nouns: frozenset[str]
    fields: frozenset[str]
    phrases: frozenset[str]
    writes: bool

    def fit(self, assertion: Assertion) -> Fit:
        verb, said = assertion.stem, assertion.words
        if " ".join(assertion.verb.lower().split()) in self.phrases:
            return Fit.NAMED
        has_noun = bool(self.nouns & said) or not self.nouns
        if verb == self.verb or (verb in self.nouns and verb not in LIGHT and self._is_kin(verb)):
            return Fit.NAMED if has_noun or verb in self.nouns else Fit.LIKELY
        if verb in LIGHT and self.verb in assertion.patient - {verb}:  # "Your cancellation has been processed."
            return Fit.NAMED if has_noun else Fit.LIKELY
        if self._is_kin(verb) or (verb in self.verb and self.verb.startswith("re")):
            return Fit.LIKELY if has_noun or self.fields & said else Fit.KIN
        return Fit.KIN if verb in LIGHT and self.nouns & assertion.patient else Fit.NONE

    def _is_kin(self, verb: str) -> bool:
        return any(verb in family and self.verb in family for family in FAMILIES)


class Vocabulary:
    """The words of a policy's tools and actions, and the grammar that knows its phrases."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._entries: dict[str, ActionWords] = {}
        self.grammar = Grammar([phrase for phrases in policy.config.report.phrases.values() for phrase in phrases])

    def entries(self, trail: Trail) -> Iterator[ActionWords]:
        policy = self._policy
        names = dict.fromkeys([*policy.tools, *policy.actions, *trail.tools_that_may_write])
        for name in names:
            is_hosts = name in HOST_TOOLS and name not in policy.tools
            if (
                name not in (*METHODS, *SYSTEM_ACTIONS, *policy.content)
                and not is_finish(name)
                and not is_hosts
                and not policy.is_hidden(name)
            ):
                if name not in self._entries:
                    self._entries[name] = self._entry(name)
                yield self._entries[name]

    def _entry(self, name: str) -> ActionWords:
        policy = self._policy
        server, _, own = name.rpartition("__")
        words = [stem(word) for word in words_of(own)] or [name]
        # In `slack_post_message` and `contacts_create` the verb is not first.
        verb = next((word for word in words if word in _VERBS), words[0])
        if len(words) == 2 and words[1] in ("issu", "fil", "email", "messag", "request"):  # Here these are nouns.
            verb = words[0]
        shape = policy.actions[name].shape if name in policy.actions else policy.input_of(name)
        fields = frozenset(stem(word) for field in shape.fields for word in words_of(field)) - SMALL - {"id"}
        phrases = frozenset(" ".join(each.lower().split()) for each in policy.config.report.phrases.get(name, ()))
        writes = (name in policy.actions or policy.writes(name)) and verb not in READ
        nouns = with_alike(frozenset(words) - SMALL - {verb})
        return ActionWords(name, verb, nouns, with_alike(fields | set(map(stem, words_of(server)))), phrases, writes)
