"""The commands that start, check and compare policies."""

from stopgo.cli.parser.shared import SERVER, Commands, Once, add_runs_flags, count, seconds


def add_policy_commands(commands: Commands) -> None:
    init = commands.add("init", "policy:init", "start a policy", "--tools --json", SERVER)
    init.add_argument("folder", metavar="DIR")
    origin = init.add_mutually_exclusive_group()
    origin.add_argument("--pack", metavar="NAME", help="start from a copy of a shipped policy, such as `example`")
    origin.add_argument(
        "--extends", action="append", metavar="BASE", help="build on a policy folder, or a pack such as stopgo:coding"
    )
    check = commands.add("check", "policy:check", "validate a policy", "--policy --tools --handbook --json", SERVER)
    check.add_argument("--strict", action="store_true", help="count warnings and unguarded tools as findings")
    check.add_argument("--schema", action="store_true", help="print the generated Cedar schema")
    check.add_argument("--declared", action="store_true", help="print the Cedar rules that stopgo.toml declares")
    check.add_argument(
        "--workspace", metavar="DIR", action=Once, help="check files and columns here, and channels and people"
    )
    test = commands.add("test", "policy:test", "run a policy's examples", "--policy --tools --json", SERVER)
    test.set_defaults(all=True)
    accept = commands.add(
        "accept", "policy:accept", "pin tools and cited clauses", "--policy --tools --handbook --json", SERVER
    )
    accept.add_argument("--dry-run", action="store_true", help="only show the changes; exit 1 if there are any")
    accept.add_argument("--clauses", action="store_true", help="leave the tools as they are")
    accept.add_argument("--draft", metavar="NAME", help="show this draft, and move it into the policy if you agree")
    accept.add_argument("--yes", metavar="DIGEST", help="agree to the draft that was shown with this digest")
    accept.add_argument("--workspace", metavar="DIR", action=Once, help="with --draft, try the draft on the files here")
    add_runs_flags(accept)
    for command in (check, accept):
        command.add_argument("--all", action="store_true", help="list every finding, not the first few of each kind")

    prove = commands.add("prove", "prove:prove", "prove a policy's invariants", "--policy --tools --json", SERVER)
    prove.add_argument(
        "--timeout",
        type=seconds,
        default=10,
        metavar="SECONDS",
        help="the solver's limit for each question (default: 10)",
    )
    prove.add_argument("--strict", action="store_true", help="exit 1 for a finding too")
    prove.add_argument("--no-findings", action="store_true", help="prove only the invariants")

    coverage = commands.add(
        "coverage", "coverage:coverage", "show what enforces each clause", "--policy --tools --handbook --json"
    )
    coverage.add_argument("--top", type=count, default=20, metavar="N", help="how many to list (default: 20)")
    coverage.add_argument("--max-prose", type=count, metavar="N", help="exit 1 if more hard clauses are not cited")
    coverage.add_argument(
        "--count-sections", action="store_true", help="for --max-prose, take a cited section to cover all its clauses"
    )
    coverage.add_argument(
        "--min-stakes",
        type=count,
        default=0,
        metavar="S",
        help="for --max-prose, count only clauses with stakes of S or more",
    )
    coverage.add_argument("--max-unguarded", type=count, metavar="N", help="exit 1 if more writing tools are unguarded")
    coverage.add_argument("--html", metavar="FILE", help="also write the handbook, coloured by rung")


def add_diff_command(commands: Commands) -> None:
    summary = "say whether a change to a policy is equivalent, tighter or looser; it runs the Python of both"
    diff = commands.add("diff", "diff:diff", summary, "--policy --tools --principal --task --json")
    diff.add_argument("old", metavar="OLD", help="a folder, REV:PATH, or a git revision of the folder in --policy")
    diff.add_argument("new", metavar="NEW", help="given in the same ways as OLD")
    diff.add_argument("--runs", action="append", metavar="RUNS", help="recorded runs to replay under both")
    diff.add_argument("--markdown", action="store_true", help="print a comment for a pull request")
    diff.add_argument(
        "--timeout",
        type=seconds,
        default=10,
        metavar="SECONDS",
        help="the solver's limit for each question (default: 10)",
    )
