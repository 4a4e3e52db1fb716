"""The command that drafts rules."""

from stopgo.cli.parser.shared import Commands, Once, add_runs_flags, count


def add_draft_command(commands: Commands) -> None:
    shared = "--policy --tools --handbook --model --base-url --json"
    draft = commands.add("draft", "draft:draft", "propose declarations, rules and examples, into drafts/", shared)
    draft.add_argument("clause", metavar="CLAUSE", nargs="*", help="a clause's id, or a section")
    draft.add_argument(
        "--workspace",
        metavar="DIR",
        action=Once,
        help="check names against the files here and the servers; with no --model, lift templates and contracts",
    )
    draft.add_argument("--top", type=count, metavar="N", help="the first N controls of the outline that are only prose")
    draft.add_argument(
        "--tries", type=count, default=4, metavar="N", help="how often a model may try each section (default: 4)"
    )
    draft.add_argument("--check", metavar="NAME", help="only check a draft: a name in drafts/, or a folder's path")
    draft.add_argument("--skill", nargs="?", const="", metavar="DIR", help="print the agent skill, or write it there")
    add_runs_flags(draft)
