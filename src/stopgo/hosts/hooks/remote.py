"""Hooks on a laptop, which has a server in place of a policy folder."""

from dataclasses import replace
from pathlib import Path

from stopgo.gate.engine import Engine
from stopgo.hosts.hooks.events import Event
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.hosts.laptop.engine import LaptopEngine
from stopgo.hosts.laptop.enrolment import Address, Enrolment


class RemoteHooks(Hooks):
    """The hooks of one server. `folder` is the laptop's folder for that server."""

    def __init__(self, address: Address, folder: Path) -> None:
        super().__init__(address.url, folder)
        self._address = address
        self._folder = folder

    def close(self) -> None:
        super().close()
        if self._engine:
            self._engine.close()

    def _new_engine(self) -> Engine:
        return LaptopEngine(Enrolment(self._address, self._folder))

    def _record_unchecked(self, run: str, event: Event, operator: Operator) -> None:
        if self._engine:
            run, principal = self._engine.names_for(run, operator.principal)
            super()._record_unchecked(run, event, replace(operator, principal=principal))
