"""The command that surveys a company's systems."""

from stopgo.cli.parser.shared import Commands, Once


def add_survey_command(commands: Commands) -> None:
    summary = "propose records and a directory from a workspace, mail and chat"
    survey = commands.add("survey", "survey:survey", summary, "--policy --json")
    survey.add_argument("--workspace", metavar="DIR", action=Once, help="the folder that the agent works in")
