"""Checks a scope as its run starts: that its names exist, and that the policy can see what it narrows."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from stopgo.core.errors import StopgoError, Unclear, Unknown, did_you_mean
from stopgo.core.scope import RunScope, Scopes
from stopgo.facts.files import Files, names_in
from stopgo.gate.request import ScopeRequest
from stopgo.ledger.store import Ledger
from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.policy.source import Source
from stopgo.policy.tools import DEFAULT_SERVER, METHODS, matches, server_of
from stopgo.policy.validation import actions_named

log = logging.getLogger("stopgo")


def checked_scopes(source: Source, ledger: Ledger, request: ScopeRequest, inherited: Scopes) -> Scopes:
    """The scopes of a new run: its parent's, and then its own. Raises StopgoError if one cannot be used."""
    scopes = list(inherited)
    for scope in request.scopes:
        if not scope.is_among(scopes):
            _check_names(scope, source, ledger, request)
            needs_folder = scope.files is not None or bool(scope.records)
            scopes.append(replace(scope, workspace=scope.workspace or request.workspace) if needs_folder else scope)
    for scope in scopes:
        _check_is_seen(scope, source, request)
    return tuple(scopes)


def _check_names(scope: RunScope, source: Source, ledger: Ledger, request: ScopeRequest) -> None:
    """Raise for a name that is known to match nothing."""
    _check_tools_at_start(scope, source, request)
    for pattern in scope.files or ():
        if ".." in pattern.split("/"):
            raise StopgoError(f"The scope's file `{pattern}` has `..`. Give it from the workspace, or its whole path.")
    for name in scope.recipients or ():
        _check_recipient(name, source.config.directory.groups)
    queues = {procedure.queue or name for name, procedure in source.config.procedures.items()}
    for name in (each for each in scope.queues or () if each not in queues):
        raise StopgoError(f"The scope's queue `{name}` is that of no procedure.{did_you_mean(name, queues)}")
    _check_kinds(scope, source)
    for kind, keys in scope.records.items():
        if request.workspace and source.config.records[kind].table:
            _check_keys(kind, keys, source, _files_in(request.workspace, source, ledger))


def _check_is_seen(scope: RunScope, source: Source, request: ScopeRequest) -> None:
    """Raise if the scope narrows something that no call would show, since it would then hold nothing back."""
    _check_kinds(scope, source)
    sees_writes = request.sees_writes or _maps_writes(source)
    if scope.files is not None and not sees_writes:
        fix = "Stage the tools that write, or give them a `file` or `shell` setting under [tools]."
        raise StopgoError(f"The scope narrows `files`, and the policy sees no write. {fix}")
    if scope.recipients is not None:
        from stopgo.gate.scope.recipients import UNSEEN, sees_recipients

        if not sees_recipients(source):
            raise StopgoError(f"The scope narrows `recipients`, and {UNSEEN}. Add one to stopgo.toml.")
    for kind in scope.records:
        if not _sees_records(kind, source, sees_writes):
            fix = "Stage the edits of its table, map the servers whose messages name it, or link an action to it."
            raise StopgoError(f"The scope narrows `records.{kind}`, and no call shows such a record. {fix}")


def check_tools(patterns: Sequence[str], known: Collection[str], source: Source) -> None:
    # Some servers list only one wrapper, and not the tools behind it.
    unlisted = tuple(prefix for prefix, wrapper in source.declared.dispatchers.items() if wrapper in known)
    for pattern in (each for each in patterns if not each.startswith(unlisted)):
        if pattern not in ("stopgo_report", "stopgo_duties") and not any(
            matches(pattern, name) for name in (*known, *METHODS)
        ):
            fix = did_you_mean(pattern, set(known) - METHODS.keys())
            raise StopgoError(f"The scope's tool `{pattern}` matches no tool.{fix}")


def _check_tools_at_start(scope: RunScope, source: Source, request: ScopeRequest) -> None:
    """With no list of tools, nothing can be known yet. A gateway checks again once its servers have given theirs."""
    known = {*(source.lock or ()), *request.tools}
    if request.any_tool:
        known |= HOST_TOOLS.keys()
        spellings = {name.lower() for name in known}
        for pattern in scope.tools or ():
            is_listed = source.lock is not None and server_of(pattern, source.config.servers) != DEFAULT_SERVER
            if is_listed or pattern.lower() in spellings:
                check_tools([pattern], known, source)
    elif known:
        check_tools([each for each in scope.tools or () if each not in HOST_TOOLS], known, source)


