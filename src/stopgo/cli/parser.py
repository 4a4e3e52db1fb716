"""Defines every command and flag."""

import argparse
from collections.abc import Sequence


class _Once(argparse.Action):
    """A flag that refuses a second value, which would silently drop the first, and with it a policy or a check."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: object, *_: object) -> None:
        if (first := getattr(args, self.dest)) not in (None, value):
            raise argparse.ArgumentError(self, f"it takes one value, and was given `{first}` and `{value}`. Keep one.")
        setattr(args, self.dest, value)


_SHARED: dict[str, dict[str, object]] = {
    "--policy": {"metavar": "DIR", "action": _Once, "help": "the policy folder (default: $STOPGO_POLICY)"},
    "--json": {"action": "store_true", "help": "print one JSON object a line"},
    "--principal": {
        "metavar": "NAME",
        "action": _Once,
        "help": "who the agent is (default: $STOPGO_PRINCIPAL, else `agent`)",
    },
    "--task": {"metavar": "NAME=VALUE", "action": "append", "help": "a value of the run's task, or a JSON object"},
    "--scope": {
        "metavar": "PART=NAME",
        "action": "append",
        "dest": "run_scope",
        "help": "narrow the run to these tools, files, recipients or records.KIND, or a JSON object of them",
    },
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
_SERVER = "After `--`, the command of one stdio MCP server to read the tools from."


class _Commands:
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
    commands = _Commands(parser)
    if "run" in wanted:  # `run` starts before every confined command, so it skips building most of the other parsers.
        _add_host_commands(commands)
        return parser
    demo = commands.add("demo", "demo:demo", "watch a scripted agent meet a policy, offline", "--json")
    demo.add_argument("--serve", action="store_true", help="then open the console on what happened")
    demo.add_argument("--port", type=_count, default=8470, help="the console's port (default: 8470)")
    demo.add_argument("--server", choices=("hr", "finance", "clinic", "chat"), help="be one of the demo's MCP servers")
    _add_policy_commands(commands)
    _add_sort_command(commands)
    _add_draft_command(commands)
    _add_diff_command(commands)
    _add_measure_command(commands)
    _add_host_commands(commands)
    _add_hook_commands(commands)
    _add_ledger_commands(commands)
    _add_receipt_commands(commands)
    _add_review_commands(commands)
    return parser


def _add_policy_commands(commands: _Commands) -> None:
    init = commands.add("init", "policy:init", "start a policy", "--tools --json", _SERVER)
    init.add_argument("folder", metavar="DIR")
    origin = init.add_mutually_exclusive_group()
    origin.add_argument("--pack", metavar="NAME", help="start from a copy of a shipped policy, such as `example`")
    origin.add_argument(
        "--extends", action="append", metavar="BASE", help="build on a policy folder, or a pack such as stopgo:coding"
    )
    check = commands.add("check", "policy:check", "validate a policy", "--policy --tools --handbook --json", _SERVER)
    check.add_argument("--strict", action="store_true", help="count warnings and unguarded tools as findings")
    check.add_argument("--schema", action="store_true", help="print the generated Cedar schema")
    check.add_argument("--declared", action="store_true", help="print the Cedar rules that stopgo.toml declares")
    check.add_argument(
        "--workspace", metavar="DIR", action=_Once, help="check files and columns here, and channels and people"
    )
    commands.add("test", "policy:test", "run a policy's examples", "--policy --tools --json", _SERVER)
    accept = commands.add(
        "accept", "policy:accept", "pin tools and cited clauses", "--policy --tools --handbook --json", _SERVER
    )
    accept.add_argument("--dry-run", action="store_true", help="only show the changes; exit 1 if there are any")
    accept.add_argument("--clauses", action="store_true", help="leave the tools as they are")
    accept.add_argument("--draft", metavar="NAME", help="show this draft, and move it into the policy if you agree")
    accept.add_argument("--yes", metavar="DIGEST", help="agree to the draft that was shown with this digest")
    _add_runs_flags(accept)

    prove = commands.add("prove", "prove:prove", "prove a policy's invariants", "--policy --tools --json", _SERVER)
    prove.add_argument(
        "--timeout",
        type=_seconds,
        default=10,
        metavar="SECONDS",
        help="the solver's limit for each question (default: 10)",
    )
    prove.add_argument("--strict", action="store_true", help="exit 1 for a finding too")
    prove.add_argument("--no-findings", action="store_true", help="prove only the invariants")

    coverage = commands.add(
        "coverage", "coverage:coverage", "show what enforces each clause", "--policy --tools --handbook --json"
    )
    coverage.add_argument("--top", type=_count, default=20, metavar="N", help="how many to list (default: 20)")
    coverage.add_argument("--max-prose", type=_count, metavar="N", help="exit 1 if more hard clauses are only prose")
    coverage.add_argument(
        "--min-stakes",
        type=_count,
        default=0,
        metavar="S",
        help="for --max-prose, count only clauses with stakes of S or more",
    )
    coverage.add_argument(
        "--max-unguarded", type=_count, metavar="N", help="exit 1 if more writing tools are unguarded"
    )
    coverage.add_argument("--html", metavar="FILE", help="also write the handbook, coloured by rung")


def _add_sort_command(commands: _Commands) -> None:
    sort = commands.add("sort", "sort:sort", "sort a handbook's clauses into hard, soft and none", "--policy --json")
    sort.add_argument("handbook", metavar="HANDBOOK", help="a PDF, DOCX, HTML, Markdown or text file")
    shown = sort.add_mutually_exclusive_group()
    shown.add_argument("--top", type=_count, metavar="N", help="only the N hard clauses with the highest stakes")
    shown.add_argument("--all", action="store_true", help="every clause, not only the first 20 hard ones")
    sort.add_argument(
        "--corrections", action=_Once, metavar="FILE", help="the corrections, if they are not in a policy folder"
    )
    sort.add_argument(
        "--set", action="append", default=[], metavar="CLAUSE=VALUE", help="save a label, a kind or stakes"
    )


def _add_measure_command(commands: _Commands) -> None:
    shared = "--policy --tools --handbook --model --base-url --json"
    measure = commands.add("measure", "measure:measure", "score recorded runs against soft clauses", shared)
    measure.add_argument("runs", metavar="RUNS", nargs="*", help="files of runs, or a state folder")
    measure.add_argument("--only", action="append", default=[], metavar="NAME", help="only this measure")
    measure.add_argument("--min", type=_share, metavar="RATE", help="exit 1 if a measure is kept less often, as 0.9")
    measure.add_argument("--tickets", action="store_true", help="open an audit ticket for each finding of a judge")
    measure.add_argument("--top", type=_count, default=10, metavar="N", help="how many runs to list (default: 10)")
    measure.add_argument("--prompt", action="store_true", help="print the soft clauses as a prompt instead")
    measure.add_argument(
        "--max-chars", type=_count, default=4000, metavar="N", help="the longest prompt (default: 4000)"
    )


def _add_draft_command(commands: _Commands) -> None:
    shared = "--policy --tools --handbook --model --base-url --json"
    draft = commands.add("draft", "draft:draft", "propose rules and examples for clauses, into drafts/", shared)
    draft.add_argument("clause", metavar="CLAUSE", nargs="*", help="a clause's id, or a section for its hard clauses")
    draft.add_argument("--top", type=_count, metavar="N", help="the N hard clauses in prose with the highest stakes")
    draft.add_argument(
        "--tries", type=_count, default=4, metavar="N", help="how often a model may try each clause (default: 4)"
    )
    draft.add_argument("--check", metavar="NAME", help="only check a draft: a name in drafts/, or a folder's path")
    draft.add_argument("--skill", nargs="?", const="", metavar="DIR", help="print the agent skill, or write it there")
    _add_runs_flags(draft)


def _add_runs_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", action="append", metavar="RUNS", help="recorded runs to replay the draft on")
    for flag in ("--principal", "--task"):
        parser.add_argument(flag, **_SHARED[flag])  # type: ignore[arg-type]


def _add_diff_command(commands: _Commands) -> None:
    summary = "say whether a change to a policy is equivalent, tighter or looser; it runs the Python of both"
    diff = commands.add("diff", "diff:diff", summary, "--policy --tools --principal --task --json")
    diff.add_argument("old", metavar="OLD", help="a folder, REV:PATH, or a git revision of the folder in --policy")
    diff.add_argument("new", metavar="NEW", help="given in the same ways as OLD")
    diff.add_argument("--runs", action="append", metavar="RUNS", help="recorded runs to replay under both")
    diff.add_argument("--markdown", action="store_true", help="print a comment for a pull request")
    diff.add_argument(
        "--timeout",
        type=_seconds,
        default=10,
        metavar="SECONDS",
        help="the solver's limit for each question (default: 10)",
    )


def _add_host_commands(commands: _Commands) -> None:
    after = "After `--`, one stdio MCP server to guard. Without it, the servers of stopgo.toml."
    gateway = commands.add(
        "gateway", "gateway:gateway", "guard MCP servers, over stdio", "--policy --principal --task --scope", after
    )
    gateway.add_argument(
        "--run", action=_Once, metavar="ID", help="the run's name (default: $STOPGO_RUN, else a new one)"
    )
    gateway.add_argument(
        "--timeout", type=_seconds, metavar="SECONDS", help="how long a server may be silent (default: 55)"
    )
    gateway.add_argument(
        "--host-timeout",
        type=_seconds,
        default=60,
        metavar="SECONDS",
        help="when the host gives up on a call (default: 60)",
    )
    gateway.add_argument("--now", metavar="TIME", help="fix the clock, to try a policy on a past day's data")
    after = "After `--`, the command. The current folder is its workspace."
    run = commands.add("run", "run:run", "run a command in the sandbox", "--policy --principal --task --scope", after)
    run.add_argument("--run", action=_Once, metavar="ID", help="the run's name (default: $STOPGO_RUN, else a new one)")
    run.add_argument("--stage", action="store_true", help="hold its writes, and commit them only if the rules permit")
    commands.add("doctor", "doctor:doctor", "try each sandbox from inside, and say what is missing", "--policy --json")
    replay = commands.add(
        "replay", "replay:replay", "judge recorded runs", "--policy --principal --task --scope --tools --json"
    )
    replay.add_argument("--workspace", metavar="DIR", action=_Once, help="the files and tables that rules read")
    replay.add_argument("--forecast", action="store_true", help="print only the review load, by group")
    replay.add_argument("runs", metavar="RUNS", nargs="+", help="files of runs, or a state folder")

    claims = commands.add(
        "claims",
        "claims:claims",
        "check what agents said against what ran",
        "--policy --principal --task --tools --json",
    )
    claims.add_argument("runs", metavar="RUNS", nargs="+", help="files of runs, or a state folder")


def _add_hook_commands(commands: _Commands) -> None:
    hook = commands.add(
        "hook", "hooks:hook", "answer one hook event of a coding host", "--policy --principal --task --scope"
    )
    hook.add_argument(
        "--run", action=_Once, metavar="ID", help="the run's name (default: $STOPGO_RUN, else the host's session)"
    )
    hook.add_argument("--host-timeout", type=_seconds, metavar="SECONDS", help="when the host kills the hook")
    install = commands.add(
        "install", "hooks:install", "put the hooks in a host's settings", "--policy --principal --scope --json"
    )
    install.add_argument("--timeout", type=_count, default=30, metavar="SECONDS", help="the host's limit (default: 30)")
    install.add_argument(
        "--idle", type=_count, default=600, metavar="SECONDS", help="when the background process exits (default: 600)"
    )
    uninstall = commands.add("uninstall", "hooks:uninstall", "take the hooks out again", "--json")
    for parser in (hook, install, uninstall):
        parser.add_argument("host", choices=("claude-code", "codex", "gemini"))
    for parser in (install, uninstall):
        parser.set_defaults(scope="user")
        scopes = parser.add_mutually_exclusive_group()
        for scope, summary in (("project", "this folder's settings"), ("managed", "the machine's managed settings")):
            scopes.add_argument(f"--{scope}", dest="scope", action="store_const", const=scope, help=summary)
        parser.add_argument("--settings", action=_Once, metavar="FILE", help="edit this settings file instead")
        parser.add_argument("--dry-run", action="store_true", help="only show the change")


def _add_ledger_commands(commands: _Commands) -> None:
    log = commands.add("log", "ledger:log", "list recorded calls", "--json")
    log.add_argument("--run", action=_Once, metavar="ID")
    log.add_argument("--principal", action=_Once, metavar="NAME")
    log.add_argument("--tool", metavar="NAME")
    log.add_argument("--verdict", choices=("permit", "deny", "defer"))
    log.add_argument("--last", type=_count, metavar="N", help="only the last N calls")
    log.add_argument("--verify", action="store_true", help="check every hash and link instead")
    explain = commands.add(
        "explain", "ledger:explain", "say why a call got its verdict, or mark up a run's report", "--json"
    )
    explain.add_argument("id", metavar="ID", help="a call's id, from `log` or from a refusal; or a run's name")
    explain.add_argument("--html", action="store_true", help="print a run's report as one HTML file")
    stop = commands.add("stop", "ledger:stop", "halt a run or a principal at its next call", "--json")
    target = stop.add_mutually_exclusive_group(required=True)
    target.add_argument("run", metavar="RUN", nargs="?")
    target.add_argument("--principal", action=_Once, metavar="NAME", help="halt all runs of this principal")
    stop.add_argument("--reason", metavar="TEXT", help="told to the agent, and recorded")
    stop.add_argument("--resume", action="store_true", help="lift the halt")


def _add_receipt_commands(commands: _Commands) -> None:
    receipt = commands.add("receipt", "receipts:receipt", "print a run's signed receipt", "--json")
    receipt.add_argument("run", metavar="RUN")
    receipt.add_argument("-o", "--output", metavar="FILE", help="write it to this file instead")
    receipt.add_argument("--withhold", action="store_true", help="leave out arguments, facts, results and messages")
    receipt.add_argument(
        "--since", action="append", default=[], metavar="CHECKPOINT", help="prove that the ledger grew from this one"
    )
    key = commands.add("key", "receipts:key", "print the public key, then any retired ones", "--json")
    key.add_argument("--rotate", action="store_true", help="first retire the key, and make a new one")
    commands.add("checkpoint", "receipts:checkpoint", "check the whole ledger, and sign its state", "--json")
    verify = commands.add("verify", "receipts:verify", "check a receipt, offline", "--json --tools")
    verify.add_argument("file", metavar="FILE", help="the receipt, or - for standard input")
    verify.add_argument("--key", action="append", required=True, help="public keys to trust: a file, or the text")
    verify.add_argument(
        "--policy", action="append", default=[], metavar="DIR", help="derive each verdict again; runs its Python"
    )
    verify.add_argument(
        "--checkpoint", action=_Once, metavar="OLD", help="show that nothing was rewritten since this one"
    )
    verify.add_argument("--require-clean", action="store_true", help="exit 1 unless the run closed clean")
    tree = verify.add_mutually_exclusive_group()
    tree.add_argument("--tree", action=_Once, metavar="HASH", help="exit 1 unless the run closed on this git tree")
    tree.add_argument(
        "--git", action=_Once, metavar="REV", help="as --tree, with the tree of a commit of this repository"
    )
    erase = commands.add("erase", "receipts:erase", "erase a run's payloads for good, and halt it", "--json")
    erase.add_argument("run", metavar="RUN", nargs="?")
    erase.add_argument("--older-than", type=_age, metavar="AGE", help="every run idle for this long, such as 90d")
    erase.add_argument("--dry-run", action="store_true", help="only say what would go")
    backup = commands.add("backup", "backup:backup", "copy the ledger to a file, while it is in use", "--json")
    backup.add_argument("file", metavar="FILE")
    backup.add_argument("--with-key", action="store_true", help="put the private signing key in it too")
    restore = commands.add("restore", "backup:restore", "make a new ledger from a backup", "--json")
    restore.add_argument("file", metavar="FILE")
    restore.add_argument("--dry-run", action="store_true", help="only check that the file is whole")


def _add_review_commands(commands: _Commands) -> None:
    after = "After `--`, one stdio MCP server to guard at /mcp. Without it, the servers of stopgo.toml."
    serve = commands.add(
        "serve", "serve:serve", "run the reviewers' console and the HTTP API", "--policy --task --scope", after
    )
    serve.add_argument(
        "--run",
        action=_Once,
        metavar="ID",
        help="one run for all agents (default: $STOPGO_RUN, else one for each token)",
    )
    serve.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="as for `gateway` (default: 55)")
    serve.add_argument(
        "--host-timeout", type=_seconds, default=60, metavar="SECONDS", help="as for `gateway` (default: 60)"
    )
    serve.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    serve.add_argument("--port", type=_count, default=8470, help="default: 8470; 0 takes a free one")
    token = commands.add("token", "review:token", "issue a token, in place of the one that the name had", "--json")
    token.add_argument("role", choices=("reviewer", "agent", "host"))
    token.add_argument("name", metavar="NAME")
    token.add_argument("--revoke", action="store_true", help="end the token, and issue none")

    review = _Commands(commands.add("review", "", "list and decide the tickets that wait for a person"))
    listing = review.add("list", "review:list_tickets", "list tickets, highest stakes first", "--json")
    listing.add_argument("--group", metavar="NAME")
    listing.add_argument("--all", action="store_true", help="also those that are decided or closed")
    listing.add_argument("--audit", action="store_true", help="the sample of permitted calls instead")
    review.add("show", "review:show", "show a ticket's rules, facts and call", "--json").add_argument(
        "id", metavar="ID"
    )
    deciding = {
        name: review.add(name, f"review:{name}", summary, "--json")
        for name, summary in (
            ("approve", "let a ticket's call run once"),
            ("deny", "refuse a ticket's call; the reason reaches the agent"),
            ("reopen", "take back a denial, so that the call can be asked for again"),
            ("grant", "approve a ticket, and let some calls like it pass its rule"),
            ("sign", "add your name to a grant that needs a quorum"),
            ("revoke", "end a grant"),
        )
    }
    for parser in deciding.values():
        parser.add_argument("id", metavar="ID")
        parser.add_argument("--reason", metavar="TEXT", help="why; it is recorded")
    grant = deciding["grant"]
    grant.add_argument(
        "--same", action="append", default=[], metavar="NAME", help="a value that must be as on the ticket"
    )
    grant.add_argument("--uses", type=_count, required=True, metavar="N", help="how many further calls")
    grant.add_argument(
        "--for", type=_duration, required=True, dest="seconds", metavar="TIME", help="such as 30m, 2h or 7d"
    )
    grant.add_argument("--rule", metavar="ID", help="which rule, if the ticket has several")
    label = review.add("label", "measure:label", "say whether an audited call's run kept a clause", "--json")
    label.add_argument("id", metavar="ID")
    label.add_argument("clause", metavar="CLAUSE", help="as a judge under [measures] cites it")
    label.add_argument("label", choices=("kept", "broken"), help="kept also if the clause does not apply")
    label.add_argument("--reason", metavar="TEXT", help="why; it is recorded")
    review.add("grants", "review:grants", "list grants", "--json")
    review.add("stats", "review:stats", "approval rates and times, by rule", "--json")


def _duration(text: str) -> int:
    unit = {"s": 1, "m": 60, "h": 3600, "d": 86_400}.get(text[-1:])
    if unit is None or not text[:-1].isdecimal():
        raise argparse.ArgumentTypeError("give a whole number and s, m, h or d, such as 2h")
    return _count(text[:-1]) * unit


def _age(text: str) -> int:
    if text.endswith("m"):  # Erasing cannot be undone, so an ambiguous unit is refused.
        raise argparse.ArgumentTypeError("`m` could mean minutes or months: give days or hours, such as 90d")
    if not (seconds := _duration(text)):
        raise argparse.ArgumentTypeError("an age of 0 would erase runs that are under way: give one such as 90d")
    return seconds


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= 86_400:
        raise argparse.ArgumentTypeError("give a number of seconds above 0, up to 86400")
    return float(text)


def _share(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 1:
        raise argparse.ArgumentTypeError("give a share from 0 to 1, such as 0.9")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 15:
        raise argparse.ArgumentTypeError("give a whole number")
    return int(text)


class _Version(argparse.Action):
    """Prints the version, which is slow to look up, only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"stopgo {version('stopgo')}")
        parser.exit()
