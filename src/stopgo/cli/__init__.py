"""The command line: arguments and printing, and no logic."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from stopgo.cli.parser import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Exit codes: 0 fine, 1 a finding, 2 misuse."""
    args = parse(sys.argv[1:] if argv is None else argv)
    # Imported late, so that --help is quick.
    from stopgo.cli.output import complain, start_logging
    from stopgo.core.errors import StopgoError

    start_logging()
    module, function = args.handler.split(":")
    try:
        status: int = getattr(import_module(f"stopgo.cli.{module}"), function)(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (StopgoError, OSError) as error:
        complain(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    return status
