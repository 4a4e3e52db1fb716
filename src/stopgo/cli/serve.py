"""`stopgo serve`."""

from argparse import Namespace
from importlib.util import find_spec

from stopgo.core.errors import StopgoError
from stopgo.policy.folder import policy_path


def serve(args: Namespace) -> int:
    if not all(map(find_spec, ("jinja2", "starlette", "uvicorn"))):
        raise StopgoError('The console needs its extra. In the checkout, run: pip install ".[console]"')
    from stopgo.console.server import run_console

    run_console(policy_path(args.policy), host=args.host, port=args.port)
    return 0
