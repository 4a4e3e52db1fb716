"""A company's servers and files, opened for reading by the offline tools."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, Unknown
from stopgo.core.values import Call, Result
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Post
from stopgo.facts.world import World
from stopgo.gate.binding.servers import only_reads
from stopgo.gate.fact_source import FactSource
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.request import Lookups, RunContext
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import ClientInfo
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy

_LISTING_SECONDS = 600


class LiveSystems:
    """Answers lookups from the real servers, which start at the first one. Each answer is fetched once."""

    def __init__(
        self, policy: Policy, workspace: str | None, command: Sequence[str], stack: ExitStack, side_effects: bool
    ) -> None:
        self.policy = policy
        self.workspace = workspace
        self.refused: set[str] = set()
        """The lookups that were not made, since they may change something."""
        self.outages: dict[str, str] = {}
        """The cause, by the name of each server that was down when a lookup needed it."""
        self.unanswered = 0
        """How many lookups have failed for that."""
        self._down: dict[str, str] = {}
        self._command = command
        self._stack = stack
        self._side_effects = side_effects
        self._answers: dict[str, Result] = {}

    def look_up(self, call: Call, seconds: float) -> Result:
        """A lookup that may have a side effect is unknown, unless that was allowed or its answer is already here."""
        is_answered = jsonio.canonical(call) in self._answers
        if not (is_answered or self._side_effects or only_reads(self.policy, call.tool)):
            self.refused.add(call.tool)
            raise Unknown("it may have a side effect")
        return self._ask(call, seconds)

    def start(self) -> None:
        """Start the servers now, so that the time for that does not count against a lookup."""
        if self._command or self.policy.config.servers:
            _ = self._lookups

    def world(self) -> World:
        """For the files, the channels and the people. Each `World` has the policy's time limit for facts."""
        return World(self._source(self.look_up))

    def recent(self, service: Service, limit: int) -> list[Post]:
        """The latest posts of a server, newest first. Raises Unknown with the cause."""
        self.start()
        source = self._source(self._ask)  # A mapping's `latest` changes nothing, whichever tools it uses.
        source.deadline = time.monotonic() + _LISTING_SECONDS
        try:
            return service.recent(World(source), limit)
        except Unknown as error:
            causes = [f"`{each.source}`: {each.error}" for each in source.take_reads() if each.error]
            raise Unknown(causes[-1] if causes else str(error)) from None

    def _source(self, lookups: Lookups) -> FactSource:
        run_context = RunContext("offline", DEFAULT_PRINCIPAL, lookups=lookups, cwd=self.workspace, local=True)
        return FactSource(self.policy, Ledger.in_memory(), run_context)

    def _ask(self, call: Call, seconds: float) -> Result:
        key = jsonio.canonical(call)
        if key in self._answers:
            return self._answers[key]
        lookups, server = self._lookups, self.policy.server_of(call.tool)
        try:
            if server in self._down:  # Starting it again for each lookup would only time out.
                raise ServerError(self._down[server], sent=False)
            self._answers[key] = lookups(call, seconds)
        except ServerError as error:
            self.outages.setdefault(server, str(error))
            self.unanswered += 1
            raise Unknown(str(error)) from None
        return self._answers[key]

    @cached_property
    def _lookups(self) -> Lookups:
        policy = self.policy
        try:
            servers = Servers.of(policy.config, policy.source.folder.path, self._command, quiet=True)
            self._stack.callback(servers.close)
            servers.initialize(ClientInfo())
            servers.refresh_all(retry=False)
            self._down = servers.down()
            servers.require(every=False)
        except StopgoError as error:
            return _failing(str(error))
        offered = servers.tools()
        servers.is_accepted = lambda tool: tool in policy.tools and policy.tools[tool].digest == offered[tool].digest
        return servers.look_up


@contextmanager
def opened(
    policy: Policy, workspace: str | None, command: Sequence[str] = (), *, side_effects: bool = False
) -> Iterator[LiveSystems]:
    """`policy` must know its tools, from its lock or from `with_tools`. `command` stands in for its servers."""
    with ExitStack() as stack:
        yield LiveSystems(policy, workspace, command, stack, side_effects)


def _failing(why: str) -> Lookups:
    def fail(call: Call, seconds: float) -> Result:
        raise Unknown(why)

    return fail
