"""A call as the actions that it carries: itself, what its routes give, and the calls that it wraps."""

import logging
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.counting import EXACT, contribution
from stopgo.core.errors import Unclear, Unknown
from stopgo.core.plain import plain
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.values import NOT_WORKED_OUT, Action, Call, Read, Reason, Verdict
from stopgo.facts.actions import Missing, Running
from stopgo.facts.content import TOOL_INPUT
from stopgo.facts.routes import COMMIT, Trigger
from stopgo.facts.world import World
from stopgo.gate.central import RouteResult
from stopgo.gate.effects.changes import bindings
from stopgo.gate.effects.columns import RuleColumns
from stopgo.gate.fact_source import FactSource, Reach
from stopgo.ledger.database import LedgerError
from stopgo.policy.compiled import Policy
from stopgo.policy.declarations import Route
from stopgo.policy.python import problem_at, problem_from
from stopgo.policy.tools import BROKER_REQUEST
from stopgo.sandbox.changes import MAX_CHANGES

GIVEN = "stopgo:given"
MAX_WRAPPING = 8
MAX_ACTIONS = 1000
MAX_ROWS = 5000
log = logging.getLogger("stopgo")


class _BadFact(TypeError):
    pass


class Routing:
    """The actions of one call, and the reasons to stop it that arise before any rule is read."""

    def __init__(self, policy: Policy, fact_source: FactSource, is_accepted: Callable[[str], bool]) -> None:
        self.actions: list[Action] = []
        self.reasons: list[Reason] = []
        self.observed: list[Reason] = []
        self._routed: list[Action] = []
        self._policy, self._fact_source, self._is_accepted = policy, fact_source, is_accepted

    def admit(self, call: Call, server: str | None = None, route: str | None = None) -> Action | None:
        """Add the call's own action, if it is a well-formed call of a tool that may be called."""
        policy, tool = self._policy, call.tool
        is_known = policy.knows(tool, from_hook=self._fact_source.from_hook and route is None)
        if route is not None and policy.is_dispatched(tool):
            is_known = True
        if not self._is_accepted(tool):
            self.deny("stopgo:tool-changed", tool, "The tool is new or has changed. A person must run `stopgo accept`.")
        elif not is_known or policy.is_lookup_only(tool):
            self.deny("stopgo:unknown-tool", tool, f"There is no tool `{tool[:200]}`.")
        else:
            try:
                facts = {"input": policy.judged_input(call)}
            except Mismatch as mismatch:
                self.deny("stopgo:bad-input", tool, f"{mismatch}.", advice="Correct the arguments and call again.")
            else:
                # Here, and not in the broker, so that the denial is recorded, counted and replayed like any other.
                if tool == BROKER_REQUEST and (why := facts["input"].get("not_granted")):
                    advice = "Tell the user. Only [broker] in stopgo.toml can grant it."
                    self.deny("stopgo:not-granted", tool, why, advice)
                self.actions.append(Action(tool, server or policy.server_of(tool), facts, route=route))
                return self.actions[-1]
        return None

    def follow(self, own: Action) -> None:
        self._follow(own, 0)
        self._routed = self.actions[:]
        self.count()

    def add_reasons(self, reasons: list[Reason]) -> None:
        """Add what a check outside the routes has found. What it read is recorded with the call's own action."""
        self.reasons += reasons
        self.add_reads(self._fact_source.take_reads())

    def add_reads(self, reads: tuple[Read, ...]) -> None:
        for actions in (self.actions, self._routed):
            actions[:1] = [replace(own, reads=own.reads + reads) for own in actions[:1]]

    def count(self) -> None:
        """Give the routed actions their running facts, from history as the source now has it. No route runs."""
        self.actions[: len(self._routed)] = [self._with_running_facts(action) for action in self._routed]

    def assume(self, action: Action) -> None:
        """For an example or a proof: facts as they are given, in place of a call and its routes."""
        stand_in = Action(GIVEN, action.server, {"input": {}}, unclear=True)
        kind = self._policy.actions[action.name]
        self.actions = [stand_in, action]
        counted = self._with_running_facts(action)
        given = action.facts.keys() | action.unknown.keys()
        unknown = {name: why for name, why in counted.unknown.items() if name not in action.facts}
        facts = {name: value for name, value in counted.facts.items() if name in kind.running and name not in given}
        self.actions[1] = replace(counted, facts=action.facts | facts, unknown=unknown)

    def add_content(self) -> None:
        """A `ToolInput` for the call and for each that it wraps, if a rule names that."""
        if TOOL_INPUT in self._policy.content:
            from stopgo.gate.content import content_action

            self.actions += [
                content_action(
                    self._policy, TOOL_INPUT, each.name, each.server, each.facts["input"], self._fact_source.deadline
                )
                for each in self.actions
                if each.name not in (GIVEN, *self._policy.actions)
            ]

    def _follow(self, action: Action, depth: int) -> None:
        call, done = Call(action.name, action.facts["input"]), set()
        carried: list[Action] = []
        for route, trigger in self._policy.routes_for(call.tool):
            if trigger.on_action:
                self._follow_actions(route, call, [each for each in carried if each.name == trigger.tool])
                continue
            if trigger.watches:
                self._watch(route, trigger, call, action.server)
                continue
            if id(route) in done or not _is_triggered(trigger, call):
                continue
            done.add(id(route))
            for given in self._run(route, partial(self._bind, route, trigger, call), call, action.server):
                if isinstance(given, Action):
                    self.actions.append(given)
                    carried.append(given)
                elif depth == MAX_WRAPPING or len(self.actions) > MAX_ACTIONS:
                    self.deny("stopgo:route-error", call.tool, "The call wraps too many other calls.")
                    return
                elif inner := self.admit(given, route=route.name):
                    self._follow(inner, depth + 1)

    def _follow_actions(self, route: Route, call: Call, actions: list[Action]) -> None:
        """Run a route that takes a built-in action, once for each."""
        for action in actions:
            instance = self._policy.actions[action.name].rebuild(action, is_earlier=False)
            bind = partial(self._bind, route, None, call, dict.fromkeys(route.parameters, instance))
            self.actions += [each for each in self._run(route, bind, call, action.server) if isinstance(each, Action)]

    def _watch(self, route: Route, trigger: Trigger, call: Call, server: str) -> None:
        """Run a route for each changed file or row that it watches."""
        changes = call.arguments.get("changes") or []
        given: list[Action | Call] = []
        try:
            found = list(islice(bindings(self._policy, trigger, changes, self._fact_source.files), MAX_ROWS + 1))
            if len(found) > MAX_ROWS:
                raise Unclear(f"over {MAX_ROWS:,} watched rows or files were changed")
        except LedgerError:
            raise
        except Exception as error:
            found, reads = [], self._fact_source.take_reads()
            given = [replace(item, reads=reads) for item in self._failed(route, call, server, error)]
        columns = RuleColumns(self._policy)
        for values in found:
            items = self._run(route, partial(self._bind, route, None, call, values), call, server)
            try:
                given += [columns.bind(values.get("row"), item) for item in items]
            except Unclear as error:
                given += [*items, *self._failed(route, call, server, error)]
        for item in given:
            if isinstance(item, Action):
                self.actions.append(item)
            elif inner := self.admit(item, route=route.name):
                self._follow(inner, 1)

    def _run(self, route: Route, bind: Callable[[], dict[str, Any]], call: Call, server: str) -> list[Action | Call]:
        limit = MAX_CHANGES if call.tool == COMMIT else MAX_ACTIONS
        before = len(self.reasons), len(self.observed)
        self._fact_source.route_has_read.clear()
        try:
            returned = route.function(**bind())
            items = _items(returned, limit)
            given = [self._convert(route, item, server) for item in items if not isinstance(item, Unclear)]
            # A built-in route may understand only a part of the call. The rest defers it, and counts as no action.
            for error in (item for item in items if isinstance(item, Unclear)):
                self._failed(route, call, server, error)
        except LedgerError:
            raise
        except Exception as error:
            given = self._failed(route, call, server, error)
        reads = self._fact_source.take_reads()
        if Reach.THIS_MACHINE in self._fact_source.route_has_read:
            given, reads = self._as_on_laptop(route, call, given, reads, *before)
        if any(isinstance(item, Action) for item in given):
            return [replace(item, reads=reads) if isinstance(item, Action) else item for item in given]
        self.actions[0] = replace(self.actions[0], reads=self.actions[0].reads + reads)
        return given

    def _as_on_laptop(
        self, route: Route, call: Call, given: list[Action | Call], reads: tuple[Read, ...], reasons: int, observed: int
    ) -> tuple[list[Action | Call], tuple[Read, ...]]:
        """For a route that has read this machine: a laptop keeps its result, and the server takes that for its own.

        `reasons` and `observed` are how many there were before the route ran.
        """
        source = self._fact_source
        if not (source.is_for_laptop or source.run_context.central) or Reach.OTHER_RUNS in source.route_has_read:
            return given, reads
        key = jsonio.digest([route.name, sorted(route.gives), call])
        if source.run_context.central:
            actions = [item for item in given if isinstance(item, Action)]
            calls = [item for item in given if isinstance(item, Call)]
            source.laptop.routes[key] = RouteResult(
                actions, calls, self.reasons[reasons:], self.observed[observed:], reads
            )
        elif (sent := source.laptop.routes.get(key)) and all(each.name in route.gives for each in sent.actions):
            self.reasons[reasons:] = sent.reasons
            self.observed[observed:] = sent.observed
            return [*sent.actions, *sent.calls], sent.reads
        return given, reads

    def _bind(
        self, route: Route, trigger: Trigger | None, call: Call, values: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """From the call's arguments, or else from the `values` of a change."""
        arguments = plain(call.arguments) if trigger else {}  # A copy: a route cannot change what will run.
        bound: dict[str, Any] = {}
        for name, parameter in route.parameters.items():
            value = arguments.get(trigger.renames.get(name, name)) if trigger else (values or {}).get(name)
            if name == "world":
                bound[name] = World(self._fact_source)
            elif name == "call":
                bound[name] = Call(call.tool, arguments or plain(call.arguments))
            elif value is None:
                bound[name] = None if parameter.default is parameter.empty else parameter.default
            elif name in route.decimals:
                bound[name] = _as_decimal(name, value)
            else:
                bound[name] = value
        return bound

    def _convert(self, route: Route, item: Any, server: str) -> Action | Call:
        if isinstance(item, Call) and route.unwraps:
            if not isinstance(item.tool, str):
                raise TypeError("the wrapped call names no tool")
            return Call(item.tool, plain(item.arguments))
        if isinstance(item, Action) and route.is_builtin:
            return replace(item, server=server, route=route.name)
        name = type(item).__name__
        if name not in route.gives or type(item) is not self._policy.actions[name].cls:
            raise TypeError(f"`{route.name}` gave a {name}, which its return annotation does not name")
        kind, facts, unknown = self._policy.actions[name], {}, {}
        for field in (field for field in kind.shape.fields if field not in kind.derived):
            value = getattr(item, field)
            if isinstance(value, Missing):
                unknown[field] = str(value.unknown)
            elif field not in kind.running:
                try:
                    facts[field] = conform(kind.shape.fields[field], plain(value), field)
                except (Mismatch, jsonio.BadJson) as error:
                    raise _BadFact(f"In the {name} that this gave, {error}.") from None
        return Action(name, server, facts, unknown, route.name)

    def _failed(self, route: Route, call: Call, server: str, error: Exception) -> list[Action | Call]:
        """A route that has no answer is taken to carry each action that it could give."""
        if isinstance(error, Unknown) and not route.unwraps:
            return [*blank_actions(self._policy, route, server, str(error))]
        forbids = [
            rule for rule in self._policy.source.rules if rule.forbids and set(route.gives) & (rule.actions or set())
        ]
        reason = self._reason_for(route, call, error, tuple(rule.id for rule in forbids if not rule.observed))
        only_observed = forbids and not route.unwraps and all(rule.observed for rule in forbids)
        if only_observed and not self._policy.source.observes_all:  # There, `Observation` sets the reason aside.
            self.observed.append(reason)
            return [*blank_actions(self._policy, route, server)]
        self.reasons.append(reason)
        return [*blank_actions(self._policy, route, server, unclear=True)]

    def _reason_for(self, route: Route, call: Call, error: Exception, unchecked: tuple[str, ...]) -> Reason:
        if isinstance(error, Unknown):
            detail = f"What the call would do is unknown: {error}."
            return Reason("stopgo:unknown", Verdict.DENY, call.tool, detail, advice="Retry later.", unchecked=unchecked)
        if isinstance(error, Unclear):
            # The message quotes the evidence, which may be private.
            private = any(self._policy.actions[name].private for name in route.gives)
            detail = "The evidence is unclear." if private else f"The evidence is unclear: {error}"
            return Reason("stopgo:unclear", Verdict.DEFER, call.tool, detail, unchecked=unchecked, internal=str(error))
        folder = self._policy.source.folder
        is_ours = isinstance(error, _BadFact)
        place = str(problem_at(route.function, folder, str(error)) if is_ours else problem_from(error, folder))
        log.warning("The route `%s` failed: %s", route.name, place)
        cause = "gave a fact of the wrong type" if is_ours else f"failed with {type(error).__name__}"
        detail = f"The route `{route.name}` {cause}."
        return Reason("stopgo:route-error", Verdict.DENY, call.tool, detail, unchecked=unchecked, internal=place)

    def _with_running_facts(self, action: Action) -> Action:
        kind = self._policy.actions.get(action.name)
        if kind is None or not kind.running:
            return action
        facts, unknown = dict(action.facts), dict(action.unknown)
        for name, running in kind.running.items():
            try:
                value = self._running_fact(action, running)
                facts[name] = int(value) if kind.shape.fields[name].kind == "long" else value
            except Unknown as error:
                unknown[name] = str(error)
        return replace(action, facts=facts, unknown=unknown, reads=action.reads + self._fact_source.take_reads())

    def _running_fact(self, action: Action, running: Running) -> Decimal | bool:
        for name in running.by:
            if name in action.unknown:
                raise Unknown(action.unknown[name])
        key = {name: action.facts.get(name) for name in running.by}
        tally = self._fact_source.tally(
            running.after or action.name, running.field, key, running.window, by_route=False
        )
        if running.after:
            return tally.successes > 0
        total = tally.total if running.field else Decimal(tally.count)
        # One call can carry several of the action, and each must see the others.
        for other in self.actions:
            if other.name == action.name and all(other.facts.get(name, key[name]) == key[name] for name in key):
                share = contribution(other.facts.get(running.field)) if running.field else Decimal(1)
                total = None if total is None or share is None else EXACT.add(total, share)
        if total is None:
            raise Unknown(f"the `{running.field}` of this call or an earlier one is not known")
        return total

    def deny(self, rule: str, tool: str, detail: str, advice: str | None = None) -> None:
        self.reasons.append(Reason(rule, Verdict.DENY, tool, detail, advice=advice))


def blank_actions(
    policy: Policy, route: Route, server: str, why: str = NOT_WORKED_OUT, *, unclear: bool = False
) -> list[Action]:
    """Each action that a route could give, with every fact unknown."""
    return [
        Action(name, server, {}, dict.fromkeys(policy.actions[name].shape.fields, why), route.name, unclear=unclear)
        for name in route.gives
    ]


def _is_triggered(trigger: Trigger, call: Call) -> bool:
    for name, pattern in trigger.matching.items():
        value = call.arguments.get(name)
        if value is None or not pattern.search(value if isinstance(value, str) else jsonio.dumps(value).decode()):
            return False
    return True


def _items(returned: Any, limit: int) -> list[Any]:
    if not isinstance(returned, list | tuple | set | Iterator):
        return [] if returned is None else [returned]
    items = list(islice(returned, limit + 1))
    if len(items) > limit:
        raise ValueError(f"a route may give at most {limit} actions")
    return [item for item in items if item is not None]


def _as_decimal(name: str, value: Any) -> Decimal:
    number = jsonio.numeral(value) if isinstance(value, str) else value
    if not jsonio.is_number(number):
        raise TypeError(f"`{name}` is annotated Decimal, and the argument is not a number")
    return Decimal(number)  # type: ignore[arg-type]
