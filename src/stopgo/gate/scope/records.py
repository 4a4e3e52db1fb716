"""The records that a call touches, whether or not a rule asks for them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from stopgo.core.errors import Unclear, Unknown
from stopgo.core.scope import RunScope
from stopgo.core.values import Action, Call
from stopgo.facts.routes import COMMIT
from stopgo.facts.world import World
from stopgo.office.calls import call_actions
from stopgo.office.company import Systems
from stopgo.office.facts import ActionBuilder, Facts
from stopgo.office.outgoing import Outgoing
from stopgo.office.records import Record
from stopgo.office.settings import ActionSettings, RecordSettings, field_of, listed
from stopgo.office.table_files import is_table_of
from stopgo.office.words import phrase_of
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import matches


class _TouchedRecords(ActionBuilder):
    """Takes the place of the builder of actions. It works out no fact, and only notes the records of some kinds."""

    def __init__(self, systems: Systems, kinds: Collection[str]) -> None:
        super().__init__(systems)
        self._kinds = kinds
        self.found: list[Record] = []

    def gives(self, *names: str) -> bool:
        return any(name in self._kinds for name in names)

    def build(self, name: str, about: str, facts: Facts, advice: Mapping[str, str] | None = None) -> list[Action]:
        if name in self._kinds and name in facts.on_demand:
            facts.on_demand[name]()  # This raises the reason why a text's records are not known.
        declared = self.systems.company.actions.get(name)
        links = (
            [each for each, field in declared.fields.items() if field_of(field).record in self._kinds]
            if declared
            else []
        )
        for value in (*facts.given.values(), *(facts.on_demand[link]() for link in links)):
            # A form or a link may name no record, while a row with no key is still a row.
            if isinstance(value, Record) and value.kind in self._kinds and (value.key or name == value.kind):
                self.found.append(value)
        return [Action(name, "")]


def records_outside(policy: Policy, world: World, scope: RunScope, calls: Sequence[Call]) -> list[Record]:
    """Raises Unknown or Unclear if the records of a call cannot be worked out."""
    company = policy.source.declared.company
    if company is None or scope.records.keys() - company.records.keys():
        raise Unknown("the policy no longer declares them")
    touched = _TouchedRecords(Systems(company, world), scope.records)
    for call in calls:
        for item in _read(touched, call, scope.records):
            if isinstance(item, Unclear):
                raise item
    allowed = {(kind, key_form(company.records[kind], key)) for kind, keys in scope.records.items() for key in keys}
    return [each for each in touched.found if (each.kind, key_form(each.settings, each.key)) not in allowed]


def refuse_unstaged_edits(policy: Policy, scope: RunScope, paths: Callable[[], Iterable[str]]) -> None:
    """Raise Unknown if a table is written directly, since only a staged edit shows its rows."""
    tables = {kind: policy.config.records[kind] for kind in scope.records if policy.config.records[kind].table}
    for path in paths() if tables else ():
        for kind, settings in tables.items():
            if _may_hold_table(path, settings):
                raise Unknown(f"writing `{path}` can change the table of `{kind}`, and the call is not staged")


def key_form(settings: RecordSettings, key: str) -> object:
    """What counts when keys are compared. A table ignores punctuation, and a server may not."""
    return phrase_of(key) if settings.table else "".join(key.casefold().split())


def links_to(action: ActionSettings, kinds: Collection[str]) -> bool:
    return any(field_of(each).record in kinds for each in action.fields.values())


def _may_hold_table(path: str, settings: RecordSettings) -> bool:
    """Whether the path is the table, a glob that matches it, or a folder above it."""
    table = settings.file_pattern.removeprefix("./").lower()
    is_above = path == "." or any(matches(each, table) for each in (path.lower(), f"{path.lower()}/*"))
    return is_above or is_table_of(settings, path)


def _read(touched: _TouchedRecords, call: Call, kinds: Collection[str]) -> Iterator[Action | Unclear]:
    company = touched.systems.company
    for service in (each for each in company.services if call.tool in each.tools):
        for kind in (kind for kind in kinds if company.records[kind].table):
            touched.systems.records.indexes(kind)  # Raises if the table is missing, and its aliases with it.
        yield from Outgoing(touched, service, call).actions()
    if call.tool == COMMIT:
        from stopgo.office.changes import Changes  # Late, since it loads the readers of tables.

        yield from Changes(touched, call.arguments.get("changes") or []).actions()
    for name, action in company.actions.items():
        if links_to(action, kinds) and any(matches(tool, call.tool) for tool in listed(action.tools)):
            yield from call_actions(touched, name, call)
