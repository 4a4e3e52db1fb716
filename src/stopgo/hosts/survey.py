"""Find out which tools there are, from files, Python functions or servers, for the commands that need types."""

import runpy
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stopgo.core.errors import StopgoError
from stopgo.gate.library import Gate, functions_of
from stopgo.hosts.mcp.servers import Servers
from stopgo.policy.config import Config
from stopgo.policy.source import Source
from stopgo.policy.tools import METHODS, Tool, read_definitions, server_of, tool_from


@dataclass
class Survey:
    tools: dict[str, Tool] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)

    def over(self, lock: Mapping[str, Tool] | None, config: Config) -> dict[str, Tool]:
        """The lock as it would be: a server that was not asked keeps its tools, while it is configured."""
        asked = {tool.server for tool in self.tools.values()}
        return {
            name: tool
            for name, tool in (lock or {}).items()
            if tool.server not in asked and tool.server == server_of(name, config.servers)
        } | self.tools


def survey(config: Config, folder: Path, files: Sequence[str], command: Sequence[str]) -> Survey:
    """With neither files nor a command, the configured servers are asked."""
    found = Survey()
    for file in files:
        script, _, name = file.rpartition(":")
        if script.endswith(".py"):
            found.tools |= _functions(Path(script), name)
            continue
        for definition in read_definitions(Path(file)):
            found.tools[definition["name"]] = tool_from(definition, server_of(definition["name"], config.servers))
            found.descriptions[definition["name"]] = str(definition.get("description") or "")
    if command or not files:
        servers = Servers.of(config, folder, command)
        found.descriptions |= {name: str(tool.get("description") or "") for name, tool in servers.survey().items()}
        found.tools |= servers.tools()
    found.tools = {name: tool for name, tool in found.tools.items() if name not in METHODS}
    return found


def with_tools(source: Source, files: Sequence[str], command: Sequence[str], *, ask_servers: bool) -> Source:
    """The policy with the given tools in place of its lock. With none and no lock, it may ask its servers."""
    if not (files or command or (ask_servers and source.lock is None and source.config.servers)):
        return source
    found = survey(source.config, source.folder.path, files, command)
    return replace(source, lock=found.over(source.lock, source.config))


def _functions(script: Path, name: str) -> Mapping[str, Tool]:
    sys.path.insert(0, str(script.absolute().parent))
    try:
        gate = runpy.run_path(str(script), run_name="stopgo_survey").get(name)
    except Exception as error:
        raise StopgoError(f"{script} could not be run: {type(error).__name__}: {error}") from None
    if not isinstance(gate, Gate):
        raise StopgoError(f"{script} has no Gate named `{name}`. Give FILE.py:NAME.")
    return functions_of(gate)
