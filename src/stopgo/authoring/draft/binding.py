"""Compares the channels and people that a draft names with the policy's servers."""

from dataclasses import replace

from stopgo.authoring.draft.declarations import Declared
from stopgo.authoring.systems import LiveSystems
from stopgo.core.rules import Rule
from stopgo.gate.binding.findings import Unbound
from stopgo.gate.binding.servers import names_in_policy, on_servers, unsearchable
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.request import RunContext


def unbound_on_servers(systems: LiveSystems, declared: Declared, rules: list[Rule]) -> list[Unbound]:
    """No drafted Python runs here. What the policy itself already names is left to `stopgo check`."""
    old = systems.policy.source
    new = replace(old, toml=declared.toml, config=declared.config, rules=tuple(rules))
    known = {(each.kind, each.value) for each in names_in_policy(old)}
    said = {each.problem.message for each in unsearchable(old)}
    found = [each for each in unsearchable(new) if each.problem.message not in said]
    if names := [each for each in names_in_policy(new) if (each.kind, each.value) not in known]:
        systems.start()
        found += on_servers(systems.policy, names, RunContext("check", DEFAULT_PRINCIPAL, lookups=systems.look_up))
    return found
