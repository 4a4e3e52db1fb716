"""The command that drafts rules."""

from stopgo.cli.parser.shared import Commands, add_runs_flags, count


def add_draft_command(commands: Commands) -> None:
    shared = "--policy --tools --handbook --model --base-url --json"
    draft = commands.add("draft", "draft:draft", "propose rules and examples for clauses, into drafts/", shared)
    draft.add_argument("clause", metavar="CLAUSE", nargs="*", help="a clause's id, or a section for its hard clauses")
    draft.add_argument("--top", type=count, metavar="N", help="the N hard clauses in prose with the highest stakes")
    draft.add_argument(
        "--tries", type=count, default=4, metavar="N", help="how often a model may try each clause (default: 4)"
    )
    draft.add_argument("--check", metavar="NAME", help="only check a draft: a name in drafts/, or a folder's path")
    draft.add_argument("--skill", nargs="?", const="", metavar="DIR", help="print the agent skill, or write it there")
    add_runs_flags(draft)
