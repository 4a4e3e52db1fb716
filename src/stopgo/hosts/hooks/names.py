"""Finds the policy's name for a host's tool. Hosts respell MCP tools' names, and rules must still match them."""

import re
from collections.abc import Iterable

from stopgo.core.errors import StopgoError
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import DEFAULT_SERVER, matches

_BECOMES_UNDERSCORE = {
    "claude": re.compile(r"[^\w-]", re.ASCII),
    "codex": re.compile(r"\W", re.ASCII),
    "gemini": re.compile(r"[^\w.:-]", re.ASCII),
}
# Claude Code puts these before the name of a plugin's server, or of a connector.
_PACKAGED = re.compile(r"plugin_.+|claude_ai_.+")
# Codex adds this to a name that it cut short, and to two that it would spell alike.
_HASH = re.compile(r"_[0-9a-f]{12}(?=__|$)")
# Codex offers the tools of all of a user's connectors through this one server.
_CONNECTORS = "mcp__codex_apps__"


def policy_name(policy: Policy, host: str, name: str) -> str:
    family = host.partition("-")[0]
    if family == "gemini" and name.startswith("mcp_") and not name.startswith("mcp__"):
        return _Names(policy, host).of_gemini(name)
    if family == "codex" and name.startswith(_CONNECTORS):
        return _connector_tool(policy, host, name)
    if family in ("claude", "codex") and name.startswith("mcp__"):
        return _Names(policy, host).of(name)
    return policy.name_in_host(name)


def _connector_tool(policy: Policy, host: str, name: str) -> str:
    """A policy may name a connector's tool as Codex sends it. If not, the connector stands for a server."""
    names = _Names(policy, host)
    as_sent = names.of(name)
    if as_sent in names.tools:
        return as_sent
    return _ConnectorNames(policy, host).find(name) or as_sent


class _Names:
    """The tools and servers that a policy names, as one host would spell them."""

    def __init__(self, policy: Policy, host: str) -> None:
        self._policy = policy
        self._host = host
        self._family = host.partition("-")[0]
        routed = (trigger.tool for route in policy.source.declared.routes for trigger in route.triggers)
        named = {*policy.contexts, *policy.config.tools, *routed} - policy.actions.keys()
        self._patterns = {tool for tool in named if "*" in tool}
        self.tools = named - self._patterns
        prefixes = {tool.removeprefix("mcp__").partition("__")[0] for tool in named if "__" in tool}
        self._servers = {*policy.config.servers, *(prefix for prefix in prefixes if "*" not in prefix)}

    def of(self, name: str) -> str:
        if tool := self._original(name, self.tools):
            return self._policy.name_in_host(tool)
        restored = "mcp__" + self._restored(name.removeprefix("mcp__"))
        found = self._policy.name_in_host(restored)
        if found not in self.tools and self._family == "codex" and _HASH.search(name):
            return self._unhashed(name) or found
        return found

    def of_gemini(self, name: str) -> str:
        """For a call that came without `mcp_context`. Gemini joins with one `_`, and cuts a long name's middle."""
        if name in self.tools:
            return name
        server = name.removeprefix("mcp_").partition("_")[0]
        pattern = name.replace("...", "*")

        def fits(tool: str) -> bool:
            whole = tool.removeprefix("mcp__").replace("__", "_", 1) if "__" in tool else f"{server}_{tool}"
            return matches(pattern, self._spelt(f"mcp_{whole}"))

        fitting = [tool for tool in self.tools if fits(tool)]
        if tool := self._only([tool for tool in fitting if "__" in tool] or fitting):
            return tool
        known = self._only(each for each in self._servers if name.startswith(f"mcp_{self._spelt(each)}_"))
        return f"{known}__{name[len(f'mcp_{known}_') :]}" if known else name

    def _spelt(self, name: str) -> str:
        spelt = _BECOMES_UNDERSCORE[self._family].sub("_", name)
        # Codex also drops the underscores on both sides of the separator.
        return re.sub("_{3,}", "__", spelt).lstrip("_") if self._family == "codex" else spelt

    def _original(self, spelt: str, known: Iterable[str]) -> str | None:
        return self._only(each for each in known if self._spelt(each) == spelt)

    def _only(self, names: Iterable[str]) -> str | None:
        found = sorted(names)
        if len(found) > 1:
            raise StopgoError(f"{self._host} spells `{found[0]}` and `{found[1]}` alike. Rename one of them.")
        return found[0] if found else None

    def _restored(self, spelt: str) -> str:
        """`server__tool` in the policy's spelling. The server may be a gateway, so `tool` can have a prefix too."""
        if tool := self._original(spelt, self.tools):
            return tool
        server, separator, rest = spelt.partition("__")
        if not separator:
            return spelt
        original = self._original(server, self._servers) or self._unpackaged(server) or server
        whole = self._original(f"{self._spelt(original)}__{rest}", self.tools)
        return whole or f"{original}__{self._restored(rest)}"

    def _unpackaged(self, server: str) -> str | None:
        if self._family != "claude" or not _PACKAGED.fullmatch(server):
            return None
        ending = server.casefold()
        return self._only(each for each in self._servers if ending.endswith(f"_{self._spelt(each).casefold()}"))

    def _unhashed(self, name: str) -> str | None:
        """The tool whose name Codex cut short. Raises if more than one could be meant, which stops the call."""
        stem = _HASH.sub("", name)
        if not _HASH.search(name[-13:]):  # Only the server's name has a hash, and the tool's is whole.
            return self._unless_it_gains_a_permit(name, self.of(stem))
        # Each way to read it: with the host's prefix, from the server on, and from the tool on.
        parts = stem.split("__")
        starts = ["__".join(parts[index:]) for index in range(len(parts))] if len(parts) > 2 else [stem, parts[-1]]
        starts = [start.rstrip("_") for start in starts]
        for pattern in self._patterns:
            head, _, tail = pattern.partition("*")
            could_fit = any(
                start.startswith(self._spelt(head)) or self._spelt(head).startswith(start) for start in starts
            )
            if could_fit and (tail or not any(start.startswith(self._spelt(head)) for start in starts)):
                raise StopgoError(
                    f"Codex shortened `{name}`, which may be `{pattern}`. Give its server a shorter name."
                )
        for start in filter(None, starts):
            if tool := self._only(each for each in self.tools if self._spelt(each).startswith(start)):
                return self._unless_it_gains_a_permit(name, self._policy.name_in_host(tool))
        return None

    def _unless_it_gains_a_permit(self, name: str, tool: str) -> str:
        """Unless the lock lists the server's tools, this may be another tool, which must not get this one's permit."""
        policy = self._policy
        is_listed = tool in policy.tools and policy.server_of(tool) != DEFAULT_SERVER
        if not is_listed and any(not rule.forbids and tool in (rule.actions or ()) for rule in policy.source.rules):
            raise StopgoError(
                f"Codex changed the name `{name}`, which may be `{tool}`. Give its server a shorter name."
            )
        return tool


