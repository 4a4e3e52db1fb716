"""A draft's stopgo.toml: declarations that are added to the policy's, and that may only tighten it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.core.rules import Rule, condition, walk
from stopgo.handbook.index import HandbookIndex
from stopgo.office.directory import is_literal
from stopgo.office.forms import uses_in
from stopgo.office.settings import field_of, listed
from stopgo.office.tables import SLOT
from stopgo.office.words import phrase_of
from stopgo.parsers.handbooks.citing import cited_words
from stopgo.parsers.handbooks.clauses import fingerprint
from stopgo.policy.compiled import Policy
from stopgo.policy.config import Config
from stopgo.policy.folder import CONFIG
from stopgo.policy.layers.marks import Key, covers, spell
from stopgo.policy.layers.settings import is_contract
from stopgo.policy.lock import Pinned, cited_in
from stopgo.policy.office.checks import check_declarations
from stopgo.policy.office.rules import generated_rules
from stopgo.policy.office.shapes import action_names
from stopgo.policy.office.templates import GAP, with_templates
from stopgo.policy.problems import PolicyError, Problem, raise_any
from stopgo.policy.source import Source
from stopgo.policy.team_rules import team_rules
from stopgo.policy.toml import Keys, TomlFile

NAMED_TABLES = ("records", "actions", "forms", "signoffs", "holds", "recipients", "procedures")
TABLES = (*NAMED_TABLES, "directory", "calendar")
"""The only tables of stopgo.toml that a draft may have."""

_MAY_GROW = ("records.*.contract", "records.*.fields", "actions.*.fields")
_DATE_TYPES = ("date", "time", "days", "business days", "weekday", "clock", "is business day")

Table = dict[str, Any]
_Mistake = tuple[Keys, str]


@dataclass(frozen=True)
class Declared:
    """What the policy declares once a draft is added."""

    toml: TomlFile
    """The draft's own file, for the lines of problems."""
    config: Config
    rules: list[Rule]
    """The rules that the draft's declarations give."""
    added: list[Key]
    """Each new declaration, as its table and its name."""
    templates: dict[str, Pinned]
    """The words of each form's template, by its citation."""


class _DraftToml(TomlFile):
    """A draft's stopgo.toml. Its contracts are numbered after those that the policy has."""

    def __init__(self, text: str, config: Config) -> None:
        super().__init__(CONFIG, text)
        self._records = config.records

    def problem(self, keys: Keys, message: str) -> Problem:
        match keys:
            case ("records", str(kind), "contract", int(number), *rest) if kind in self._records:
                keys = ("records", kind, "contract", max(number - len(self._records[kind].contract), 0), *rest)
        return super().problem(keys, message)


def read_declarations(text: str, policy: Policy, handbook_index: HandbookIndex) -> Declared:
    """Raises PolicyError, at the draft's own lines, if they do not load or could loosen the policy."""
    source, toml = policy.source, _DraftToml(text, policy.config)
    fix = f"A draft holds only these tables: {', '.join(TABLES)}."
    raise_any(
        toml.problem((name,), f"`{name}` is not a declaration. {fix}") for name in toml.data if name not in TABLES
    )
    changes = list(_changes(source.toml.data, toml.data, ()))
    raise_any(toml.problem(key, message) for key, is_new in changes if (message := _refusal(key, is_new, policy)))
    config = toml.typed(merged(source.toml.data, toml.data), Config)
    templates = _templates(config, source, toml, handbook_index)
    config = with_templates(config, toml, source.folder.path, templates, accepting=False)
    raise_any(check_declarations(config, toml))
    added: list[Key] = [
        (table, name)
        for table in NAMED_TABLES
        for name in getattr(config, table)
        if name not in getattr(source.config, table)
    ]
    rules = [*generated_rules(config, toml), *team_rules(config, toml)]
    old = {rule.text for rule in source.rules if rule.is_declared}
    new = [rule for rule in rules if rule.text not in old]
    mistakes = [
        *_of_names(config, policy),
        *_of_records(config, source),
        *_of_forms(config, source),
        *_of_old_rules(source, rules),
    ]
    raise_any(toml.problem(keys, message) for keys, message in mistakes)
    return Declared(toml, config, new, added, templates)


def merged(old: Table, new: Table, above: Key = ()) -> Table:
    """Tables are joined, and so are the lines of a contract. Any other value that is there stays."""
    result = dict(old)
    for name, value in new.items():
        key, there = (*above, name), old.get(name)
        if there is None:
            result[name] = value
        elif isinstance(there, dict) and isinstance(value, dict):
            result[name] = merged(there, value, key)
        elif is_contract(key) and isinstance(value, list):
            result[name] = [*there, *(line for line in value if line not in there)]
    return result


def _changes(old: Table, new: Table, above: Key) -> Iterator[tuple[Key, bool]]:
    """Each key at which the draft differs from the policy, and whether it only adds to what may grow."""
    for name, value in new.items():
        key, there = (*above, name), old.get(name)
        if repr(there) == repr(value):  # To Python, 1 equals true.
            continue
        if isinstance(value, dict) and (isinstance(there, dict) or (there is None and _holds_names(key))):
            yield from _changes(there or {}, value, key)
        elif is_contract(key):
            yield key, isinstance(value, list)
        else:
            yield key, there is None


def _holds_names(key: Key) -> bool:
    return len(key) == 1 or key == ("directory", "groups") or (len(key) == 3 and covers(_MAY_GROW, key))


