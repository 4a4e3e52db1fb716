"""Turns a message into a call of the tool that would send it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from stopgo.authoring.placeholders import required_arguments
from stopgo.authoring.systems import LiveSystems
from stopgo.core.errors import Unclear, Unknown
from stopgo.core.values import Call
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Adapted, Post


@dataclass(frozen=True)
class Outbound:
    """A message that could be sent. `to` has addresses, or one `#channel`."""

    to: Sequence[str]
    subject: str
    text: str
    cc: Sequence[str] = ()
    files: Sequence[str] = ()


class Composer:
    """Writes the calls of one server, and knows where that server can send. Raises Unknown if it cannot list that."""

    def __init__(self, systems: LiveSystems, service: Service, now: datetime) -> None:
        assert service.plain_tool is not None
        self.service = service
        self.sends = service.plain_tool
        shape = systems.policy.input_of(self.sends.tool)
        self._arguments = shape.fields
        # A mail or a post needs only its parts. A stand-in for an account would send the lookups astray.
        self._required = required_arguments(shape, now) if service.medium in ("ticket", "event") else {}
        self.places: dict[str, str] = {}
        """The id of each `#channel`, and of the direct conversation with each address."""
        own = service.accounts(systems.world()) if service.medium == "chat" else set()
        for channel in service.channels(systems.world()):
            others = set(channel.members) - own
            if channel.visibility != "direct":
                self.places[f"#{channel.name}"] = channel.id
            elif len(others) == 1:
                with suppress(Unclear, Unknown):
                    self.places[service.author(systems.world(), Post("", *others)).address.lower()] = channel.id
        self.places.pop("", None)

    def reaches(self, to: Sequence[str]) -> bool:
        if self.sends.channel:
            return len(to) == 1 and to[0] in self.places
        return bool(to) and not any(each.startswith("#") for each in to)

    def call(self, message: Outbound) -> Call:
        parts: dict[str, Any] = {"subject": message.subject, "text": message.text}
        if not self.sends.subject and message.subject:
            parts["text"] = f"{message.subject}\n{message.text}"
        if self.sends.channel:
            parts["channel"] = self.places[message.to[0]]
        else:
            parts |= {"to": message.to, "cc": message.cc, "files": message.files}
        arguments: dict[str, Any] = dict(self._required)
        for part, value in parts.items():
            for name in self.sends.names(part)[:1] if value else ():
                arguments |= self._argument(name, value)
        compose = self.sends.compose if isinstance(self.sends, Adapted) else None
        return Call(self.sends.tool, dict(compose(arguments)) if compose else arguments)

    def _argument(self, name: str, value: str | Sequence[str]) -> dict[str, Any]:
        shape = self._arguments.get(name)
        if isinstance(value, str):
            return {name: value}
        if shape is None or shape.kind != "set" or shape.item is None:
            return {name: ", ".join(value)}
        if shape.item.kind != "record":
            return {name: list(value)}
        # Servers that take objects call an attendee's address `email`, and an attachment's name `filename`.
        return {name: [{"email" if "@" in each else "filename": each} for each in value]}
