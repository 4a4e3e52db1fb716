"""`stopgo gateway`."""

import os
from argparse import Namespace
from functools import partial

from stopgo.gate.engine import Engine
from stopgo.gate.inquiry import Setting
from stopgo.gate.names import principal_name, run_name, task_from
from stopgo.gate.reloading import LivePolicy
from stopgo.hosts.mcp.gateway import private_stdio, serve
from stopgo.hosts.mcp.servers import Servers
from stopgo.ledger.store import Ledger
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source


def gateway(args: Namespace) -> int:
    pipes = private_stdio()
    source = read_source(policy_path(args.policy))
    ledger = Ledger.open()
    engine = Engine(LivePolicy(source, ledger), ledger)
    run, principal = run_name(args.run), principal_name(args.principal)
    task = engine.start(run, principal, task_from(args.task, source.config))
    engine.courier.wake()
    servers = partial(Servers.of, source.config, source.folder.path, args.command, args.timeout)
    serve(
        engine,
        Setting(
            run,
            principal,
            task,
            cwd=os.getcwd(),
            home=os.path.expanduser("~"),
            local=True,
            host_timeout=args.host_timeout,
        ),
        servers,
        *pipes,
    )
    return 0
