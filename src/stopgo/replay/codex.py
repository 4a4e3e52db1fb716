"""Reads a Codex rollout as events. Each tool gets the name and the arguments that Codex gives to its hooks."""

import re
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.values import Call, Outcome, Result
from stopgo.hosts.hooks.events import users_own
from stopgo.hosts.mcp.wire import object_at, tool_result
from stopgo.replay.codex_scripts import Use, uses_in
from stopgo.replay.events import Called, Event, Returned, Started, UserSaid
from stopgo.replay.fields import expect, identifier, letters, optional
from stopgo.replay.lenient import flaw_in
from stopgo.replay.messages import ABOUT_A_CALL, Reader, at, parse_now
from stopgo.replay.responses import Item, is_item, shell_arguments

_KNOWN_LINES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_SHELL_TOOLS = ("exec_command", "shell", "shell_command", "container.exec", "local_shell")
_EXIT = re.compile(r"(?m)^(?:Process exited with code|Exit code:) (-?\d+)$")
_RUNNING = re.compile(r"(?m)^Process running with session ID (\d+)$")
_NOT_RECORDED = "a script computed it, and Codex did not record the result of that"


def is_rollout_line(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in _KNOWN_LINES and "payload" in item


def session_of(lines: list[Any]) -> str | None:
    session = object_at(lines[0], "payload").get("id") if lines[0]["type"] == "session_meta" else None
    return session if isinstance(session, str) else None


def events_of_rollout(lines: list[Any], name: str, zone: tzinfo) -> Iterator[Event]:
    yield Started(name)
    rollout = _Rollout(name)
    for index, line in enumerate(lines):
        with at(f"entry {index + 1}"):
            yield from rollout.read(expect(line, dict, "an entry"), index, zone)
    yield from rollout.end_script()


class _Rollout:
    """The state of one session while its lines are read."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._reader = Reader(run, None, None, {}, partial=True)
        self._now: datetime | None = None
        self._cwd: str | None = None
        self._workspace: str | None = None
        self._is_subagent = False
        self._ids: set[str | None] = set()
        self._calls: dict[str, Call] = {}
        self._running: dict[str, str] = {}
        """The key of each command that outlived its call, by its session."""
        self._written_out: list[Called] = []
        self._computed: list[Called] = []
        """A script's calls that await Codex's record of them, with arguments that are known and that are not."""

    def read(self, line: Item, index: int, zone: tzinfo) -> Iterator[Event]:
        kind = line.get("type")
        if kind not in _KNOWN_LINES:
            self._reader.strays.check(line)
            return
        payload = expect(line.get("payload"), dict, "`payload`")
        self._now = parse_now(optional(line, "timestamp", str), zone) or self._now
        if kind in ("session_meta", "turn_context"):
            self._cwd = _path(optional(payload, "cwd", str)) or self._cwd
            self._workspace = self._workspace or self._cwd
            self._is_subagent |= "subagent" in object_at(payload, "source")
        elif kind == "response_item":
            yield from self._item(payload, index)
        elif kind == "event_msg":
            yield from self._event(object_at(payload, "item") if payload.get("type") == "item_completed" else payload)

    def _item(self, item: Item, index: int) -> Iterator[Event]:
        kind = expect(item.get("type"), str, "an item's `type`")
        self._ids |= {identifier(item.get("call_id")), identifier(item.get("id"))}
        if kind == "custom_tool_call" and item.get("name") == "exec":
            yield from self._script(item, index)
        # A message with the user's role may be Codex's own, such as AGENTS.md. The user's words come as an event.
        elif item.get("role") == "assistant" or is_item(item) or ABOUT_A_CALL.search(kind):
            for event in self._reader.message(item, index):
                if isinstance(event, Called):
                    yield self._placed(event)
                elif isinstance(event, Returned):
                    yield from self._returned(event, item.get("output"))
                else:
                    yield event
        else:
            self._reader.strays.check(item)

    def _placed(self, called: Called) -> Called:
        tool, arguments, namespace = called.call.tool, called.call.arguments, called.namespace
        if namespace and namespace.startswith("mcp__"):
            tool, namespace = f"{namespace.rstrip('_')}__{tool.lstrip('_')}", None
        elif tool in _SHELL_TOOLS and isinstance(arguments, dict):
            tool = "Bash"
            arguments = shell_arguments(arguments.get("cmd", arguments.get("command")), arguments.get("workdir"))
        elif tool == "apply_patch" and isinstance(arguments, dict) and "input" in arguments:
            arguments = {"command": arguments["input"]}
        call = self._calls[called.key or called.id] = Call(tool, arguments)
        return replace(
            called,
            call=call,
            namespace=namespace,
            now=self._now,
            cwd=self._cwd,
            workspace=self._workspace,
            host="codex",
        )

    def _returned(self, returned: Returned, output: Any) -> Iterator[Event]:
        call = self._calls.get(returned.key, Call("", {}))
        status, session = _ending(output)
        if call.tool == "Bash":
            if session:
                self._running[session] = returned.key
            returned = replace(returned, outcome=_outcome(status == 0))
        elif call.tool == "write_stdin" and status == 0 and isinstance(call.arguments, dict):
            key = self._running.pop(str(call.arguments.get("session_id")), None)
            if key:
                yield Returned(self._run, key, returned.result, Outcome.SUCCESS)
        yield returned

    def _script(self, item: Item, index: int) -> Iterator[Event]:
        yield from self.end_script()
        for number, use in enumerate(uses_in(expect(item.get("input"), str, "a script's `input`")), 1):
            called = self._new_call(f"{identifier(item.get('call_id')) or index}.{number}", use)
            if use.is_literal:
                self._written_out.append(called)
                yield called
            elif use.name != "write_stdin":  # Hooks do not see it, and it mostly waits for a command.
                self._computed.append(called)

    def end_script(self) -> Iterator[Event]:
        """A call that cannot be known is denied, so that its run does not pass for clean."""
        computed, self._computed = self._computed, []
        yield from computed

    def _new_call(self, call_id: str, use: Use) -> Called:
        flaw = flaw_in(use.argument) if use.is_literal else _NOT_RECORDED
        arguments = {"input": use.argument} if isinstance(use.argument, str) else use.argument
        call = Call(use.name or "exec", {} if flaw else arguments)
        storable = call_id.encode(errors="backslashreplace").decode()
        return self._placed(Called(self._run, storable, call, flaw=flaw, key=f"inner-{len(self._calls)}"))

    def _event(self, event: Item) -> Iterator[Event]:
        if letters(str(event.get("type"))) == "usermessage":
            parts = [part.get("text") for part in optional(event, "content", list) or [] if isinstance(part, dict)]
            text = users_own("\n".join(part for part in (event.get("message"), *parts) if isinstance(part, str)))
            if text and not self._is_subagent:
                yield UserSaid(self._run, text)
        elif finished := _finished(event):
            call_id = identifier(event.get("call_id") or event.get("id"))
            if call_id is None or call_id not in self._ids:  # If it has no item of its own, a script made it.
                self._ids.add(call_id)
                yield from self._inner_call(call_id or "script", *finished)

    def _inner_call(self, call_id: str, use: Use, result: Result | None, outcome: Outcome | None) -> Iterator[Event]:
        called = self._new_call(call_id, use)
        if earlier := next((each for each in self._written_out if _is_same(each.call, called.call)), None):
            self._written_out.remove(earlier)
            called = earlier
        else:
            # A record accounts for one place in the script. Another may have started a command that never ended.
            places = (each for each in self._computed if each.call.tool in (called.call.tool, "exec"))
            if place := next(places, None):
                self._computed.remove(place)
            yield called
        yield Returned(self._run, called.key or called.id, result, outcome)


def _finished(event: Item) -> tuple[Use, Result | None, Outcome | None] | None:
    """A call that has ended, from an event of the older kind or from a completed item."""
    kind = event.get("type")
    if kind in ("CommandExecution", "exec_command_end"):
        if event.get("source") in ("user_shell", "unified_exec_interaction"):
            return None
        arguments = {"command": event.get("command"), "workdir": _path(optional(event, "cwd", str))}
        output = optional(event, "aggregated_output", str) or ""
        return Use("shell", arguments, True), Result(output), _outcome(event.get("exit_code") == 0)
    if kind in ("FileChange", "patch_apply_end"):
        succeeded = event.get("status") == "completed" or event.get("success") is True
        patch = _as_patch(expect(event.get("changes"), dict, "`changes`"))
        return Use("apply_patch", patch, True), Result(""), _outcome(succeeded)
    if kind in ("McpToolCall", "mcp_tool_call_end"):
        call = object_at(event, "invocation") or event
        name = re.sub(r"\W", "_", f"mcp__{call.get('server')}__{call.get('tool')}")
        answer = object_at(object_at(event, "result"), "Ok") or object_at(event, "result")
        is_readable = isinstance(answer.get("content"), list) and not flaw_in(answer)
        return Use(name, call.get("arguments") or {}, True), tool_result(answer) if is_readable else None, None
    return None


def _as_patch(changes: Item) -> str:
    lines = ["*** Begin Patch"]
    for path, change in changes.items():
        kind = expect(change, dict, "a change").get("type")
        if kind == "add":
            lines += [f"*** Add File: {path}", *(f"+{line}" for line in str(change.get("content", "")).splitlines())]
        elif kind == "delete":
            lines.append(f"*** Delete File: {path}")
        else:
            moved = [f"*** Move to: {change['move_path']}"] if change.get("move_path") else []
            diff = re.sub(r"(?m)^@@.*", "@@", str(change.get("unified_diff", "")))
            lines += [f"*** Update File: {path}", *moved, *diff.splitlines()]
    return "\n".join([*lines, "*** End Patch"])


def _is_same(written: Call, recorded: Call) -> bool:
    """Codex records a command's folder in full, and a patch's files by their full paths."""
    if written.tool != recorded.tool or not isinstance(written.arguments, dict):
        return False
    ours = written.arguments.get("command")
    if written.tool == "apply_patch":
        return _patched_names(str(ours)) == _patched_names(recorded.arguments.get("command", ""))
    return ours == recorded.arguments.get("command") if written.tool == "Bash" else written == recorded


def _patched_names(patch: str) -> set[str]:
    return {path.rpartition("/")[2] for path in re.findall(r"(?m)^\*\*\* \w+ File: (.*)", patch)}


def _ending(output: Any) -> tuple[Any, str | None]:
    """A command's exit status, or the session in which it still runs. Only the lines before its own output count."""
    if not isinstance(output, str):
        return None, None
    if output.startswith("{"):
        try:
            return object_at(jsonio.loads(output), "metadata").get("exit_code"), None
        except jsonio.BadJson:
            return None, None
    head, has_head, _ = output.partition("\nOutput:")
    status, session = (pattern.search(head) if has_head else None for pattern in (_EXIT, _RUNNING))
    return (0 if status and status[1] == "0" else None), session[1] if session else None


def _outcome(succeeded: bool) -> Outcome:
    """As for the hook, a command that failed may have done half of its work."""
    return Outcome.SUCCESS if succeeded else Outcome.UNKNOWN


def _path(text: str | None) -> str | None:
    return unquote(urlsplit(text).path) if text and text.startswith("file:///") else text
