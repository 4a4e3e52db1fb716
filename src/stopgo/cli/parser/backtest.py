"""The commands that hold a policy against a company's systems, and run nothing."""

from stopgo.cli.parser.shared import SERVER, Commands, Once, count

_SHARED = "--policy --tools --principal --task --json"


def add_backtest_commands(commands: Commands) -> None:
    summary = "hold a policy against past rows, messages and runs"
    backtest = commands.add("backtest", "backtest:backtest", summary, _SHARED, SERVER)
    backtest.add_argument(
        "--runs", action="append", default=[], metavar="RUNS", help="recorded runs, or a state folder"
    )
    backtest.add_argument(
        "--by", action="append", default=[], metavar="WHO", help="only the messages of these, such as title:Clerk"
    )
    backtest.add_argument(
        "--last", type=count, default=200, metavar="N", help="of each table's rows and each server's messages (200)"
    )
    backtest.add_argument(
        "--rule", action="append", default=[], metavar="ID", help="only these rules, in full; `*` is a wildcard"
    )
    backtest.add_argument("--all", action="store_true", help="show each stop, and what made each rule fire")
    backtest.add_argument("--no-bend", action="store_true", help="try only the past as it was")
    backtest.add_argument("--strict", action="store_true", help="exit 1 also if a rule never fired")

    call = commands.add("call", "call:call", "give one call's verdict and facts, without running it", _SHARED, SERVER)
    call.add_argument("tool", metavar="TOOL", help="a tool's name, or files/commit to try edits of files")
    call.add_argument("arguments", metavar="JSON", nargs="?", default="{}", help="the arguments, or - to read them")

    call.add_argument(
        "--earlier", action="append", nargs=2, default=[], metavar=("TOOL", "JSON"), help="a call that came before it"
    )

    summary = "list the steps of procedures that are open or overdue"
    duties = commands.add("duties", "duties:duties", summary, _SHARED, SERVER)
    duties.add_argument("--live", action="store_true", help="ask the systems, and also list the work that only waits")
    duties.add_argument("--queue", action="append", default=[], metavar="NAME", help="with --live: only this queue")
    duties.add_argument("--why", action="store_true", help="say why each step is owed, and what to do")
    duties.add_argument("--overdue", action="store_true", help="only those whose last day has passed")
    duties.add_argument("--close", metavar="ID", action=Once, help="close one that was settled in some other way")
    duties.add_argument("--reason", metavar="TEXT", help="why it is closed; it is recorded")

    for parser in (backtest, call, duties):
        parser.add_argument("--workspace", metavar="DIR", action=Once, help="the files and tables that rules read")
        parser.add_argument("--now", metavar="TIME", action=Once, help="fix the clock")
        parser.add_argument(
            "--side-effects",
            action="store_true",
            help="also make lookups that change something, such as marking mail read",
        )
