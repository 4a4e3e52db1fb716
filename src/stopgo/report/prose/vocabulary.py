"""The verbs and nouns that a policy gives to its tools and actions."""

from dataclasses import dataclass
from functools import cache

from stopgo.facts.duties import is_finish
from stopgo.policy.compiled import Policy
from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.policy.tools import METHODS
from stopgo.report.prose.grammar import Grammar
from stopgo.report.trail import SYSTEM_ACTIONS
from stopgo.report.words import CHANGE, CREATE, LIGHT, PAY, READ, REMOVE, SEND, stem, stems, stems_in, verb_of

_SMALL = stems("a an the to from of for by in on at with and or")
_PLAIN_SENDING = stems("send notify tell inform message")


@dataclass(frozen=True)
class Name:
    """What the name of a tool or an action says that it does."""

    name: str
    verb: str
    nouns: frozenset[str]
    acts: frozenset[str]
    """The verbs of a claim that it can make true."""

    @property
    def reads(self) -> bool:
        return self.verb in READ


class Vocabulary:
    """A policy's names, and the grammar that knows its phrases."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.of = cache(self._name)
        self.grammar = Grammar([phrase for phrases in policy.config.report.phrases.values() for phrase in phrases])

    def is_named(self, name: str) -> bool:
        """Whether somebody named this for what it does. Forms and records are named for things."""
        policy = self._policy
        built_in = (*METHODS, *SYSTEM_ACTIONS, *policy.content, *policy.config.forms, "Message", "Send")
        is_hosts = name in HOST_TOOLS and name not in policy.tools
        return not (name in built_in or is_finish(name) or is_hosts or name.split(".")[0] in policy.config.records)

    def writers(self) -> list[Name]:
        """What the agent could have used to change something."""
        policy = self._policy
        names = [*filter(policy.writes, policy.tools), *policy.actions]
        named = [self.of(name) for name in names if self.is_named(name) and not policy.is_hidden(name)]
        return [each for each in named if not each.reads]

    def _name(self, name: str) -> Name:
        verb = verb_of(name)
        nouns = stems_in(name.rpartition("__")[2]) - _SMALL - {verb}
        acts = {verb, *(stem(each) for each in self._policy.config.report.phrases.get(name, ()))}
        if verb in LIGHT | {"send"}:  # `issue_refund` refunds, and `send_email` emails.
            acts |= nouns
        if verb in SEND:
            acts |= _PLAIN_SENDING
        for family in (CREATE, CHANGE, REMOVE):
            acts |= family if verb in family else set()
        if verb in PAY and (verb not in SEND or nouns & stems("money payment funds")):
            acts |= PAY
        if verb == stem("move"):
            acts |= stems("file put")
        if verb.startswith("re") and verb[2:] in CREATE:  # `reschedule_event` changes, and schedules.
            acts |= CHANGE | {verb[2:]}
        return Name(name, verb, nouns, frozenset(acts))
