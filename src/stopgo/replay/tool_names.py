"""Finds the policy's name for a recorded tool, and notices the tools that the policy knows nothing of."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from stopgo.coding.actions.types import ACTIONS
from stopgo.core.errors import StopgoError
from stopgo.core.text import brief
from stopgo.hosts.hooks.names import policy_name
from stopgo.policy.compiled import Policy
from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.replay.events import Called
from stopgo.replay.fields import letters

_SEPARATOR = re.compile(r"__|[.:/]")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_TOOL_WORDS = {"bash", "shell", "terminal", "exec", "stdin", "python", "ipython", "repl"}
_ARGUMENT_WORDS = {"cmd", "command", "script", "code", "stdin", "keystrokes"}
_LIST_IT = "or list the tool with --tools if it is what it seems"


class ToolNames:
    """The tools that a policy names or lists."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        routed = {trigger.tool for route in policy.source.declared.routes for trigger in route.triggers}
        self._own = {*policy.contexts, *routed, *policy.config.tools, *policy.config.lookups} - policy.actions.keys()
        self._own = {name for name in self._own if "*" not in name}
        self._reads_system = any(kind.cls in ACTIONS for kind in policy.actions.values())

    def of(self, called: Called) -> str:
        """The policy's name for the call's tool. It includes the namespace or server if the policy names it so."""
        tool = called.call.tool
        host = called.host or ""
        if namespace := (called.namespace or "").rstrip("_"):
            for spelling in (f"{namespace}.{tool}", f"{namespace}__{tool}"):
                name = policy_name(self._policy, host, spelling)
                if name in self._own:
                    return name
        return policy_name(self._policy, host, tool)

    def knows(self, tool: str) -> bool:
        return tool in self._own or tool in self._policy.tools or tool in HOST_TOOLS

    def check_unmapped(self, called: Called, tool: str) -> None:
        """For a permitted call that reached no route. Raises if a rule may well have been meant for it.

        A recording that names its host is mapped as that host's live calls are, so its verdict stands.
        """
        if called.host:
            return
        place = f"Run `{called.run}`, call {brief(called.id, 80)}: the tool {brief(tool, 80)}"
        if meant := next((name for name in sorted(self._own) if _is_respelling(tool, name)), None):
            raise StopgoError(f"{place} reaches no rule, and the policy has `{meant}`. Rename it, {_LIST_IT}.")
        if self._reads_system and _may_run_something(tool, called.call.arguments):
            fix = f'Set shell = "ARGUMENT" for it under [tools], give it a route, {_LIST_IT}.'
            raise StopgoError(f"{place} seems to take a command or a program, and nothing reads it. {fix}")


def _may_run_something(tool: str, arguments: Any) -> bool:
    """Only text with a space counts. A single word is more likely a shell's id or a product code than a command."""
    keys = [key for key, text in _texts("", arguments) if any(map(str.isspace, text))]
    return bool(keys and (_words([tool]) & _TOOL_WORDS or _words(keys) & _ARGUMENT_WORDS))


def _is_respelling(recorded: str, named: str) -> bool:
    """The same but for case and punctuation, or for a prefix that only one of them has."""
    ours, theirs = letters(named), letters(recorded).removeprefix("mcp")
    if ours in (theirs, letters(recorded)):
        return True
    return ours in _endings(recorded) or (theirs in _endings(named))


def _endings(name: str) -> set[str]:
    return {letters(name[found.end() :]) for found in _SEPARATOR.finditer(name)}


def _texts(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each text with the name of its argument, at any depth."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        yield key, " ".join(item for item in value if isinstance(item, str))
        for item in value:
            yield from _texts(key, item)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(name, item)


def _words(names: Iterable[str]) -> set[str]:
    return {word.lower() for name in names for word in _WORD.findall(name)}
