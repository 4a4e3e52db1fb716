"""What an operator has narrowed one run to, and how that is written."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.text import visible

PARTS = ("tools", "files", "recipients", "records", "queues")
Names = tuple[str, ...]


class RunScope(Struct, frozen=True, omit_defaults=True):
    """The tools, files, recipients and records that a run may use. A part that is None is not narrowed."""

    tools: Names | None = None
    files: Names | None = None
    recipients: Names | None = None
    records: dict[str, Names] = {}
    workspace: str | None = None
    """The folder that `files` starts from. It is fixed at the run's start, so that a `cd` cannot move it."""
    erased: bool = False
    queues: Names | None = None
    """The waiting work that is this run's job. This part narrows nothing."""

    def is_among(self, scopes: Iterable["RunScope"]) -> bool:
        """One that has no workspace yet equals the same scope in any workspace."""
        return any(self in (each, replace(each, workspace=None)) for each in scopes)

    def __str__(self) -> str:
        if self.erased:
            return "erased"
        parts = {"tools": self.tools, "files": self.files, "recipients": self.recipients, "queues": self.queues}
        parts |= {f"records.{kind}": keys for kind, keys in self.records.items()}
        return "; ".join(f"{part} {listing(names)}" for part, names in parts.items() if names is not None)


Scopes = tuple[RunScope, ...]
"""All the scopes of one run, such as its own and its parent's. A call must be within each."""
ERASED = RunScope(tools=(), erased=True)
"""Stands for the scopes of a run whose payloads were erased."""


def listing(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def describe(scopes: Scopes) -> str:
    return ", and within that ".join(map(str, scopes))


def queues_of(scopes: Scopes, default: Sequence[str]) -> Sequence[str]:
    """The innermost scope that names queues decides, so that a child can be given fewer than its parent."""
    return next((scope.queues for scope in reversed(scopes) if scope.queues is not None), default)


def scopes_from_text(items: Sequence[str]) -> Scopes:
    """The one scope that `PART=NAME` items or JSON objects give together, if they give any."""
    pairs: list[tuple[str, Any]] = []
    for item in items:
        part, equals, name = item.partition("=")
        try:
            if item.lstrip().startswith("{"):
                pairs += jsonio.loads(item).items()
            elif equals:
                pairs.append((part, name))
            else:
                raise jsonio.BadJson("it has no `=`")
        except jsonio.BadJson as error:
            fix = "Give PART=NAME, such as tools=send_mail, or a JSON object."
            raise StopgoError(f"The scope `{item[:200]}` cannot be read: {error}. {fix}") from None
    return _scopes_of(pairs)


def scopes_from_mapping(given: Mapping[str, Any] | None) -> Scopes:
    """The one scope that an object gives, if it gives any."""
    if given is not None and not isinstance(given, Mapping):
        raise StopgoError('A scope is a mapping, such as {"tools": ["send_mail"]}.')
    return _scopes_of((given or {}).items())


def _scopes_of(pairs: Iterable[tuple[str, Any]]) -> Scopes:
    found: dict[str, set[str]] = {}
    for part, value in pairs:
        for name, names in _flattened(part, value):
            found.setdefault(name, set()).update(_names(name, names))
    # Sorted, so that the same scope in another order is not another scope.
    parts = {part: tuple(sorted(names)) for part, names in sorted(found.items())}
    records = {part.partition(".")[2]: keys for part, keys in parts.items() if "." in part}
    scope = RunScope(
        parts.get("tools"), parts.get("files"), parts.get("recipients"), records, queues=parts.get("queues")
    )
    return (scope,) if parts else ()


def _flattened(part: Any, value: Any) -> list[tuple[str, Any]]:
    """`records` as one `records.KIND` for each of its kinds."""
    if part == "records":
        if not isinstance(value, Mapping) or not value:
            raise StopgoError("The scope's `records` needs a kind of record, as in records.invoice=INV-12.")
        return [(f"records.{kind}", keys) for kind, keys in value.items()]
    if part not in PARTS and not (isinstance(part, str) and part.startswith("records.")):
        raise StopgoError(f"A scope has no part `{part}`.{did_you_mean(str(part).partition('.')[0], PARTS)}")
    return [(part, value)]


def _names(part: str, value: Any) -> list[str]:
    names = []
    for item in value if isinstance(value, list | tuple | set | frozenset) else [value]:
        name = str(item) if type(item) is int and "." in part else item
        # An empty name is most likely an unset shell variable.
        if not isinstance(name, str) or not name.strip() or name != visible(name):
            raise StopgoError(f"The scope's `{part}` takes printable names that are not empty, and not {item!r:.80}.")
        names.append(name.strip())
    return names