def _check_recipient(name: str, groups: Collection[str]) -> None:
    from stopgo.office.directory import BUILT_IN, NOT, is_literal

    name = name.removeprefix(NOT)
    if name.startswith("{"):
        raise StopgoError(f"The scope's recipient `{name}` is a field, and a scope has no record to read it from.")
    is_link_or_account = "://" in name or (any(map(str.isdigit, name)) and name == name.upper())
    if name not in groups and not is_literal(name) and not is_link_or_account:
        known = did_you_mean(name, [*groups, *BUILT_IN[:2]])
        raise StopgoError(f"The scope's recipient `{name}` is no address, #channel or group of [directory].{known}")


def _check_kinds(scope: RunScope, source: Source) -> None:
    for kind in scope.records:
        if kind not in source.config.records:
            fix = did_you_mean(kind, source.config.records)
            raise StopgoError(f"The scope narrows `records.{kind}`, and stopgo.toml has no [records.{kind}].{fix}")


def _check_keys(kind: str, keys: Sequence[str], source: Source, files: Files) -> None:
    """A key that its table lacks may be that of a new record. It is an error only where it cannot be."""
    from stopgo.office.table_files import is_table_of
    from stopgo.office.tables import index_of, key_in
    from stopgo.office.words import matches_of, phrase_of

    settings = source.config.records[kind]
    try:
        indexes = [index_of(files, path, settings) for path in names_in(files) if is_table_of(settings, path)]
    except (Unclear, Unknown) as error:
        raise StopgoError(f"The scope narrows `records.{kind}`, and its table cannot be read: {error}") from None
    if not indexes and not settings.optional:
        raise StopgoError(f"The scope narrows `records.{kind}`, and the workspace has no file `{settings.table}`.")
    rows = {key: found[0] for index in indexes for key, found in index.by_key.items()}
    for key in (key for key in keys if phrase_of(key) not in rows):
        aliased = [each for index in indexes for each in index.keys_called(phrase_of(key))]
        if aliased:
            own = key_in(rows[aliased[0]], settings)
            raise StopgoError(
                f"The scope's {kind} `{key}` is another name, and a scope takes keys. Did you mean `{own}`?"
            )
        known = () if settings.private else (key_in(row, settings) for row in rows.values())
        missing = f"The scope's {kind} `{key}` is not in {settings.table}.{did_you_mean(key, known)}"
        is_a_key = bool(matches_of(settings.pattern, key) if settings.pattern else phrase_of(key))
        if not is_a_key or any(contract.read_only for contract in settings.contract):
            raise StopgoError(missing)
        log.warning("%s It is taken as the key of a new record.", missing)


def _files_in(folder: str, source: Source, ledger: Ledger) -> Files:
    from stopgo.gate.effects.authorship import Authorship
    from stopgo.gate.effects.workspace import Workspace

    root = Path(folder).resolve()
    return Files(Workspace(root, source.config.sandbox.mount_at, Authorship(ledger, str(root))), None)


def judges_write_file(source: Source) -> bool:
    """Whether a rule names `WriteFile`, or a route of the policy's own gives it. A mere import does not count."""
    routes = (route for route in source.declared.routes if not route.is_builtin)
    return "WriteFile" in actions_named(source.rules) or any("WriteFile" in route.gives for route in routes)


def _maps_writes(source: Source) -> bool:
    config = source.config
    has_setting = any(each.staged or each.file or each.shell for each in config.tools.values())
    return has_setting or any(each.builtin for each in config.servers.values()) or judges_write_file(source)


def _sees_records(kind: str, source: Source, sees_writes: bool) -> bool:
    from stopgo.gate.scope.records import links_to
    from stopgo.office.forms import fields_of_form

    config = source.config
    settings = config.records[kind]
    fields = (each for form in config.forms.values() for each in fields_of_form(form, list(config.records)).values())
    is_named = bool(settings.table or settings.pattern) or any(each.record == kind for each in fields)
    return (
        (bool(settings.table) and sees_writes)
        or (is_named and bool(source.declared.services))
        or any(links_to(action, [kind]) for action in config.actions.values())
    )
