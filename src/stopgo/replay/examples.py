"""Runs a policy's tests/*.toml. Each example is a small recorded run, with the verdict that it should get."""

from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, Unclear, Unknown, did_you_mean
from stopgo.core.jsonio import BadJson
from stopgo.core.plain import plain
from stopgo.core.scope import scopes_from_mapping
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.values import Action, Call, Decision, Read, Result
from stopgo.facts.duties import FINISH_CALL
from stopgo.facts.messages.values import Medium
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.authorizers import KIND
from stopgo.policy.compiled import Policy
from stopgo.policy.finish import is_duty
from stopgo.policy.folder import read_limited, text_of
from stopgo.policy.problems import PolicyError, Problem
from stopgo.policy.toml import TomlFile
from stopgo.policy.tools import DEFAULT_SERVER
from stopgo.replay.events import Answer, Called, Event, Returned, Started, UserSaid
from stopgo.replay.example_files import Content, Edit, ExampleWorkspace
from stopgo.replay.example_servers import ExampleServers, GivenChannel, GivenPerson, GivenPost
from stopgo.replay.messages import result_of
from stopgo.replay.replayer import Replayer

_RUN = "example"
_GIVE = "Give `now` or `lookup`, the files or the posts"
Values = dict[str, Any] | str
"""A table, or the text of a JSON object, since TOML has no null."""


class _Exchange(Struct, frozen=True):
    """A `lookup` or an `earlier` entry: a call, an action or an edit, with its result."""

    tool: str = ""
    arguments: Values = {}
    action: str = ""
    facts: Values = {}
    edit: Edit | list[Edit] = []
    run: str | None = None
    principal: str | None = None
    roles: tuple[str, ...] | None = None
    result: Any = None
    error: str | None = None
    at: datetime | None = None

    def __post_init__(self) -> None:
        if self.result is not None and self.error is not None:
            raise ValueError("give `result` or `error`, not both")
        if sum(map(bool, (self.tool, self.action, self.edit))) != 1:
            raise ValueError("`tool` is missing: give it, or `action`, or `edit`")

    @property
    def answer(self) -> Answer:
        result = result_of(plain(self.result) if self.error is None else self.error, is_error=self.error is not None)
        return Answer(Call(self.tool or self.action, _values(self.arguments)), result)


class _Shared(Struct, frozen=True, kw_only=True):
    """The keys that a file can set for all of its examples, and an example for itself."""

    now: datetime | None = None
    principal: str | None = None
    roles: tuple[str, ...] | None = None
    cwd: str | None = None
    task: Values | None = None
    queues: list[str] | None = None
    user_said: list[str] | None = None
    lookup: list[_Exchange] = []
    authorizers: dict[str, bool] = {}
    earlier: list[_Exchange] = []
    workspace: str | None = None
    files: dict[str, Content] | None = None
    people: list[GivenPerson] | None = None
    channels: list[str | GivenChannel] | None = None
    mail: list[GivenPost] | None = None
    posts: list[GivenPost] | None = None
    tickets: list[GivenPost] | None = None
    events: list[GivenPost] | None = None


