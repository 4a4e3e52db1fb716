"""`stopgo hook`, `install` and `uninstall`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from stopgo.cli.output import complain, emit, say
from stopgo.core.errors import StopgoError
from stopgo.gate.deadline import Overdue, within
from stopgo.gate.names import principal_name
from stopgo.hosts.hooks import client
from stopgo.hosts.hooks.answers import on_failure
from stopgo.hosts.hooks.client import MAX_BYTES
from stopgo.hosts.hooks.install import EACH_USERS_STATE, Hook, SettingsEdit, plan
from stopgo.hosts.hooks.obstacles import notes, obstacles
from stopgo.hosts.hooks.settings import Scope, open_to_others, settings_path, switches_off
from stopgo.ledger.state import State
from stopgo.policy.folder import policy_path
from stopgo.sandbox.spec import GATE_VARIABLE

_UNTOLD_TIMEOUT = 2.0
"""With no word of the host's limit, a deferred call is answered as if it were this short."""


def hook(args: Namespace) -> int:
    """One event, judged in this process. Whatever happens, the host gets an answer in its own format."""
    if os.environ.get(GATE_VARIABLE):
        client.main(args.host, "", "", "", "", str(args.host_timeout or 30), "")
        return 0
    payload = bytearray()
    sink = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # One stray line before a denial cancels it.

    def work() -> bytes:
        from stopgo.hosts.hooks.handler import Hooks, Operator

        while len(payload) <= MAX_BYTES and (chunk := os.read(0, 1 << 20)):
            payload.extend(chunk)
        run, timeout = args.run or os.environ.get("STOPGO_RUN"), args.host_timeout or _UNTOLD_TIMEOUT
        operator = Operator(
            principal_name(args.principal), run, tuple(args.task or ()), os.path.expanduser("~"), timeout
        )
        hooks = Hooks(args.policy)
        try:
            return hooks.handle(args.host, bytes(payload), operator)
        finally:
            hooks.close()

    try:
        answer = within((args.host_timeout or 30) * 0.75, work)
    except Overdue:
        answer = on_failure(args.host, bytes(payload), "stopgo did not answer in time.")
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
    new = Hook(args.host, policy_path(args.policy), state, args.principal or "", args.timeout, args.idle)
    change = plan(_path(args), new)
    if not args.dry_run:
        if not shared:
            State.named().leave_url()
        new.test()
    _apply(args, change, "The hook passed its test, and is installed in", "The hook passed its test, and is already in")
    if switch := switches_off(change.path, change.after):
        complain(f"`{switch}` in {change.path} keeps the hook from running. Remove it.")
        return 1
    managed = args.scope == "managed"
    if managed and args.host == "gemini" and (loose := open_to_others(change.path)):
        complain(f"Gemini skips {change.path} until {loose} belongs to root and only root can write to it.")
        return 1
    for obstacle in obstacles(args.host, args.scope, change.path):
        complain(obstacle)
    for note in notes(args.host, args.scope):
        (complain if args.json else say)(note)
    return 0


def uninstall(args: Namespace) -> int:
    _apply(args, plan(_path(args), None), "The hook is removed from", "There is no stopgo hook in")
    return 0


def _path(args: Namespace) -> Path:
    scope: Scope = args.scope
    return Path(args.settings).absolute() if args.settings else settings_path(args.host, scope)


def _apply(args: Namespace, change: SettingsEdit, changed: str, unchanged: str) -> None:
    if not args.dry_run:
        change.write(for_all=args.scope == "managed")
        change.stop_processes()
    if args.json:
        emit(
            {
                "host": args.host,
                "file": str(change.path),
                "diff": change.diff,
                "written": bool(change.diff) and not args.dry_run,
            }
        )
        return
    for line in change.diff:
        say(line.expandtabs(4))
    say("Nothing was written." if args.dry_run else f"{changed if change.diff else unchanged} {change.path}.")
