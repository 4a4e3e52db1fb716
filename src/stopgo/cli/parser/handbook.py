"""The commands that read a handbook."""

from stopgo.cli.parser.shared import Commands, Once, count, share


def add_sort_command(commands: Commands) -> None:
    summary = "sort a handbook's clauses into hard, soft and none, or outline it as controls"
    sort = commands.add("sort", "sort:sort", summary, "--policy --tools --json")
    sort.add_argument("handbook", metavar="HANDBOOK", help="a PDF, DOCX, HTML, Markdown or text file")
    sort.add_argument("--outline", action="store_true", help="group the clauses into controls, and rank those")
    sort.add_argument(
        "--workspace", action=Once, metavar="DIR", help="outline, and rank by what the agent can reach in this folder"
    )
    shown = sort.add_mutually_exclusive_group()
    shown.add_argument("--top", type=count, metavar="N", help="only the first N hard clauses, or controls")
    shown.add_argument("--all", action="store_true", help="not only the first 20 hard clauses, or 60 controls")
    sort.add_argument(
        "--corrections", action=Once, metavar="FILE", help="the corrections, if they are not in a policy folder"
    )
    sort.add_argument(
        "--set", action="append", default=[], metavar="CLAUSE=VALUE", help="save a label, a kind or stakes"
    )


def add_measure_command(commands: Commands) -> None:
    shared = "--policy --tools --handbook --model --base-url --json"
    measure = commands.add("measure", "measure:measure", "score recorded runs against soft clauses", shared)
    measure.add_argument("runs", metavar="RUNS", nargs="*", help="files of runs, or a state folder")
    measure.add_argument("--only", action="append", default=[], metavar="NAME", help="only this measure")
    measure.add_argument("--min", type=share, metavar="RATE", help="exit 1 if a measure is kept less often, as 0.9")
    measure.add_argument("--tickets", action="store_true", help="open an audit ticket for each finding of a judge")
    measure.add_argument("--top", type=count, default=10, metavar="N", help="how many runs to list (default: 10)")
    measure.add_argument("--prompt", action="store_true", help="print the soft clauses as a prompt instead")
    measure.add_argument(
        "--max-chars", type=count, default=4000, metavar="N", help="the longest prompt (default: 4000)"
    )
