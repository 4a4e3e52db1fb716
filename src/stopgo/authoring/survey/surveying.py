"""Surveys a workspace and a policy's servers. Nothing is changed."""

from dataclasses import replace
from pathlib import Path

from stopgo.authoring.survey.values import Survey
from stopgo.authoring.survey.workspace import survey_workspace
from stopgo.policy.source import Source


def survey(workspace: Path | None, source: Source | None = None) -> Survey:
    """With a policy's source, its mail and chat servers are started and read too."""
    found = survey_workspace(workspace) if workspace else Survey()
    return replace(found, tools=tuple(source.lock or ())) if source else found
