"""Checks the channels and people that a policy names against the lists of its servers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from stopgo.core.errors import Unknown, did_you_mean
from stopgo.core.rules import Expr, Rule, condition, operator, path_of, walk
from stopgo.core.values import Call, Result
from stopgo.facts.messages.service import Service
from stopgo.facts.world import World
from stopgo.gate.binding.findings import Unbound
from stopgo.gate.fact_source import FactSource
from stopgo.gate.request import RunContext
from stopgo.ledger.store import Ledger
from stopgo.office.directory import NOT, Directory
from stopgo.office.evidence import places_in, searched
from stopgo.office.settings import Names, listed
from stopgo.policy.cedar_text import problem_in
from stopgo.policy.compiled import Policy
from stopgo.policy.config import Config
from stopgo.policy.problems import Problem
from stopgo.policy.source import Source
from stopgo.policy.toml import Keys

_COMPARISONS = ("==", "!=", "contains", "containsAny", "containsAll")
_SETTINGS = {"forms": ("to", "copies"), "signoffs": ("by", "where"), "holds": ("by", "ended_by", "where")}
_Kind = Literal["channel", "address", "title", "name"]


@dataclass(frozen=True)
class Named:
    """A channel or a person, as the policy writes it."""

    kind: _Kind
    prefix: str
    """What is written before the value: `#`, `title:`, `name:` or nothing."""
    value: str
    at: Callable[[str], Problem]
    is_exact: bool = False
    """A rule compares it letter by letter. A declaration ignores case."""


@dataclass
class _Lists:
    """What the servers list of one kind, and why some gave no list."""

    values: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)
    """By medium."""


def names_in_policy(source: Source) -> list[Named]:
    """The names that a server should know. A wildcard or an outside address is not among them."""
    if not source.declared.services:
        return []
    found = [each for rule in source.rules for each in _channels_in(rule)]
    settings = source.config.directory
    # Listing an address itself says that it exists, as for a shared mailbox that no list of people has.
    vouched = {each.lower() for each in (*settings.inside, *settings.agent)}
    directory = Directory(settings, (), None)  # type: ignore[arg-type]
    for keys, names in _settings_with_names(source.config):
        at = partial(source.toml.problem, keys)
        for name in (each.removeprefix(NOT) for each in listed(names)):
            attribute, _, value = name.partition(":")
            if not set(name).isdisjoint("*?[{") or name in settings.groups:
                continue
            if name.startswith("#"):
                found.append(Named("channel", "#", name[1:], at))
            elif attribute in ("title", "name") and value:
                found.append(Named("title" if attribute == "title" else "name", f"{attribute}:", value.strip(), at))
            elif "@" in name and directory.is_inside(name) and name.lower() not in vouched:
                found.append(Named("address", "", name, at))
    planned = {each.removeprefix("#").lower() for each in settings.planned}
    return [each for each in found if each.kind != "channel" or each.value.lower() not in planned]


def unsearchable(source: Source) -> Iterator[Unbound]:
    """The sign-offs and holds that look where a server has no search, or no threads."""
    services, config = source.declared.services, source.config
    places = {("signoffs", name): each.where for name, each in config.signoffs.items()}
    places |= {("holds", name): each.where for name, each in config.holds.items() if each.starts}
    asked = searched(services)
    for keys, where in places.items():
        for service in (each for each in services if not each.has_search and places_in(each, listed(where))):
            text = f"The {service.medium} server of `{service.tools[0]}` has no search"
            if service in asked:
                text += f", so `{keys[1]}` would stop every call that it covers. Name other places in `where`."
                yield Unbound("error", source.toml.problem(keys, text))
            else:
                text += f", so `{keys[1]}` does not see what is written there."
                yield Unbound("warning", source.toml.problem(keys, text))
    for name, signoff in config.signoffs.items():
        for service in (each for each in asked if signoff.thread and places_in(each, listed(signoff.where))):
            if service.has_search and not service.has_threads:
                text = f"The mapping of `{service.tools[0]}` cannot read a thread, so `{name}` would stop every call"
                fix = "Give its `Chat` a `thread`, or name other places in `where`."
                yield Unbound("error", source.toml.problem(("signoffs", name), f"{text} that it covers. {fix}"))


def on_servers(policy: Policy, names: Sequence[Named], run_context: RunContext) -> list[Unbound]:
    """Only lookups that are known to have no side effect are made."""

    def look_up(call: Call, seconds: float) -> Result:
        if not only_reads(policy, call.tool):
            raise Unknown("it may have a side effect. If it has none, set side_effect = false under [lookups]")
        return run_context.lookups(call, seconds)

    new_source = partial(FactSource, policy, Ledger.in_memory(), replace(run_context, lookups=look_up))
    lists: dict[_Kind, _Lists] = {"channel": _Lists(), "address": _Lists(), "title": _Lists(), "name": _Lists()}
    kinds = {each.kind for each in names}
    for service in policy.source.declared.services:
        if "channel" in kinds:
            _add(lists, ["channel"], service, new_source(), _channels)
        if kinds - {"channel"}:
            _add(lists, ["address", "title", "name"], service, new_source(), _people)
    has_documents = any(service.medium == "document" for service in policy.source.declared.services)
    return list(dict.fromkeys(each for name in names for each in _compare(name, lists[name.kind], has_documents)))


def only_reads(policy: Policy, tool: str) -> bool:
    """Whether a lookup is known to have no side effect."""
    declared = policy.config.lookups[tool].side_effect
    if declared is not None:
        return not declared
    read_only = policy.settings_for(tool).read_only
    return bool(tool in policy.tools and policy.tools[tool].read_only) if read_only is None else read_only


def _add(
    lists: dict[_Kind, _Lists],
    kinds: Sequence[_Kind],
    service: Service,
    source: FactSource,
    read: Callable[[Service, World], list[tuple[str, ...]]],
) -> None:
    try:
        for entry in read(service, World(source)):
            for kind, value in zip(kinds, entry, strict=True):
                lists[kind].values.update([" ".join(value.split())] if value else [])
    except Exception as error:  # The policy's own Python reads these lists, and may fail in any way.
        causes = [f"`{each.source}`: {each.error}" for each in source.take_reads() if each.error]
        why = (causes[-1] if causes else str(error) or repr(error)).rstrip(".")
        for kind in kinds:
            lists[kind].failures[service.medium] = f"the {service.medium} server gave no list ({why})"


def _channels(service: Service, world: World) -> list[tuple[str, ...]]:
    channels = service.channels(world)
    if service.medium == "ticket" and not channels:
        raise Unknown("it names no projects")
    return [(channel.name,) for channel in channels if channel.visibility != "direct"]


def _people(service: Service, world: World) -> list[tuple[str, ...]]:
    people = service.people(world)
    if service.medium == "mail":  # The directory takes no title or name from a mailbox's contacts.
        return [(person.address, "", "") for person in people]
    return [(person.address, person.title, person.name) for person in people]


def _compare(name: Named, known: _Lists, has_documents: bool) -> Iterator[Unbound]:
    if name.value in known.values or (not name.is_exact and name.value.lower() in map(str.lower, known.values)):
        return
    written = name.prefix + name.value
    # A tracker has only projects, whose keys are in capitals.
    may_be_in_tracker = name.kind != "channel" or name.value.isupper()
    failures = [why for medium, why in known.failures.items() if medium != "ticket" or may_be_in_tracker]
    if failures or not known.values:
        why = failures[0] if failures else f"no server lists any {name.kind}"
        yield Unbound("unchecked", name.at(f"`{written}` was not checked, since {why}."))
        return
    hint = did_you_mean(written, {name.prefix + value for value in known.values})
    if name.kind == "channel" and has_documents and not hint.endswith("?"):
        yield Unbound(
            "unchecked", name.at(f"`{written}` is no channel. It may be a document, and those are not listed.")
        )
        return
    if name.kind == "channel":
        if not hint.endswith("?"):
            hint += f' If it is yet to be made, add "#{name.value}" to `planned` under [directory].'
        yield Unbound("error", name.at(f"There is no channel `{written}`.{hint}"))
        return
    if name.kind == "address":
        hint = hint if hint.endswith("?") else ""
        hint += " If it is a shared mailbox or a list, add it to `inside` under [directory]."
    yield Unbound("error", name.at(f"Nobody has the {name.kind} `{name.value}`.{hint}"))


def _settings_with_names(config: Config) -> Iterator[tuple[Keys, Names | None]]:
    for table, settings in _SETTINGS.items():
        for name, declared in getattr(config, table).items():
            yield from (((table, name, setting), getattr(declared, setting)) for setting in settings)
    for name, procedure in config.procedures.items():
        keys = ("procedures", name)
        yield from (((*keys, "start"), [*listed(start.by), *listed(start.where)]) for start in procedure.starts)
        yield from (((*keys, "steps", each), step.to) for each, step in procedure.steps.items())
    yield from ((("recipients", name), name) for name in config.recipients)
    yield from ((("directory", "groups", name), members) for name, members in config.directory.groups.items())


def _channels_in(rule: Rule) -> Iterator[Named]:
    """The texts that the rule compares with a message's channel, and each `#name` that it looks for in recipients."""
    for node in walk(condition(rule.tree)):
        name, body = operator(node)
        for one, other in (("left", "right"), ("right", "left")) if name in _COMPARISONS else ():
            fact = _message_fact(rule, body[one])
            for text in _texts(body[other]):
                at = partial(problem_in, rule, near=text)
                if fact == "channel":
                    yield Named("channel", "", text, at, is_exact=True)
                elif fact in ("to", "recipients") and text.startswith("#"):
                    yield Named("channel", "#", text[1:], at, is_exact=True)


def _message_fact(rule: Rule, expression: Expr) -> str | None:
    match path_of(expression):
        case ("message", fact):
            return fact
        case (fact,) if rule.actions == frozenset({"Message"}):
            return fact
    return None


def _texts(expression: Expr) -> list[str]:
    values = (item.get("Value") for item in expression.get("Set", [expression]))
    return [value for value in values if isinstance(value, str) and value]
