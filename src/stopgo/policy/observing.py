"""Applies the settings `observe` and `enforce` to a policy's rules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from stopgo.core.errors import did_you_mean
from stopgo.core.rules import Rule
from stopgo.policy.config import Config
from stopgo.policy.folder import Folder
from stopgo.policy.problems import Problem, raise_any
from stopgo.policy.team_rules import team_rules_at
from stopgo.policy.toml import Keys, TomlFile

GUARDS = frozenset({"change-policy", "change-state", "read-state", "change-hook-settings", "self-approval"})
"""The coding pack's rules that protect stopgo itself. They go by id, since users have their own copies of the pack."""


def is_named(rule: Rule, name: str) -> bool:
    """A declaration's name stands for all its rules."""
    return rule.id == name or (rule.is_declared and rule.id.startswith(f"{name}."))


def declarations_of(config: Config, toml: TomlFile) -> dict[str, Keys]:
    """For each rule that a declaration gives, where in the settings that stands."""
    if not config.declares_things:
        return team_rules_at(config, toml)
    from stopgo.policy.office.rules import declared_at

    return declared_at(config, toml) | team_rules_at(config, toml)


def enforce_listed(config: Config, toml: TomlFile, rules: Sequence[Rule]) -> tuple[Config, list[Rule]]:
    """Make the rules under any layer's `enforce` bind, even those with `@observe`. Raises PolicyError."""
    raise_any(_unknown_names(config.enforce, toml, rules))
    promoted = {rule.id for rule in _listed(toml, rules) if rule.observed}
    for rule_id, keys in declarations_of(config, toml).items() if promoted else ():
        if rule_id in promoted and keys[0] == "records":
            config = _with_contract_enforced(config, str(keys[1]), int(keys[3]))
    return config, [replace(rule, observed=False) if rule.id in promoted else rule for rule in rules]


def observed_by_settings(
    folder: Folder, config: Config, toml: TomlFile, own_rules: Mapping[str, Sequence[Rule]], rules: Sequence[Rule]
) -> frozenset[str]:
    """The ids of the rules that `observe = true` reaches. One that several layers state needs it in each of them."""
    watching = {prefix for prefix, each in _files(toml).items() if each.data.get("observe") is True}
    if not watching:
        return frozenset()
    binding = GUARDS | {rule.id for rule in _listed(toml, rules)}
    candidates = [rule for rule in rules if rule.forbids and not rule.observed and rule.id not in binding]
    if not folder.bases:
        return frozenset(rule.id for rule in candidates)
    from stopgo.policy.layers.rules import layers_stating

    stated = layers_stating(candidates, own_rules, toml, declarations_of(config, toml))
    return frozenset(rule_id for rule_id, prefixes in stated.items() if prefixes and prefixes <= watching)


def _files(toml: TomlFile) -> dict[str, TomlFile]:
    """The stopgo.toml of each layer, by its prefix."""
    return {each.layer.prefix: each.toml for each in getattr(toml, "layers", ())} or {"": toml}


def enforced_names(toml: TomlFile) -> list[str]:
    """What the layers list under `enforce`."""
    return list(dict.fromkeys(name for each in _files(toml).values() for name in each.data.get("enforce", ())))


def _listed(toml: TomlFile, rules: Sequence[Rule]) -> list[Rule]:
    names = enforced_names(toml)
    return [rule for rule in rules if any(is_named(rule, name) for name in names)]


def _unknown_names(names: Iterable[str], toml: TomlFile, rules: Sequence[Rule]) -> Iterator[Problem]:
    """A misspelt name would leave its rule observed."""
    forbids = [rule for rule in rules if rule.forbids]
    for name in names:
        if not any(is_named(rule, name) for rule in forbids):
            fix = did_you_mean(name, [rule.id for rule in forbids])
            yield toml.problem(("enforce",), f"`enforce` names `{name}`, which is no forbid rule or declaration.{fix}")


def _with_contract_enforced(config: Config, kind: str, number: int) -> Config:
    """A table's route reads `observe` from the contract itself."""
    contracts = list(config.records[kind].contract)
    contracts[number] = replace(contracts[number], observe=False)
    return replace(config, records=config.records | {kind: replace(config.records[kind], contract=contracts)})
