"""Find out which tools there are, from files, Python functions or servers, for the commands that need types."""

import runpy
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path

from stopgo.core.errors import StopgoError
from stopgo.hosts.library import Gate, functions_of
from stopgo.hosts.mcp.servers import Servers
from stopgo.policy.config import Config
from stopgo.policy.source import Source
from stopgo.policy.tools import DEFAULT_SERVER, METHODS, Tool, read_definitions, server_of, tool_from


@dataclass
class FoundTools:
    """The tools that were found, with their descriptions."""

    tools: dict[str, Tool] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)
    """The servers that were asked. One may now have no tools at all."""

    def add(self, tools: Mapping[str, Tool], origin: str) -> None:
        for name, tool in tools.items():
            if self.tools.setdefault(name, tool) != tool:
                raise StopgoError(f"The tool `{name}` is given twice, and differs in {origin}. Keep one.")
            self.asked.add(tool.server)

    def over(self, lock: Mapping[str, Tool] | None, config: Config) -> dict[str, Tool]:
        """The lock as it would be: a server that was not asked keeps its tools, while it is configured."""
        return {
            name: tool
            for name, tool in (lock or {}).items()
            if tool.server not in self.asked and tool.server == server_of(name, config.servers)
        } | self.tools


def discover_tools(config: Config, folder: Path, files: Sequence[str], command: Sequence[str]) -> FoundTools:
    """With neither files nor a command, the configured servers are asked."""
    found = FoundTools()
    for file in files:
        script, _, name = file.rpartition(":")
        if script.endswith(".py"):
            tools = _functions(Path(script), name)
        elif file.endswith(".py"):
            raise StopgoError(f"Name the Gate in {file}, as in {file}:gate.")
        else:
            listed = {definition["name"]: definition for definition in read_definitions(Path(file))}
            tools = {name: tool_from(tool, server_of(name, config.servers)) for name, tool in listed.items()}
            found.descriptions |= {name: str(tool.get("description") or "") for name, tool in listed.items()}
        if not tools:
            raise StopgoError(f"{file} has no tools. Add them, or leave it out.")
        found.add(tools, file)
    if command or not files:
        servers = Servers.of(config, folder, command, quiet=True)
        found.descriptions |= {name: str(tool.get("description") or "") for name, tool in servers.survey().items()}
        found.add(servers.tools(), "the server's list")
        found.asked |= {DEFAULT_SERVER} if command else set(config.servers)
    found.tools = {name: tool for name, tool in found.tools.items() if name not in METHODS}
    return found


def with_tools(source: Source, files: Sequence[str], command: Sequence[str], *, ask_servers: bool) -> Source:
    """The policy with the given tools in place of its lock. With none and no lock, it may ask its servers."""
    if not (files or command or (ask_servers and source.lock is None and source.config.servers)):
        return source
    found = discover_tools(source.config, source.folder.path, files, command)
    return replace(source, lock=found.over(source.lock, source.config))


def _functions(script: Path, name: str) -> Mapping[str, Tool]:
    sys.path.insert(0, str(script.absolute().parent))
    try:
        with redirect_stdout(sys.stderr):  # What it prints is not part of our report.
            gate = runpy.run_path(str(script), run_name="stopgo_survey").get(name)
    except (Exception, SystemExit) as error:
        raise StopgoError(f"{script} could not be run: {type(error).__name__}: {error}") from None
    if not isinstance(gate, Gate):
        raise StopgoError(f"{script} has no Gate named `{name}`. Give FILE.py:NAME.")
    return functions_of(gate)
