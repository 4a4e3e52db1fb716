"""`stopgo serve`: runs the reviewers' console and the HTTP API."""

import os
from argparse import Namespace
from importlib.util import find_spec

from stopgo.core.errors import StopgoError
from stopgo.gate.engine import Engine
from stopgo.gate.names import scopes_from, task_from
from stopgo.gate.reloading import LivePolicy
from stopgo.ledger.store import Ledger
from stopgo.policy.folder import policy_path


def serve(args: Namespace) -> int:
    if not all(map(find_spec, ("jinja2", "starlette", "uvicorn"))):
        raise StopgoError('The console needs its extra. In the checkout, run: pip install ".[console]"')
    from stopgo.console.server import run_console
    from stopgo.hosts.confined.pending_stages import settle_ticket
    from stopgo.hosts.http.api import Api, Options, OriginCheck

    def api(live: LivePolicy, ledger: Ledger, origins: OriginCheck) -> Api:
        run = args.run or os.environ.get("STOPGO_RUN")
        task = task_from(args.task, live.source.config)
        options = Options(args.command, run, task, args.timeout, args.host_timeout, scopes_from(args.run_scope))
        return Api(Engine(live, ledger, observes=args.observe), origins, options)

    policy = policy_path(args.policy)
    run_console(policy, host=args.host, port=args.port, allowed_hosts=args.allow_host, guest=api, decided=settle_ticket)
    return 0
