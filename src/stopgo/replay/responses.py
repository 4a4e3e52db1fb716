"""Restates the items of OpenAI's Responses API as plain calls and results.

The API's own shell and patch tools become `Bash` and `apply_patch`, so that the rules on commands and files apply.
"""

import shlex
from collections.abc import Iterator
from typing import Any

from stopgo.replay.fields import BadRun, expect, optional

Item = dict[str, Any]

_BOOKKEEPING = (
    "reasoning", "compaction", "compaction_trigger", "mcp_list_tools", "additional_tools", "tool_search_call",
    "tool_search_output",
)  # fmt: skip
# The tools that the provider runs, each with the fields that are its arguments and the one that is its result.
_HOSTED = {
    "web_search_call": (("action",), "results"),
    "file_search_call": (("queries",), "results"),
    "code_interpreter_call": (("code",), "outputs"),
    "image_generation_call": (("revised_prompt",), "status"),
}
_APPROVALS = ("mcp_approval_request", "mcp_approval_response")
_SHELLS = ("sh", "bash", "zsh", "dash")


def is_item(value: Any) -> bool:
    """Whether this is an item other than a message, a function's call or its result."""
    kind = value.get("type") if isinstance(value, dict) else None
    return isinstance(kind, str) and kind in (*_BOOKKEEPING, *_APPROVALS, *_HOSTED, *_READERS)


class Items:
    """Restates the items of one run."""

    def __init__(self) -> None:
        self._asked: set[str] = set()

    def restate(self, item: Item) -> Iterator[Item]:
        """The `function_call` and `function_call_output` items that say the same."""
        kind = item["type"]
        if kind in _HOSTED:
            names, result = _HOSTED[kind]
            yield call(item.get("id"), kind.removesuffix("_call"), {name: item.get(name) for name in names})
            if item.get("status") in ("completed", "failed"):
                yield _result(item.get("id"), item.get(result), failed=item["status"] == "failed")
        elif kind == "mcp_approval_request":
            self._asked.add(expect(item.get("id"), str, "`id`"))
            yield from _mcp_call(item)
        elif kind == "mcp_call" and optional(item, "approval_request_id", str) in self._asked:
            _, *results = _mcp_call({**item, "id": item["approval_request_id"]})  # Its request was the call.
            yield from results
        elif kind == "mcp_approval_response":
            if item.get("approve") is False and optional(item, "approval_request_id", str) in self._asked:
                yield _result(item["approval_request_id"], "It was not approved.", failed=True)
        elif kind not in _BOOKKEEPING:
            yield from _READERS[kind](item)


def call(call_id: Any, name: Any, arguments: Any, namespace: Any = None) -> Item:
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments, "namespace": namespace}


def _result(call_id: Any, output: Any, *, failed: bool = False) -> Item:
    return {"type": "function_call_output", "call_id": call_id, "output": output, "is_error": failed}


def shell_arguments(command: Any, workdir: Any = None, env: Any = None) -> Item:
    """The arguments of `Bash`, for a line or for a program with its arguments."""
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        if env:
            command = ["env", *(f"{name}={value}" for name, value in expect(env, dict, "`env`").items()), *command]
        is_wrapped = len(command) == 3 and command[0].rpartition("/")[2] in _SHELLS and command[1] in ("-c", "-lc")
        command = command[2] if is_wrapped else shlex.join(command)
    return {"command": command, **({"workdir": workdir} if workdir else {})}


def _custom_call(item: Item) -> Iterator[Item]:
    key = "command" if item.get("name") == "apply_patch" else "input"
    text = expect(item.get("input"), str, "a custom call's `input`")
    yield call(item.get("call_id"), item.get("name"), {key: text}, item.get("namespace"))


def _local_shell_call(item: Item) -> Iterator[Item]:
    action = expect(item.get("action"), dict, "`action`")
    arguments = shell_arguments(action.get("command"), action.get("working_directory"), action.get("env"))
    yield call(item.get("call_id") or item.get("id"), "Bash", arguments)


def _shell_call(item: Item) -> Iterator[Item]:
    """Each command is a call, since each has a shell and a result of its own."""
    for line in expect(expect(item.get("action"), dict, "`action`").get("commands"), list, "`commands`"):
        yield call(item.get("call_id"), "Bash", shell_arguments(line))


def _shell_output(item: Item) -> Iterator[Item]:
    for output in expect(item.get("output"), list, "`output`"):
        outcome = optional(expect(output, dict, "a command's output"), "outcome", dict) or {}
        yield _result(item.get("call_id"), output, failed=outcome.get("exit_code") != 0)


def _patch_call(item: Item) -> Iterator[Item]:
    yield call(item.get("call_id"), "apply_patch", expect(item.get("operation"), dict, "`operation`"))


def _computer_call(item: Item) -> Iterator[Item]:
    actions = item.get("actions") or [expect(item.get("action"), dict, "`action`")]
    yield call(item.get("call_id"), "computer", {"actions": actions})


def _mcp_call(item: Item) -> Iterator[Item]:
    if "arguments" not in item:
        raise BadRun("an MCP call has no `arguments`")
    yield call(item.get("id"), item.get("name"), item["arguments"], item.get("server_label"))
    if item.get("error") or item.get("output") is not None:
        yield _result(item.get("id"), item.get("error") or item["output"], failed=bool(item.get("error")))


def _output(item: Item) -> Iterator[Item]:
    yield _result(item.get("call_id") or item.get("id"), item.get("output"), failed=item.get("status") == "failed")


_READERS = {
    "custom_tool_call": _custom_call,
    "local_shell_call": _local_shell_call,
    "shell_call": _shell_call,
    "apply_patch_call": _patch_call,
    "computer_call": _computer_call,
    "mcp_call": _mcp_call,
    "shell_call_output": _shell_output,
    "custom_tool_call_output": _output,
    "local_shell_call_output": _output,
    "apply_patch_call_output": _output,
    "computer_call_output": _output,
}
