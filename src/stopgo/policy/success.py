"""Decides how a call ended. In doubt it is `unknown`, which counts toward ceilings and meets no prerequisite."""

import re
from typing import Any

from stopgo.core import jsonio
from stopgo.core.patterns import pattern_for
from stopgo.core.values import Outcome, Result
from stopgo.policy.compiled import Policy
from stopgo.policy.config import ResultTest
from stopgo.policy.tools import matches

_ABSENT = object()
_SDK_ERROR = re.compile(
    r"MCP error -\d+: (?!Input validation error)"  # The TypeScript SDK's form of any protocol error.
    r"|Output validation error"
    r"|Error executing tool [^\s:]+(?:$|: \d+ validation errors? for (?!\w*Arguments\b))"  # The Python SDK's crash.
    r"|Error calling tool '|Upstream request timed out"  # FastMCP's forms of an exception that the tool did not expect.
)
"""Errors that come from an MCP SDK and not from the tool. The tool may have acted before the error."""


def result_from_text(text: str, is_error: bool = False) -> Result:
    """Objects and lists are parsed. Other text stays text, so that an id like 0042 is not a number."""
    if text.lstrip()[:1] in ("{", "["):
        try:
            return Result(jsonio.loads(text), is_error)
        except jsonio.BadJson:
            pass
    return Result(text, is_error)


def outcome_of_error(policy: Policy, tool: str, error: dict[str, Any]) -> Outcome:
    """For a JSON-RPC error. No code shows that the tool did nothing, so only the policy can say that."""
    settings = policy.settings_for(tool)
    forms = (Result(error["message"]), Result(error))
    if any(holds(settings.unknown, form) for form in forms):
        return Outcome.UNKNOWN
    return Outcome.FAILURE if any(holds(settings.failure, form) for form in forms) else Outcome.UNKNOWN


def outcome_of(policy: Policy, tool: str, result: Result) -> Outcome:
    settings = policy.settings_for(tool)
    if holds(settings.unknown, result):
        return Outcome.UNKNOWN
    if holds(settings.failure, result):
        return Outcome.FAILURE
    if result.is_error:
        from_sdk = isinstance(result.value, str) and _SDK_ERROR.match(result.value)
        return Outcome.UNKNOWN if from_sdk else Outcome.FAILURE
    tests = [test for test in policy.source.declared.success_tests if matches(test.tool, tool)]
    if tests:
        most_specific = min(tests, key=lambda test: (test.tool != tool, -len(test.tool)))
        try:
            answer = most_specific.function(result.value)
        except Exception:
            return Outcome.UNKNOWN
        if answer is True:
            return Outcome.SUCCESS
        return Outcome.FAILURE if answer is False else Outcome.UNKNOWN
    if settings.success:
        if holds(settings.success, result):
            return Outcome.SUCCESS
        return Outcome.FAILURE if _says_the_opposite(settings.success, result) else Outcome.UNKNOWN
    return Outcome.UNKNOWN if _looks_failed(result.value) else Outcome.SUCCESS


def holds(test: ResultTest | None, result: Result) -> bool:
    if test is None:
        return False
    if test.text:
        text = result.value if isinstance(result.value, str) else jsonio.dumps(result.value).decode()
        if not pattern_for(test.text).search(text):
            return False
    return _has(result.value, test.json or {})


def _has(value: Any, wanted: Any) -> bool:
    """A TOML table matches if all its fields do, and a list matches if any of its values does."""
    if isinstance(wanted, dict):
        fields = value if isinstance(value, dict) else {}
        return all(_has(fields.get(name, _ABSENT), item) for name, item in wanted.items())
    if isinstance(wanted, list):
        return any(_has(value, option) for option in wanted)
    return isinstance(value, bool) == isinstance(wanted, bool) and bool(value == wanted)


def _says_the_opposite(test: ResultTest, result: Result) -> bool:
    """If success is `ok: true`, then `ok: false` is a failure. Only flags count: `status: "pending"` is unknown."""
    flags = {name: value for name, value in (test.json or {}).items() if isinstance(value, bool)}
    return any(_has(result.value, {name: not value}) for name, value in flags.items())


def _looks_failed(value: Any) -> bool:
    if isinstance(value, str):
        return value.lstrip()[:6].lower() == "error:"
    if not isinstance(value, dict):
        return False
    return (
        any(value.get(name) is False for name in ("ok", "success"))
        or any(value.get(name) for name in ("error", "errors", "returncode", "exit_code", "exitCode"))
        or value.get("status") in ("error", "failed", "failure")
    )