class _ConnectorNames(_Names):
    """The tools and servers that a policy names, as Codex would spell those of a connector.

    Codex sends `mcp__codex_apps__billing__refund`, all in lower case. Older versions put one `_` before the tool,
    which does not show where the connector's name ends.
    """

    def find(self, name: str) -> str | None:
        """The policy's name for the tool, or None if the policy knows neither the tool nor its server."""
        rest = self._spelt(name.removeprefix(_CONNECTORS))
        if "__" in _HASH.sub("", rest):
            connector, _, tool = rest.partition("__")
            return self._known(connector, tool)
        servers = [server for server in map(self._spelt, self._servers) if rest.startswith(f"{server}_")]
        connectors = servers or [rest.partition("_")[0]]
        found = {known for each in connectors if (known := self._known(each, rest[len(each) + 1 :]))}
        if not found:
            self._stop_if_in_doubt(name, rest)
        return self._only(found & self.tools or found)

    def _known(self, connector: str, tool: str) -> str | None:
        found = self.of(f"mcp__{connector}__{tool}")
        if found in self.tools:
            return found
        # Codex drops the connector's name from the start of a tool's own.
        prefixed = self.of(f"mcp__{connector}__{connector}_{tool}")
        if prefixed in self.tools:
            return prefixed
        return found if found.partition("__")[0] in self._servers else None

    def _stop_if_in_doubt(self, name: str, rest: str) -> None:
        """`acme_billing_refund` may be the `refund` of "Acme Billing", which a rule must not miss."""
        policy = self._policy
        for tool in sorted(self.tools):
            may_be_it = "__" not in tool and rest.endswith(f"_{self._spelt(tool)}")
            if not may_be_it or policy.name_of("codex_apps", tool) != tool:  # The host's own tools are not meant.
                continue
            is_routed = any(trigger.tool == tool for _, trigger in policy.routes_for(tool))
            if is_routed or any(rule.forbids and tool in (rule.actions or ()) for rule in policy.source.rules):
                raise StopgoError(
                    f"`{name}` may be the tool `{tool}` of a connector. Update Codex, which then names the two apart."
                )

    def _spelt(self, name: str) -> str:
        return super()._spelt(name).lower().rstrip("_")
