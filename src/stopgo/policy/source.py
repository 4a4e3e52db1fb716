"""Parses a policy folder: its settings, rules, Python and lock. Nothing is checked against the tools yet."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfoNotFoundError, available_timezones

from msgspec.structs import replace

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.reviewers import DEFAULT_GROUP
from stopgo.core.rules import Rule
from stopgo.core.shapes import Shape
from stopgo.core.values import Principal
from stopgo.facts.content import CONTENT_ACTIONS
from stopgo.policy.bases import Layer
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.config import Config
from stopgo.policy.declarations import Declarations, read_declarations
from stopgo.policy.finish import with_finish
from stopgo.policy.folder import Folder, read_folder
from stopgo.policy.layers.locks import read_locks
from stopgo.policy.lock import Pinned, quote_for
from stopgo.policy.observing import enforce_listed, observed_by_settings
from stopgo.policy.problems import Problem, raise_any
from stopgo.policy.schema import task_shape
from stopgo.policy.settings import read_settings
from stopgo.policy.team_rules import team_rules
from stopgo.policy.toml import TomlFile
from stopgo.policy.tools import DEFAULT_SERVER, Tool
from stopgo.policy.validation import actions_named


@dataclass(frozen=True)
class Source:
    """A parsed policy folder."""

    folder: Folder
    toml: TomlFile
    config: Config
    rules: tuple[Rule, ...]
    declared: Declarations
    lock: Mapping[str, Tool] | None
    clauses: Mapping[str, Pinned]
    observed_by_settings: frozenset[str] = frozenset()
    """The ids of the rules that are observed only because their layer has `observe = true`."""

    @property
    def observes_all(self) -> bool:
        """With no base, `observe = true` also lifts stopgo's own reasons, as `--observe` does."""
        return self.config.observe and not self.folder.bases

    @property
    def is_observing(self) -> bool:
        return self.config.observe or bool(self.observed_by_settings)

    def as_enforced(self) -> "Source":
        """The policy without `observe = true`, to try it offline as it will one day bind."""
        rules = [replace(rule, observed=False) if rule.id in self.observed_by_settings else rule for rule in self.rules]
        config = replace(self.config, observe=False)
        return dataclasses.replace(self, config=config, rules=tuple(rules), observed_by_settings=frozenset())

    @property
    def task(self) -> Shape:
        return task_shape(self.config)

    @property
    def may_be_unbound(self) -> bool:
        """Whether it may name files, channels or people, which only a workspace or a server can confirm."""
        own_routes = (route for route in self.declared.routes if not route.is_builtin)
        watches = any(trigger.watches for route in own_routes for trigger in route.triggers)
        reads_tables = any(b".table(" in data for data in self.folder.files.values())
        return bool(self.config.records or self.declared.services) or watches or reads_tables

    def principal(self, name: str, claimed: Collection[str] = ()) -> Principal:
        """`claimed` are the roles in the caller's JWT."""
        declared = self.config.principals
        if not self.config.admits(name, claimed):
            # A mistyped name would have no roles, and so escape every forbid that is scoped to one.
            raise StopgoError(
                f"The principal `{name}` is not under [principals] in stopgo.toml. "
                f"Declare it, or name another with --principal.{did_you_mean(name, declared)}"
            )
        taken = self.config.jwt_roles.intersection(claimed)
        return Principal(name, taken.union(declared[name].roles if name in declared else ()), taken)


