"""`stopgo hook`, `install` and `uninstall`: answer one hook event, and edit a coding host's settings."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from stopgo.cli.output import complain, emit, say
from stopgo.core.errors import StopgoError
from stopgo.gate.deadline import Overdue, within
from stopgo.gate.names import principal_name
from stopgo.hosts.hooks import relay
from stopgo.hosts.hooks.answers import on_failure
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.hosts.hooks.install import EACH_USERS_STATE, Hook, SettingsEdit, plan
from stopgo.hosts.hooks.obstacles import notes, obstacles
from stopgo.hosts.hooks.relay import MAX_BYTES
from stopgo.hosts.hooks.settings import Scope, open_to_others, settings_path, switches_off
from stopgo.ledger.state import State
from stopgo.policy.folder import policy_path
from stopgo.policy.source import Source, read_source
from stopgo.sandbox.spec import GATE_VARIABLE

_ASSUMED_HOST_TIMEOUT = 2.0
"""Without --host-timeout, a deferred call waits for a reviewer as if the host's limit were this many seconds."""


def hook(args: Namespace) -> int:
    """Judge one event in this process. Whatever happens, the host gets an answer in its own format."""
    if os.environ.get(GATE_VARIABLE):
        if args.observe:
            complain("--observe has no effect here. Inside `stopgo run`, that command decides what is observed.")
        relay.main(args.host, "", "", "", "", str(args.host_timeout or 30), "", "", *_one_line_each(args))
        return 0
    payload = bytearray()
    sink = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Send any other output to stderr. One stray line before a denial would make the host ignore it.

    def work() -> bytes:
        while len(payload) <= MAX_BYTES and (chunk := os.read(0, 1 << 20)):
            payload.extend(chunk)
        run = args.run or os.environ.get("STOPGO_RUN")
        timeout = args.host_timeout or _ASSUMED_HOST_TIMEOUT
        operator = Operator(
            principal_name(args.principal),
            run,
            tuple(args.task or ()),
            os.path.expanduser("~"),
            timeout,
            scope=tuple(args.run_scope or ()),
            scope_variable=os.environ.get("STOPGO_SCOPE", ""),
            parent=os.environ.get("STOPGO_PARENT_RUN"),
        )
        hooks = _remote_hooks(args) if args.server or args.key else Hooks(args.policy, observes=args.observe)
        try:
            return hooks.handle(args.host, bytes(payload), operator)
        finally:
            hooks.close()

    try:
        answer = within((args.host_timeout or 30) * 0.75, work)
    except Overdue:
        answer = on_failure(args.host, bytes(payload), "stopgo did not answer in time.")
    except StopgoError as error:
        answer = on_failure(args.host, bytes(payload), str(error))
    except Exception as error:
        answer = on_failure(args.host, bytes(payload), f"stopgo failed: {error!r}")
    sink.write(answer)
    sink.flush()
    sys.stdout.flush()
    return 0


def install(args: Namespace) -> int:
    shared = args.scope == "managed" and not os.environ.get("STOPGO_STATE")
    state = EACH_USERS_STATE if shared else str(State.named().folder)
    if not 2 <= args.timeout <= 600 or args.idle < 1:
        raise StopgoError("--timeout is 2 to 600 seconds, and --idle at least 1.")
    policy: Path | str
    if args.server or args.key:
        policy, state = _enrolled(args, state)
    else:
        policy = _normalized(policy_path(args.policy))
        if args.run_scope:
            _check_scope(read_source(policy), args.run_scope)
    new = Hook(
        args.host, policy, state, args.principal or "", args.timeout, args.idle, _one_line_each(args), args.observe
    )
    edit = plan(_path(args), new)
    if not args.dry_run:
        if not (shared or args.server):
            State.named().leave_url()
        new.test()
    _apply(args, edit, "The hook passed its test, and is installed in", "The hook passed its test, and is already in")
    if args.observe:
        complain(
            "OBSERVING. With this hook the rules are NOT enforced. Install it again without --observe to end that."
        )
    if switch := switches_off(edit.path, edit.after):
        complain(f"`{switch}` in {edit.path} keeps the hook from running. Remove it.")
        return 1
    managed = args.scope == "managed"
    if managed and args.host == "gemini" and (loose := open_to_others(edit.path)):
        complain(f"Gemini skips {edit.path} until {loose} belongs to root and only root can write to it.")
        return 1
    for obstacle in obstacles(args.host, args.scope, edit.path):
        complain(obstacle)
    for note in notes(args.host, args.scope):
        if args.json:
            complain(note)
        else:
            say(note)
    return 0


def uninstall(args: Namespace) -> int:
    _apply(args, plan(_path(args), None), "The hook is removed from", "There is no stopgo hook in")
    return 0


def _remote_hooks(args: Namespace) -> Hooks:
    from stopgo.cli.laptop import address_in, folder_for
    from stopgo.hosts.hooks.remote import RemoteHooks

    address = address_in(args)
    return RemoteHooks(address, folder_for(address))


def _enrolled(args: Namespace, state: str) -> tuple[str, str]:
    """Reach the server. Returns its URL with its key, and the hook's folder for it. A dry run does not reach it."""
    from stopgo.cli.laptop import address_in, enrol
    from stopgo.hosts.laptop.engine import require_declared, source_of
    from stopgo.hosts.laptop.enrolment import Address, Enrolment

    address = address_in(args)
    state = f"{state}/{address.folder_name}"
    if args.dry_run:
        return str(address), state
    enrolment = Enrolment(address, Path(state).expanduser())
    is_trusted_unseen = enrolment.key is None
    enrol(enrolment)
    if is_trusted_unseen:
        complain(f"The server's key is now pinned: {enrolment.key}. Compare it with what `stopgo key` prints there.")
    source = source_of(enrolment)
    require_declared(source, enrolment.name or "")
    if args.run_scope:
        _check_scope(source, args.run_scope)
    return str(Address(address.url, enrolment.key)), state


def _one_line_each(args: Namespace) -> tuple[str, ...]:
    """The items of `--scope`. The hook's client sends them as lines, so a JSON object must be on one."""
    return tuple(" ".join(item.splitlines()) or " " for item in args.run_scope or ())


def _check_scope(source: Source, items: list[str]) -> None:
    from stopgo.gate.scope.start import checked_scopes
    from stopgo.ledger.store import Ledger

    request = Operator("", scope=tuple(items)).scope_request(None)
    checked_scopes(source, Ledger.in_memory(), request, ())


def _normalized(folder: Path) -> Path:
    """The path without `..`. Symlinks stay, so that a deploy can move one, unless a `..` steps back out of one."""
    short = Path(os.path.normpath(folder))
    return short if short.resolve() == folder.resolve() else folder.resolve()


def _path(args: Namespace) -> Path:
    scope: Scope = args.scope
    return Path(args.settings).absolute() if args.settings else settings_path(args.host, scope)


def _apply(args: Namespace, edit: SettingsEdit, changed: str, unchanged: str) -> None:
    if not args.dry_run:
        edit.write(for_all=args.scope == "managed")
        edit.stop_processes()
    if args.json:
        emit(
            {
                "host": args.host,
                "file": str(edit.path),
                "diff": edit.diff,
                "written": bool(edit.diff) and not args.dry_run,
            }
        )
        return
    for line in edit.diff:
        say(line.expandtabs(4))
    if args.dry_run:
        say("Nothing was written.")
    else:
        say(f"{changed if edit.diff else unchanged} {edit.path}.")