class _Example(_Shared, frozen=True):
    """One `[[test]]`."""

    name: str
    tool: str = ""
    expect: Literal["permit", "deny", "defer", "stop"] | None = None
    arguments: Values = {}
    action: str = ""
    """In place of a tool: an action, with `facts`. One that is left out is unknown, or is counted from `earlier`."""
    facts: Values = {}
    edit: Edit | list[Edit] = []
    """In place of a tool: changes to the workspace, judged as one staged command."""
    rules: list[str] | None = None
    observed: list[str] | None = None
    duties: list[str] | None = None
    """In place of a call: the duties that are open if the run ends after `earlier`."""
    report: str = ""

    def __post_init__(self) -> None:
        subjects = sum(map(bool, (self.tool, self.action, self.edit)))
        if subjects > 1:
            raise ValueError("give only one of `tool`, `action` and `edit`")
        if self.duties is not None and (subjects or self.expect or self.arguments or self.rules is not None):
            raise ValueError("`duties` stands for a run's end, and takes no `tool`, `arguments`, `expect` or `rules`")
        if self.duties is None and not (subjects and self.expect):
            raise ValueError(
                f"`{'tool' if self.expect or not subjects else 'expect'}` is missing: give "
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
    for path, (toml, file) in sorted(_read_files(live.source.folder.path).items()):
        for index, example in enumerate(file.test):
            try:
                with ExitStack() as stack:
                    workspace = _workspace(path.parent, file, example, stack)
                    stack.enter_context(_servers(policy, file, example))
                    decision = _ExampleRun(live, file, example, workspace).decide()
            except (StopgoError, BadJson, Unclear, Unknown, OSError) as error:
                raise PolicyError(toml.problem(("test", index), str(error))) from None
            yield Tested(example.name, toml.problem(("test", index), _difference(policy, example, decision)), decision)


def _read_files(folder: Path) -> dict[Path, tuple[TomlFile, _File]]:
    """Each file of examples. A TOML file inside a workspace is not one."""
    files = {}
    workspaces: set[Path] = set()
    for path in sorted((folder / "tests").rglob("[!.]*.[tT][oO][mM][lL]"), key=lambda path: (len(path.parts), path)):
        if not workspaces.isdisjoint(path.parents):
            continue
        name = path.relative_to(folder).as_posix()
        text = text_of(name, read_limited(folder, name))
        if not text.strip():  # An emptied file would lose its examples in silence, and the rest would still pass.
            raise PolicyError(Problem(name, 1, "The file is empty. Add a [[test]], or delete it."))
        toml = TomlFile(name, text)
        file = toml.read(_File)
        files[path] = (toml, file)
        workspaces |= {path.parent / each.workspace for each in (file, *file.test) if each.workspace} - {path.parent}
    return files


def _workspace(beside: Path, file: _File, example: _Example, stack: ExitStack) -> ExampleWorkspace | None:
    folder = example.workspace or file.workspace
    has_edits = example.edit or any(each.edit for each in (*file.earlier, *example.earlier))
    if not (folder or has_edits) and file.files is None and example.files is None:
        return None
    if example.cwd or file.cwd:
        raise StopgoError("An example with files runs in its workspace. Remove `cwd`.")
    scratch = Path(stack.enter_context(TemporaryDirectory(prefix="stopgo-test-")))
    return ExampleWorkspace(scratch, beside / folder if folder else None, (file.files or {}) | (example.files or {}))


def _servers(policy: Policy, file: _File, example: _Example) -> AbstractContextManager[None]:
    def both(key: str) -> list[Any]:
        return [*(getattr(file, key) or ()), *(getattr(example, key) or ())]

    keys: dict[Medium, str] = {"mail": "mail", "chat": "posts", "ticket": "tickets", "event": "events"}
    if all(getattr(each, key) is None for each in (file, example) for key in ("people", "channels", *keys.values())):
        return nullcontext()
    posts = {medium: both(key) for medium, key in keys.items()}
    return ExampleServers(policy, both("people"), both("channels"), posts, example.now or file.now).standing_in()


class _ExampleRun:
    """Replays one example: its earlier calls, and then its own."""

    def __init__(self, live: LivePolicy, file: _File, example: _Example, workspace: ExampleWorkspace | None) -> None:
        self._policy = live.current()
        self._file = file
        self._example = example
        self._workspace = workspace
        task = file.task if example.task is None else example.task
        principal = example.principal or file.principal or DEFAULT_PRINCIPAL
        queues = file.queues if example.queues is None else example.queues
        scopes = scopes_from_mapping(None if queues is None else {"queues": queues})
        self._roles = (file.roles if example.roles is None else example.roles) or ()
        self._replayer = Replayer(live, principal, None if task is None else _values(task), scopes=scopes)

    def decide(self) -> Decision:
        example = self._example
        self._check_tools()
        # With no duty in the policy, `duties = []` would always pass.
        if example.duties is not None and not any(map(is_duty, self._policy.source.rules)):
            raise StopgoError("The policy has no duty. A duty is a forbid on `Finish`.")
        deque(self._replayer.judge(self._history()), maxlen=0)
        if example.duties is None:
            return next(self._replayer.judge([self._called("call", example)]))[1]
        end = replace(self._called("call", example), call=Call(FINISH_CALL, {"report": example.report}))
        return self._replayer.duties(end)

    def _check_tools(self) -> None:
        """A misspelt tool would count for nothing, and the example might still pass."""
        file, example, policy = self._file, self._example, self._policy
        for role in (*self._roles, *(role for each in (*file.earlier, *example.earlier) for role in each.roles or ())):
            if role not in policy.config.jwt_roles:
                raise StopgoError(f"`roles` are those of a JWT, and `{role}` is not among the roles under [jwt].")
        if any(exchange.edit for exchange in (*file.lookup, *example.lookup)):
            raise StopgoError("An `edit` goes under `earlier`, and not under `lookup`.")
        for exchange in (*file.lookup, *example.lookup, *file.earlier, *example.earlier):
            if exchange.tool and not policy.knows(exchange.tool):
                raise StopgoError(f"There is no tool `{exchange.tool}`.{did_you_mean(exchange.tool, policy.tools)}")

    def _history(self) -> Iterator[Event]:
        """Each event is judged before the next is made, so a call sees the files as the edits before it left them."""
        file, example = self._file, self._example
        said = file.user_said if example.user_said is None else example.user_said
        yield Started(_RUN, hears_user=said is not None, roles=self._roles)
        yield from (UserSaid(_RUN, text) for text in said or ())
        history = (*file.earlier, *example.earlier)
        runs = dict.fromkeys(each.run or _RUN for each in history)
        yield from (Started(other, roles=self._roles) for other in runs if other != _RUN)
        for number, earlier in enumerate(history):
            called = self._called(str(number), earlier, earlier.at)
            roles = (earlier.roles or ()) if earlier.principal else earlier.roles
            called = replace(called, run=earlier.run or _RUN, principal=earlier.principal, roles=roles)
            yield called
            result = earlier.answer.result
            if self._workspace and called.staged and earlier.error is None:
                self._workspace.commit(called.staged, self._replayer.ledger)
                result = Result({"committed": len(called.staged.changes)})
            if result:
                yield Returned(called.run, called.id, result)

    def _answers(self) -> tuple[Read, ...]:
        """An authorizer allows the call unless the example says otherwise, so that examples test the rules."""
        declared = self._policy.config.authorizers
        given = dict.fromkeys(declared, True) | self._file.authorizers | self._example.authorizers
        for name in given.keys() - declared.keys():
            raise StopgoError(f"There is no authorizer `{name}`.{did_you_mean(name, declared)}")
        return tuple(Read(KIND, name, value={"allow": allow, "reasons": []}) for name, allow in given.items())

    def _called(self, key: str, step: _Example | _Exchange, at: datetime | None = None) -> Called:
        file, example, workspace = self._file, self._example, self._workspace
        if step.edit and workspace:
            call, staged = workspace.stage(self._policy, step.edit if isinstance(step.edit, list) else [step.edit])
        else:
            call, staged = Call(step.tool or step.action, _values(step.arguments)), None
        at = at or example.now or file.now
        return Called(
            _RUN,
            key,
            call,
            at and at.replace(tzinfo=at.tzinfo or self._policy.config.zone),
            tuple(lookup.answer for lookup in (*file.lookup, *example.lookup)),
            cwd=str(workspace.root) if workspace else example.cwd or file.cwd,
            given=_given(self._policy, step),
            has_files=workspace is not None,
            staged=staged,
            answers=self._answers(),
        )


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
        return f"`{doubtful[0]}` is open only because a fact is unknown. {_GIVE}." if doubtful else ""
    if example.rules is None and decision.rules and all(map(_is_failure_id, decision.rules)):
        # A misspelt tool is denied too, and must not pass for a working rule.
        hint = "" if not example.tool or policy.knows(example.tool) else did_you_mean(example.tool, policy.tools)
        return f"got {got}, and by no rule of the policy. If that is meant, list it in `rules`.{hint}"
    if example.expect == "stop":
        return ""
    if example.rules is None and decision.deciding and all(reason.unknown for reason in decision.deciding):
        return f"got {got}, but only because a fact is unknown. {_GIVE}, or list `rules` if meant."
    return ""


def _is_failure_id(rule: str) -> bool:
    return rule.startswith("stopgo:") and rule not in ("stopgo:no-permit", "stopgo:unclear", "stopgo:authorizer")
