"""Runs a policy's tests/*.toml. Each example is a small recorded run, with the verdict that it should get."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.jsonio import BadJson
from stopgo.core.plain import plain
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.values import Action, Call, Decision
from stopgo.facts.duties import FINISH_CALL
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.compiled import Policy
from stopgo.policy.finish import is_duty
from stopgo.policy.folder import read_limited, text_of
from stopgo.policy.problems import PolicyError, Problem
from stopgo.policy.toml import TomlFile
from stopgo.policy.tools import DEFAULT_SERVER
from stopgo.replay.events import Answer, Called, Event, Returned, Started, UserSaid
from stopgo.replay.messages import result_of
from stopgo.replay.replayer import Replayer

Values = dict[str, Any] | str
"""A table, or the text of a JSON object, since TOML has no null."""


class _Exchange(Struct, frozen=True):
    """A `lookup` or an `earlier` entry: a call or an action, with its result."""

    tool: str = ""
    arguments: Values = {}
    action: str = ""
    facts: Values = {}
    run: str | None = None
    principal: str | None = None
    result: Any = None
    error: str | None = None
    at: datetime | None = None

    def __post_init__(self) -> None:
        if self.result is not None and self.error is not None:
            raise ValueError("give `result` or `error`, not both")
        if bool(self.tool) == bool(self.action):
            raise ValueError("`tool` is missing: give it, or `action`")

    @property
    def answer(self) -> Answer:
        result = result_of(plain(self.result) if self.error is None else self.error, is_error=self.error is not None)
        return Answer(Call(self.tool or self.action, _values(self.arguments)), result)


class _Shared(Struct, frozen=True, kw_only=True):
    """The keys that a file can set for all of its examples, and an example for itself."""

    now: datetime | None = None
    principal: str | None = None
    cwd: str | None = None
    task: Values | None = None
    user_said: list[str] | None = None
    lookup: list[_Exchange] = []
    earlier: list[_Exchange] = []


class _Example(_Shared, frozen=True):
    """One `[[test]]`."""

    name: str
    tool: str = ""
    expect: Literal["permit", "deny", "defer", "stop"] | None = None
    arguments: Values = {}
    action: str = ""
    """In place of a tool: an action, with `facts`. One that is left out is unknown, or is counted from `earlier`."""
    facts: Values = {}
    rules: list[str] | None = None
    observed: list[str] | None = None
    duties: list[str] | None = None
    """In place of a call: the duties that are open if the run ends after `earlier`."""
    report: str = ""

    def __post_init__(self) -> None:
        if self.duties is not None and (
            self.tool or self.action or self.expect or self.arguments or self.rules is not None
        ):
            raise ValueError("`duties` stands for a run's end, and takes no `tool`, `arguments`, `expect` or `rules`")
        if self.duties is None and not (bool(self.tool) != bool(self.action) and self.expect):
            raise ValueError(
                f"`{'tool' if self.expect or not self.tool else 'expect'}` is missing: give "
                "`tool` and `expect`, or `duties`"
            )
        if self.duties is None and self.report:
            raise ValueError("`report` goes with `duties`")


class _File(_Shared, frozen=True):
    """One TOML file in tests/."""

    test: list[_Example] = []


@dataclass(frozen=True)
class Tested:
    """One example, with the decision that it got."""

    name: str
    place: Problem
    """Where the example stands, and what went wrong. The message is empty if it passed."""
    decision: Decision


def run_examples(live: LivePolicy) -> Iterator[Tested]:
    policy = live.current()
    folder = live.source.folder.path
    for path in sorted((folder / "tests").rglob("[!.]*.[tT][oO][mM][lL]")):
        name = path.relative_to(folder).as_posix()
        text = text_of(name, read_limited(folder, name))
        if not text.strip():  # An emptied file would lose its examples in silence, and the rest would still pass.
            raise PolicyError(Problem(name, 1, "The file is empty. Add a [[test]], or delete it."))
        toml = TomlFile(name, text)
        file = toml.read(_File)
        for index, example in enumerate(file.test):
            try:
                task = file.task if example.task is None else example.task
                replayer = Replayer(
                    live,
                    example.principal or file.principal or DEFAULT_PRINCIPAL,
                    None if task is None else _values(task),
                )
                decision = _decide(policy, replayer, example, list(_events(policy, file, example)))
            except (StopgoError, BadJson) as error:
                raise PolicyError(toml.problem(("test", index), str(error))) from None
            yield Tested(example.name, toml.problem(("test", index), _difference(policy, example, decision)), decision)


def _decide(policy: Policy, replayer: Replayer, example: _Example, events: list[Event]) -> Decision:
    if example.duties is None:
        return list(replayer.judge(events))[-1][1]
    if not any(map(is_duty, policy.source.rules)):  # With no duty in the policy, `duties = []` would always pass.
        raise StopgoError("The policy has no duty. A duty is a forbid on `Finish`.")
    *earlier, end = events
    assert isinstance(end, Called)
    deque(replayer.judge(earlier), maxlen=0)
    return replayer.duties(end)


def _events(policy: Policy, file: _File, example: _Example) -> Iterator[Event]:
    def aware(moment: datetime | None) -> datetime | None:
        return moment and moment.replace(tzinfo=moment.tzinfo or policy.config.zone)

    run = "example"
    now = aware(example.now or file.now)
    cwd = example.cwd or file.cwd
    said = file.user_said if example.user_said is None else example.user_said
    lookups = tuple(lookup.answer for lookup in (*file.lookup, *example.lookup))
    for exchange in (*file.lookup, *example.lookup, *file.earlier, *example.earlier):
        # A misspelt tool would count for nothing, and the example might still pass.
        if exchange.tool and not policy.knows(exchange.tool):
            raise StopgoError(f"There is no tool `{exchange.tool}`.{did_you_mean(exchange.tool, policy.tools)}")
    yield Started(run, hears_user=said is not None)
    yield from (UserSaid(run, text) for text in said or ())
    history = (*file.earlier, *example.earlier)
    yield from (Started(other) for other in dict.fromkeys(each.run or run for each in history) if other != run)
    for number, earlier in enumerate(history):
        answer = earlier.answer
        given = _given(policy, earlier)
        at = aware(earlier.at) or now
        own = earlier.run or run
        yield Called(own, str(number), answer.call, at, lookups, principal=earlier.principal, cwd=cwd, given=given)
        if answer.result:
            yield Returned(own, str(number), answer.result)
    name = example.tool or example.action
    last = Call(name, _values(example.arguments)) if name else Call(FINISH_CALL, {"report": example.report})
    yield Called(run, "call", last, now, lookups, cwd=cwd, given=_given(policy, example))


def _values(given: Values) -> dict[str, Any]:
    values = jsonio.loads(given) if isinstance(given, str) else plain(given)
    if not isinstance(values, dict):
        raise StopgoError("Give a table, or the text of a JSON object.")
    return values


def _given(policy: Policy, example: _Example | _Exchange) -> Action | None:
    if not example.action:
        return None
    if example.action not in policy.actions:
        raise StopgoError(f"There is no action `{example.action}`.{did_you_mean(example.action, policy.actions)}")
    kind = policy.actions[example.action]
    try:
        facts = conform(replace(kind.shape, closed=True), _values(example.facts))
    except Mismatch as error:
        raise StopgoError(f"In `facts`, {error}.") from None
    unknown = dict.fromkeys(kind.shape.fields.keys() - facts.keys() - kind.running.keys(), "it was not given")
    return Action(example.action, DEFAULT_SERVER, facts, unknown)


def _difference(policy: Policy, example: _Example, decision: Decision) -> str:
    """How the decision differs from what the example expects. Empty if it passes."""
    got = f"{decision.verdict} by {', '.join(decision.rules)}" if decision.rules else str(decision.verdict)
    observed = sorted({reason.rule for reason in decision.observed})
    if example.duties is not None and sorted(example.duties) != decision.rules:
        return f"expected the open duties {example.duties}, got {decision.rules}"
    accepted = ("deny", "defer") if example.expect == "stop" else (example.expect,)
    if example.expect and decision.verdict not in accepted:
        return f"expected {example.expect}, got {got}"
    if example.rules is not None and sorted(example.rules) != decision.rules:
        return f"expected {example.expect} by {', '.join(example.rules) or 'no rule'}, got {got}"
    if example.observed is not None and sorted(example.observed) != observed:
        return f"expected observed {example.observed}, got {observed}"
    if example.duties is not None:
        doubtful = [reason.rule for reason in decision.deciding if reason.unknown]
        return f"`{doubtful[0]}` is open only because a fact is unknown. Give `now` or `lookup`." if doubtful else ""
    if example.rules is None and decision.rules and all(map(_is_failure_id, decision.rules)):
        # A misspelt tool is denied too, and must not pass for a working rule.
        hint = "" if policy.knows(example.tool) else did_you_mean(example.tool, policy.tools)
        return f"got {got}, and by no rule of the policy. If that is meant, list it in `rules`.{hint}"
    if example.expect == "stop":
        return ""
    if example.rules is None and decision.deciding and all(reason.unknown for reason in decision.deciding):
        return f"got {got}, but only because a fact is unknown. Give `now` or `lookup`, or list `rules` if meant."
    return ""


def _is_failure_id(rule: str) -> bool:
    return rule.startswith("stopgo:") and rule not in ("stopgo:no-permit", "stopgo:unclear")