def read_source(
    path: Path, *, settle: bool = False, accepted_packs: bool = False, accepting: bool = False, unfinished: bool = False
) -> Source:
    """With `accepted_packs`, a shipped pack is read as it was last accepted, and not as it is installed.

    While `accepting`, a form's template is read from the handbook as it now is, and not as the lock pins it.
    An `unfinished` policy may have no rule yet. It is read by the steps that come before the first rule.
    """
    folder = read_folder(path, settle=settle, accepted_packs=accepted_packs)
    toml, config = read_settings(folder)
    problems = list(_check_config(config, toml))
    own_rules = {layer.prefix: _parse_layer(folder, layer, problems) for layer in folder.layers}
    rules = own_rules[""]
    if folder.bases:
        from stopgo.policy.layers.rules import merge_rules

        raise_any(problems)
        rules = merge_rules(folder, own_rules)
    pinned = read_locks(folder, folder.layers)
    if any(form.template for form in config.forms.values()):
        from stopgo.policy.office.templates import with_templates

        config = with_templates(config, toml, folder.path, pinned.clauses, accepting=accepting)
    if config.declares_things and not problems:
        from stopgo.policy.office.checks import check_declarations
        from stopgo.policy.office.rules import generated_rules

        raise_any(check_declarations(config, toml))
        rules = [*rules, *generated_rules(config, toml)]
        problems += _check_ids(rules)
    if switched_on := team_rules(config, toml):
        rules = [*rules, *switched_on]
        problems = problems or list(_check_ids(rules))
    raise_any([*problems, *_check_groups(config, toml, rules)])
    if not rules and not unfinished:
        fix = "Add a .cedar file to rules/. `permit (principal, action, resource);` allows what no rule forbids."
        raise_any([Problem("rules", 1, f"There is no rule, so nothing could run. {fix}")])
    config, rules = enforce_listed(config, toml, rules)
    observed = observed_by_settings(folder, config, toml, own_rules, rules)
    lock = pinned.tools
    if lock and folder.bases:  # A base's lock still lists the tools of a server that a layer has dropped.
        lock = {name: tool for name, tool in lock.items() if tool.server in (DEFAULT_SERVER, *config.servers)}
    rules = [replace(rule, quote=quote_for(rule, pinned.clauses)) if rule.cite else rule for rule in rules]
    if config.mappings:
        from stopgo.policy.mappings.loading import read_with_mappings

        config, declared = read_with_mappings(folder, toml, config)
    else:
        declared = read_declarations(folder)
    if folder.bases:
        from stopgo.policy.layers.rules import check_actions

        raise_any(check_actions(folder, own_rules, declared))
    # Each group of built-in actions is imported only if the policy needs it, to keep the start fast.
    if config.declares_things or (config.mappings and "Send" in actions_named(rules)):
        from stopgo.policy.office.routes import with_office

        declared = with_office(declared, rules, config, toml)
    names_actions = bool(actions_named(rules))
    if names_actions or declared.actions or declared.routes or config.broker.grants_any:
        from stopgo.policy.builtin import with_builtins

        declared = with_builtins(declared, rules, config, lock or ())
    if any("Flow" in (rule.actions or ()) for rule in rules):
        from stopgo.policy.flows import with_flows

        declared = with_flows(declared, config, lock or ())
    if any(settings.sql is not None for settings in config.tools.values()):
        from stopgo.policy.sql import with_sql

        declared = with_sql(declared, config, toml, lock or {})
    if any(name in (rule.actions or ()) for rule in rules for name in CONTENT_ACTIONS):
        from stopgo.policy.content import with_content

        declared = with_content(declared, rules, config, lock or ())
    declared = with_finish(declared, rules, lock or ())
    # Marked last, so that the facts are gathered just as they will be once the rules bind.
    rules = [replace(rule, observed=True) if rule.id in observed else rule for rule in rules]
    return Source(folder, toml, config, tuple(rules), declared, lock, pinned.clauses, observed)


def _parse_layer(folder: Folder, layer: Layer, problems: list[Problem]) -> list[Rule]:
    """The rules of one layer. What is wrong with them is added to `problems`."""
    rules: list[Rule] = []
    for name in folder.names_in(layer):
        if name.lower().endswith(".cedar"):
            parsed, failed = parse_rules(layer.prefix + name, folder.text(layer.prefix + name))
            rules += parsed
            problems += failed
    problems += _check_ids(rules)
    return rules


def _check_config(config: Config, toml: TomlFile) -> Iterator[Problem]:
    try:
        _ = config.zone
    except (ZoneInfoNotFoundError, ValueError, OSError):
        fix = did_you_mean(config.timezone, available_timezones())
        yield toml.problem(("timezone",), f"`{config.timezone}` is not an IANA time zone.{fix}")
    for name in config.servers:
        if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name):
            fix = "Use letters and digits, with single `_` or `-` between them."
            yield toml.problem(("servers", name), f"`{name}` cannot start a tool's name. {fix}")


def _check_groups(config: Config, toml: TomlFile, rules: list[Rule]) -> Iterator[Problem]:
    """Check the names of reviewer groups. With no `[reviewers]`, a name is only a label and the local user reviews."""
    known = {*config.reviewers, DEFAULT_GROUP}

    def unknown(group: str | None) -> str | None:
        if group is None or group in known or not config.reviewers:
            return None
        return f"There is no [reviewers.{group}] in stopgo.toml.{did_you_mean(group, known)}"

    yield from (Problem(rule.file, rule.line, message) for rule in rules if (message := unknown(rule.group)))
    named: list[tuple[tuple[str, ...], str]] = [(("review", "audit_group"), config.review.audit_group)]
    named += [(("notify", name, "groups"), group) for name, target in config.notify.items() for group in target.groups]
    yield from (toml.problem(keys, message) for keys, group in named if (message := unknown(group)))


def _check_ids(rules: list[Rule]) -> Iterator[Problem]:
    seen: dict[str, Rule] = {}
    for rule in rules:
        first = seen.setdefault(rule.id, rule)
        if first is not rule:
            message = f"The rule at {first.file}:{first.line} also has the id `{rule.id}`. Give each its own @id."
            yield Problem(rule.file, rule.line, message)
