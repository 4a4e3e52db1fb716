"""`stopgo survey`: proposes declarations from a workspace, mail and chat."""

from argparse import Namespace
from pathlib import Path

from stopgo.authoring import survey as surveys
from stopgo.cli.run_context import workspace_folder


def survey(args: Namespace) -> int:
    workspace = workspace_folder(args.workspace)
    print(surveys.records_toml(surveys.survey(Path(workspace) if workspace else None).records))
    return 0
