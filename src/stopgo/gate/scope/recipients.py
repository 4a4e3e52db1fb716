"""Who a call sends to: the recipients of its messages, and its `destination` arguments."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from stopgo.core.errors import Unknown
from stopgo.core.values import Action, Call
from stopgo.facts.world import World
from stopgo.office.directory import Directory
from stopgo.office.records import Values
from stopgo.policy.compiled import Policy
from stopgo.policy.flows import is_inside, recipients_in, values_of
from stopgo.policy.source import Source

UNSEEN = "no server has a mapping, and no tool has a `destination`"
_ADDRESS_OR_CHANNEL = re.compile(r"[^\s/?#@]+@[^\s/?#@]+|#[^\s/?#@,;]+")


def sees_recipients(source: Source) -> bool:
    declared = source.declared
    has_messages = bool(declared.services) or any("Message" in route.gives for route in declared.routes)
    return has_messages or any(each.destination for each in source.config.tools.values())


class Recipients:
    """Compares the recipients of one call with the names of one scope."""

    def __init__(self, policy: Policy, world: World, names: Sequence[str]) -> None:
        self._policy = policy
        self._world = world
        self._names = names
        self._services = policy.source.declared.services
        self._directory = Directory(policy.config.directory, self._services, world)

    def outside(self, calls: Sequence[Call], actions: Sequence[Action]) -> Iterator[str]:
        """Raises Unknown or Unclear if a recipient cannot be worked out."""
        if not sees_recipients(self._policy.source):  # The policy may have been edited since the run began.
            raise Unknown(UNSEEN)
        for call in calls:
            services = [service for service in self._services if call.tool in service.tools]
            for service in services:
                message = service.message(call, self._world)
                yield from self._of_message(message.recipients, message.visibility)
            # A mapping knows the name of a channel, where the argument may hold only its id.
            if not services:
                yield from self._of_destinations(call)
        for action in actions:
            if action.name == "Message":
                if "recipients" not in action.facts:
                    raise Unknown(action.unknown.get("recipients", "the message has none"))
                yield from self._of_message(action.facts["recipients"], action.facts.get("visibility", "shared"))

    def _of_message(self, recipients: Iterable[str], visibility: str) -> list[str]:
        everyone = sorted(recipients)
        self._directory.visibility.update(dict.fromkeys(everyone, visibility))
        return [who for who in everyone if not self._directory.includes(self._names, who)]

    def _of_destinations(self, call: Call) -> Iterator[str]:
        settings = self._policy.settings_for(call.tool)
        given = values_of(call.arguments, settings.destination)
        if settings.destination and not given:
            raise Unknown(f"`{'` or `'.join(settings.destination)}` names nobody, so the server would choose")
        inside = [*self._directory.settings.inside, *(settings.inside or ())]
        directory = _Destinations(replace(self._directory.settings, inside=inside), self._services, self._world)
        for _, text in given:
            yield from (who for who in recipients_in(text) if not directory.includes(self._names, who.strip()))


class _Destinations(Directory):
    """A directory that also takes links and account numbers, which a `destination` may hold."""

    def _is(self, name: str, who: str, fields: Values | None) -> bool:
        if name in self.settings.groups or _ADDRESS_OR_CHANNEL.fullmatch(who):
            return super()._is(name, who, fields)
        # Never matched as an address, since `https://x.test/?a@example.com` ends like one.
        return name in ("*", who, "inside" if is_inside(who, self.settings.inside) else "outside")
