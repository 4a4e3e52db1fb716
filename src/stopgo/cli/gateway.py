"""`stopgo gateway`: relay MCP on standard input and output, and judge each call."""

import os
from argparse import Namespace
from dataclasses import replace
from functools import partial

from stopgo.cli.run_context import start_run
from stopgo.core.errors import StopgoError, Unclear
from stopgo.gate.engine import Engine
from stopgo.gate.names import scopes_from
from stopgo.gate.reloading import LivePolicy
from stopgo.hosts.confined.gate_socket import pass_through
from stopgo.hosts.mcp.gateway import private_stdio, serve
from stopgo.hosts.mcp.servers import Servers
from stopgo.ledger.store import Ledger
from stopgo.parsers.dates import moment
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source
from stopgo.sandbox.spec import GATE_VARIABLE


def gateway(args: Namespace) -> int:
    pipes = private_stdio()
    if outside := os.environ.get(GATE_VARIABLE):
        if args.command:
            raise StopgoError("Inside `stopgo run`, servers start outside the sandbox. Put this one under [servers].")
        if scopes_from(args.run_scope):
            raise StopgoError("Inside `stopgo run`, the scope is that of the run. Give --scope to `stopgo run`.")
        if args.observe:
            raise StopgoError("Inside `stopgo run`, that command decides what is observed. Give --observe to it.")
        pass_through(outside, *pipes)
        return 0
    engine = _engine(args)
    source = engine.policy.source
    named_tools = tuple(name for scope in scopes_from(args.run_scope) for name in scope.tools or ())
    run_context = replace(start_run(engine, args), host_timeout=args.host_timeout, named_tools=named_tools)
    if args.now:
        try:
            fixed = moment(args.now, source.config.zone)
        except Unclear as error:
            raise StopgoError(f"--now: {error}") from None
        run_context = replace(run_context, clock=lambda: fixed)
    servers = partial(
        Servers.of, source.config, source.folder.path, args.command, args.timeout, state=engine.ledger.db.folder
    )
    try:
        serve(engine, run_context, servers, *pipes)
    finally:
        if engine.has_a_server:
            engine.close()
    return 0


def _engine(args: Namespace) -> Engine:
    if args.server or args.key:
        from stopgo.cli.laptop import address_in, folder_for
        from stopgo.hosts.laptop.engine import LaptopEngine
        from stopgo.hosts.laptop.enrolment import Enrolment

        address = address_in(args)
        return LaptopEngine(Enrolment(address, folder_for(address)))
    source = read_source(policy_path(args.policy))
    ledger = Ledger.open()
    return Engine(LivePolicy(source, ledger), ledger, observes=args.observe)
