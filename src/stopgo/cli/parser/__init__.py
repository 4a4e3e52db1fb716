"""Defines every command and flag."""

import argparse
from collections.abc import Sequence

from stopgo.cli.parser.backtest import add_backtest_commands
from stopgo.cli.parser.draft import add_draft_command
from stopgo.cli.parser.handbook import add_measure_command, add_sort_command
from stopgo.cli.parser.hosts import add_hook_commands, add_host_commands
from stopgo.cli.parser.ledger import add_ledger_commands, add_receipt_commands
from stopgo.cli.parser.policy import add_diff_command, add_policy_commands
from stopgo.cli.parser.review import add_review_commands
from stopgo.cli.parser.shared import Commands, count
from stopgo.cli.parser.survey import add_survey_command


def parse(argv: Sequence[str]) -> argparse.Namespace:
    split = argv.index("--") if "--" in argv else len(argv)
    parser = build(argv[:1])
    args, extra = parser.parse_known_args(argv[:split] or ["--help"])
    if extra:
        hint = ". A server's command goes after `--`" if args.takes_command and extra[0][:1] != "-" else ""
        parser.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    args.command = list(argv[split + 1 :])
    if args.command and not args.takes_command:
        parser.error("this command takes nothing after `--`")
    return args


def build(wanted: Sequence[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stopgo",
        description="Make a company's rules bind an AI agent: permit, deny or defer at every tool call.",
        epilog="State lives in $STOPGO_STATE. Exit codes: 0 fine, 1 a finding, 2 misuse.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = Commands(parser)
    if "run" in wanted:  # `run` starts before every confined command, so it skips building most of the other parsers.
        add_host_commands(commands)
        return parser
    demo = commands.add("demo", "demo:demo", "watch a scripted agent meet a policy, offline", "--json")
    demo.add_argument("--serve", action="store_true", help="then open the console on what happened")
    demo.add_argument("--port", type=count, default=8470, help="the console's port (default: 8470)")
    demo.add_argument("--server", choices=("hr", "finance", "clinic", "chat"), help="be one of the demo's MCP servers")
    add_policy_commands(commands)
    add_survey_command(commands)
    add_sort_command(commands)
    add_draft_command(commands)
    add_backtest_commands(commands)
    add_diff_command(commands)
    add_measure_command(commands)
    add_host_commands(commands)
    add_hook_commands(commands)
    add_ledger_commands(commands)
    add_receipt_commands(commands)
    add_review_commands(commands)
    return parser


class _Version(argparse.Action):
    """Prints the version, which is slow to look up, only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"stopgo {version('stopgo')}")
        parser.exit()
