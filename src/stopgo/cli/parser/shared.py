"""The flags that several commands take, and the types of their values."""

import argparse
from datetime import UTC, date, datetime, timedelta


class Once(argparse.Action):
    """A flag that refuses a second value, which would silently drop the first, and with it a policy or a check."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: object, *_: object) -> None:
        if (first := getattr(args, self.dest)) not in (None, value):
            raise argparse.ArgumentError(self, f"it takes one value, and was given `{first}` and `{value}`. Keep one.")
        setattr(args, self.dest, value)


_SHARED: dict[str, dict[str, object]] = {
    "--policy": {"metavar": "DIR", "action": Once, "help": "the policy folder (default: $STOPGO_POLICY)"},
    "--server": {
        "metavar": "URL",
        "action": Once,
        "help": "take the policy from this `stopgo serve`, and record there (token: $STOPGO_TOKEN)",
    },
    "--key": {
        "metavar": "KEY",
        "action": Once,
        "help": "the server's public key, or its file (default: pin the first)",
    },
    "--json": {"action": "store_true", "help": "print one JSON object a line"},
    "--principal": {
        "metavar": "NAME",
        "action": Once,
        "help": "who the agent is (default: $STOPGO_PRINCIPAL, else `agent`)",
    },
    "--task": {"metavar": "NAME=VALUE", "action": "append", "help": "a value of the run's task, or a JSON object"},
    "--scope": {
        "metavar": "PART=NAME",
        "action": "append",
        "dest": "run_scope",
        "help": "the run's tools, files, recipients, records.KIND or queues, or a JSON object of them",
    },
    "--observe": {"action": "store_true", "help": "do not enforce the rules, and record what they would have stopped"},
    "--handbook": {
        "metavar": "FILE",
        "action": "append",
        "default": [],
        "help": "a handbook to use in place of those in stopgo.toml",
    },
    "--model": {"metavar": "PROVIDER:NAME", "help": "anthropic:NAME, or openai:NAME for any compatible endpoint"},
    "--base-url": {"metavar": "URL", "help": "the model's server, if not the provider's own (key: $STOPGO_MODEL_KEY)"},
    "--tools": {
        "metavar": "FILE",
        "action": "append",
        "default": [],
        "help": "a JSON list of tools, or app.py:gate for the functions that a Gate guards",
    },
}


SERVER = "After `--`, the command of one stdio MCP server to read the tools from."


class Commands:
    """Adds subcommands, each with its handler and the shared flags that it takes."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._parsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(
        self, name: str, handler: str, summary: str, shared: str = "", after: str | None = None
    ) -> argparse.ArgumentParser:
        """`after` describes the command line that may follow `--`."""
        parser = self._parsers.add_parser(name, help=summary, description=summary, epilog=after, allow_abbrev=False)
        parser.set_defaults(handler=handler, takes_command=after is not None)
        for flag in shared.split():
            parser.add_argument(flag, **_SHARED[flag])  # type: ignore[arg-type]
        if handler and "--policy" not in shared and name not in ("init", "verify", "demo"):
            # These need only the state. They take the flag so that a script can pass it to every command.
            parser.add_argument("--policy", help=argparse.SUPPRESS)
        return parser


def add_runs_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", action="append", metavar="RUNS", help="recorded runs to replay the draft on")
    for flag in ("--principal", "--task"):
        parser.add_argument(flag, **_SHARED[flag])  # type: ignore[arg-type]


def duration(text: str) -> int:
    unit = {"s": 1, "m": 60, "h": 3600, "d": 86_400}.get(text[-1:])
    if unit is None or not text[:-1].isdecimal():
        raise argparse.ArgumentTypeError("give a whole number and s, m, h or d, such as 2h")
    return count(text[:-1]) * unit


def age(text: str) -> int:
    if text.endswith("m"):  # Erasing cannot be undone, so an ambiguous unit is refused.
        raise argparse.ArgumentTypeError("`m` could mean minutes or months: give days or hours, such as 90d")
    if not (length := duration(text)):
        raise argparse.ArgumentTypeError("an age of 0 would erase runs that are under way: give one such as 90d")
    return length


def start_time(text: str) -> datetime:
    return _moment(text, days_after_date=0)


def end_time(text: str) -> datetime:
    return _moment(text, days_after_date=1)


def _moment(text: str, *, days_after_date: int) -> datetime:
    try:
        if text[-1:] in ("s", "m", "h", "d"):
            return datetime.now(UTC) - timedelta(seconds=duration(text))
        moment = datetime.fromisoformat(text)
        if len(text) <= len(str(date.max)):
            moment += timedelta(days=days_after_date)
    except (ValueError, OverflowError, argparse.ArgumentTypeError):
        examples = "2026-03-31, 2026-03-31T14:00, 2026-03-31T14:00+02:00 or 7d"
        raise argparse.ArgumentTypeError(f"give a date, a time or an age, such as {examples}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= 86_400:
        raise argparse.ArgumentTypeError("give a number of seconds above 0, up to 86400")
    return float(text)


def share(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 1:
        raise argparse.ArgumentTypeError("give a share from 0 to 1, such as 0.9")
    return float(text)


def count(text: str) -> int:
    if not text.isdecimal() or len(text) > 15:
        raise argparse.ArgumentTypeError("give a whole number")
    return int(text)