def _refusal(key: Key, is_new: bool, policy: Policy) -> str | None:
    by_hand = "A person can do that in the policy's own stopgo.toml."
    is_free = _holds_names(key[:-1]) or len(key) == 1 or is_contract(key)
    if not (is_new and is_free):
        return f"This changes `{spell(key)}`, and a draft only adds to what the policy declares. {by_hand}"
    if key[:2] == ("directory", "groups"):
        if len(key) == 3 and (is_literal(key[2]) or key[2] in _texts_in(policy.source.rules)):
            return f"`{key[2]}` already has a meaning in the policy. Give the group another name."
    elif key[0] == "directory" and _reads_people(policy.source):
        return f"`{spell(key)}` would change whom the policy's rules trust. {by_hand}"
    elif key[0] == "calendar" and _reads_dates(policy.source):
        return f"`{spell(key)}` would change how the policy's rules read dates. {by_hand}"
    return None


def _reads_people(source: Source) -> bool:
    config = source.config
    if config.forms or config.signoffs or config.holds or config.recipients:
        return True
    reads_messages = any(use.path[:1] == ("message",) for rule in source.rules for use in rule.uses)
    # A route may ask a mapped server who wrote a post.
    has_routes = bool(config.mappings) and any(not route.is_builtin for route in source.declared.routes)
    return reads_messages or has_routes or any({"Flow", "Message"} & (rule.actions or set()) for rule in source.rules)


def _reads_dates(source: Source) -> bool:
    config = source.config
    tables = (config.records, config.actions, config.forms)
    fields = (field for table in tables for each in table.values() for field in each.fields.values())
    reads_today = any(use.path[:1] == ("today",) for rule in source.rules for use in rule.uses)
    return reads_today or any(field_of(field).type in _DATE_TYPES for field in fields)


def template_cites(template: str | None) -> list[str]:
    return [cite for cite in cited_in(template) if cite != GAP]


def _templates(config: Config, source: Source, toml: TomlFile, handbook_index: HandbookIndex) -> dict[str, Pinned]:
    found = {}
    for name, form in config.forms.items():
        for cite in template_cites(form.template):
            if (old := source.clauses.get(cite)) and old.sentences:
                found[cite] = old
                continue
            try:
                words = cited_words(cite, handbook_index.find(cite))
            except StopgoError as error:
                raise PolicyError(toml.problem(("forms", name, "template"), str(error))) from None
            found[cite] = Pinned(fingerprint(words), words)
    return found


def _of_names(config: Config, policy: Policy) -> Iterator[_Mistake]:
    """A new action under a name that is in use could meet a prerequisite of the policy's."""
    for name in set(action_names(config)) - set(action_names(policy.config)):
        if name in policy.actions or name in policy.tools:
            table = next(each for each in NAMED_TABLES if name.partition(".")[0] in getattr(config, each))
            yield (table, name), f"The policy already has a tool or an action `{name}`. Choose another name."


def _of_records(config: Config, source: Source) -> Iterator[_Mistake]:
    hidden = {(each.table, each.lookup) for each in source.config.records.values() if each.private}
    for kind, record in config.records.items():
        if old := source.config.records.get(kind):
            # `changed` has a field's name in place of its column's, so a new field can hide an edit from a rule.
            rules = [rule for rule in source.rules if rule.covers(f"{kind}.change") and _reads_edits(rule)]
            watched = set(map(phrase_of, _texts_in(rules)))
            for name in record.fields.keys() - old.fields.keys():
                if watched & set(map(phrase_of, [name, *field_of(record.fields[name]).own_sources])):
                    text = f"The policy's rules on `changed` already name `{name}` or its column. Leave the field out."
                    yield ("records", kind, "fields", name), text
        elif record.lookup in config.lookups and config.lookups[record.lookup].side_effect:
            yield ("records", kind, "lookup"), f"`{record.lookup}` has a side effect, so a draft may not call it."
        elif (record.table, record.lookup) in hidden and not record.private:
            yield ("records", kind), "The policy keeps these values private. Add `private = true`."


def _of_forms(config: Config, source: Source) -> Iterator[_Mistake]:
    """A near miss of a form stops counting once it fits a new form better."""
    old = source.config.forms
    for name, form in config.forms.items() if old else ():
        wordings = product(listed(form.subject) or [""], listed(form.text) or [""]) if name not in old else ()
        for subject, body in ((SLOT.sub("x", subject), SLOT.sub("x", body)) for subject, body in wordings):
            after = {use.name for use in uses_in({**old, name: form}, subject, body)}
            for lost in sorted({use.name for use in uses_in(old, subject, body)} - after):
                fix = "If the handbook has both, a person can add this one to the policy's own stopgo.toml."
                yield ("forms", name), f"It could take messages that the policy's form `{lost}` now judges. {fix}"


def _of_old_rules(source: Source, rules: list[Rule]) -> Iterator[_Mistake]:
    kept = {rule.text for rule in rules}
    for rule in source.rules:
        if rule.is_declared and rule.text not in kept:
            yield (), f"These declarations change the policy's rule `{rule.id}`. Give a new contract its own `id`."


def _reads_edits(rule: Rule) -> bool:
    return any(use.path[:1] in (("changed",), ("formulas_changed",)) for use in rule.uses)


def _texts_in(rules: Iterable[Rule]) -> set[str]:
    nodes = (node for rule in rules for node in walk(condition(rule.tree)))
    return {node["Value"] for node in nodes if isinstance(node.get("Value"), str)}
