"""Surveys a workspace and a policy's servers. Nothing is changed."""

from dataclasses import replace
from pathlib import Path

from stopgo.authoring.survey.messages import survey_servers
from stopgo.authoring.survey.values import Survey, Unread
from stopgo.authoring.survey.workspace import survey_workspace
from stopgo.authoring.systems import opened
from stopgo.authoring.tool_discovery import with_tools
from stopgo.core.errors import StopgoError
from stopgo.policy.compiled import Policy
from stopgo.policy.source import Source


def survey(workspace: Path | None, source: Source | None = None) -> Survey:
    """With a policy's source, its mail and chat servers are started and read too."""
    files = survey_workspace(workspace) if workspace else Survey()
    if source is None:
        return files
    servers = _of_servers(source)
    return replace(
        servers,
        records=files.records,
        files=files.files,
        date_order=files.date_order,
        evidence={**files.evidence, **servers.evidence},
        unread=files.unread + servers.unread,
    )


def _of_servers(source: Source) -> Survey:
    try:
        source = with_tools(source, (), (), ask_servers=True)
        policy = Policy(source) if source.declared.services else None
    except StopgoError as error:
        return Survey(unread=(Unread("the servers", str(error)),))
    tools = tuple(source.lock or ())
    if policy is None:
        cause = "The policy maps no such server. Name yours under [mappings]."
        return Survey(tools=tools, unread=(Unread("mail and chat", cause),))
    with opened(policy, None) as systems:
        return replace(survey_servers(systems), tools=tools)
