"""The files that a call writes, whether or not a rule asks for them."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from stopgo.coding.actions.files import Files
from stopgo.coding.actions.types import Exec, SystemAction, WriteFile
from stopgo.coding.calls import tools
from stopgo.coding.calls.arguments import Arguments
from stopgo.coding.calls.spellings import spellings
from stopgo.coding.calls.unmapped import Unmapped
from stopgo.core.errors import Unknown
from stopgo.core.scope import RunScope
from stopgo.core.values import Action, Call
from stopgo.facts.place import Place
from stopgo.facts.routes import COMMIT
from stopgo.gate.request import RunContext
from stopgo.policy.compiled import Policy
from stopgo.policy.host_tools import OPENS_NO_FILE
from stopgo.policy.tools import METHODS, matches

_READERS = {tool: reader for reader, names in tools.READERS.items() for tool in names}


@dataclass(frozen=True)
class _Write:
    """One path that is written. A `*` in it stands for a part that the call leaves open."""

    path: str
    makes_folder: bool = False
    is_staged: bool = False


class Writes:
    """What one call writes: its staged changes, its `WriteFile` actions and its `file` arguments."""

    def __init__(
        self, policy: Policy, run_context: RunContext, place: Place, calls: Sequence[Call], actions: Sequence[Action]
    ) -> None:
        self._policy = policy
        self._run_context = run_context
        self._place = place
        self._writes: list[_Write] = []
        self._unknown: list[str] = []
        for call in calls:
            self._read_call(call)
        for action in actions:
            if action.name == "WriteFile" and not (action.route or "").startswith("stopgo:"):
                self._read_routed(action)

    def outside(self, scope: RunScope) -> list[str]:
        """Raises Unknown if the call may write a file that it does not name."""
        if self._unknown:
            raise Unknown(self._unknown[0])
        roots = self._roots(scope)
        patterns = [_relative(_normal(pattern), roots) for pattern in scope.files or ()]
        writes = [(_relative(each.path, roots), each.makes_folder) for each in self._writes]
        inside = {path for path, _ in writes if any(_covers(pattern, path) for pattern in patterns)}
        # A folder may be made on the way to a file of the scope.
        on_the_way = {folder for path in (*inside, *patterns) for folder in _folders_above(path)}
        return [path for path, is_folder in writes if path not in inside and not (is_folder and path in on_the_way)]

    def unstaged_paths(self, scope: RunScope) -> list[str]:
        roots = self._roots(scope)
        return [_relative(each.path, roots) for each in self._writes if not (each.is_staged or each.makes_folder)]

    def _roots(self, scope: RunScope) -> list[str]:
        """Each name that the workspace goes by."""
        root = scope.workspace or self._place.workspace or self._place.cwd
        real = os.path.realpath(root) if root and self._place.local else None
        return [each for each in (root, real, self._policy.config.sandbox.mount_at) if each]

    def _read_call(self, call: Call) -> None:
        if call.tool == COMMIT:
            workspace = call.arguments.get("workspace") or self._place.cwd or "."
            for change in call.arguments.get("changes") or ():
                makes_folder = (change["kind"], change["change"]) == ("folder", "created")
                self._writes.append(_Write(f"{workspace}/{change['path']}", makes_folder, is_staged=True))
        elif not self._is_judged_when_staged(call.tool):
            for reader in self._readers_of(call.tool):
                for action in reader(call.arguments, Files(self._place, self._policy.config.coding)):
                    self._read_action(action)

    def _is_judged_when_staged(self, tool: str) -> bool:
        run_context = self._run_context
        if not self._policy.is_staged(tool):
            return False
        if not (run_context.stages or run_context.from_hook or run_context.recorded):
            self._unknown.append(f"only a gateway can stage `{tool}`")
        return True

    def _readers_of(self, tool: str) -> Iterator[tools.Reader]:
        policy = self._policy
        settings = policy.settings_for(tool)
        fields = policy.input_of(tool).fields
        if settings.file and policy.writes(tool):
            yield partial(_file_argument, key=settings.file)
        if settings.shell:
            yield partial(tools.named_shell, key=settings.shell, listed=fields)
        elif tool in _READERS:
            yield _READERS[tool]
        elif not settings.file and policy.writes(tool) and not self._is_understood(tool):
            yield Unmapped(tool, False, fields)

    def _is_understood(self, tool: str) -> bool:
        """Whether the policy says what the tool does, so that nothing need be guessed from its arguments."""
        policy = self._policy
        if tool in METHODS or (tool in OPENS_NO_FILE and tool not in policy.tools):
            return True
        if any(tool in service.tools for service in policy.source.declared.services):
            return True
        routes = (route for route, trigger in policy.routes_for(tool) if not trigger.matching)
        return any(route.unwraps or (not route.is_builtin and "WriteFile" in route.gives) for route in routes)

    def _read_action(self, action: SystemAction) -> None:
        if isinstance(action, Exec) and not action.determined:
            self._unknown.append("it is not known which program it runs")
        elif isinstance(action, WriteFile) and not action.bounded:
            self._unknown.append(f"it gives only `{action.pattern}` as a path")
        elif isinstance(action, WriteFile):
            self._writes.append(_Write(action.pattern, action.operation == "mkdir"))

    def _read_routed(self, action: Action) -> None:
        """A `WriteFile` from one of the policy's own routes."""
        path = action.facts.get("path")
        if not isinstance(path, str):
            self._unknown.append(f"the route `{action.route}` gives no path")
            return
        files = Files(self._place)
        for each in files.writes(path, files.cwd, action.facts.get("operation", "write")):
            self._read_action(each)


def _file_argument(arguments: Arguments, files: Files, key: str) -> Iterator[SystemAction]:
    paths = spellings(arguments.get(key), files)
    if not paths:
        raise Unknown(f"`{key}` names no file")
    for path in paths:
        yield from files.writes(path, files.cwd)


def _normal(pattern: str) -> str:
    return posixpath.normpath(os.path.expanduser(pattern))


def _relative(path: str, roots: Sequence[str]) -> str:
    """From the workspace, if it lies there. Any other path stays absolute."""
    for root in (*roots, "."):
        if path == root:
            return "."
        if path.startswith(prefix := root.rstrip("/") + "/"):
            return path.removeprefix(prefix)
    return path


def _covers(pattern: str, path: str) -> bool:
    """A relative pattern stays in the workspace, and one with no `*` may name a folder."""
    if path.startswith(("/", "~/")) != pattern.startswith("/"):
        return False
    if "*" in pattern:
        return matches(f"/{pattern}", f"/{path}")
    return pattern in (".", path) or path.startswith(pattern.rstrip("/") + "/")


def _folders_above(path: str) -> Iterator[str]:
    while (above := posixpath.dirname(path)) != path:
        path = above
        if "*" not in path:
            yield path
