"""Files of recorded runs, read and then judged. Each call gets one verdict, and one that cannot be read is denied."""

from collections.abc import Iterator
from datetime import UTC
from pathlib import Path

from fuzzing import Target
from fuzzing.mutation import encoded, json_mutator
from fuzzing.policy import coding_policy
from stopgo.core.errors import StopgoError
from stopgo.core.values import Verdict
from stopgo.replay.events import Called
from stopgo.replay.recordings import events_in
from stopgo.replay.replayer import Replayer

_FUNCTION = {"name": "bank__pay", "arguments": '{"amount": 900}'}
_CHAT = [
    {"role": "user", "content": "Pay 900."},
    {"role": "assistant", "content": "Paying.", "tool_calls": [{"id": "c1", "function": _FUNCTION}]},
    {"role": "tool", "tool_call_id": "c1", "name": "bank__pay", "content": '{"paid": true}'},
]
_RESPONSES = [
    {"type": "function_call", "call_id": "c1", **_FUNCTION},
    {"type": "function_call_output", "call_id": "c1", "output": "paid", "status": "error"},
]
_BLOCKS = [
    {"role": "user", "content": [{"type": "text", "text": "List it."}]},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "ls"}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "a", "is_error": False}]},
]
_ENTRY = {"sessionId": "s1", "timestamp": "2026-03-16T10:00:00Z", "cwd": "/home/dev/app", "isMeta": False}
_LOOKUPS = {"c1": [{"tool": "bank__get", "arguments": {"id": 1}, "result": {"frozen": False}, "error": None}]}
_FILES = (
    [{"id": "r1", "now": "2026-03-16", "principal": "agent", "task": {}, "messages": _CHAT, "lookups": _LOOKUPS}],
    [{"id": 7, "messages": _RESPONSES}, {"id": 7, "cwd": "/home/dev/app", "messages": _BLOCKS}],
    [[{"role": "assistant", "function_call": _FUNCTION}, {"role": "function", "content": "paid"}]],
    _CHAT,
    [{"type": each["role"], "uuid": f"u{n}", **_ENTRY, "message": each} for n, each in enumerate(_BLOCKS)],
)


def target(scratch: Path) -> Iterator[Target]:
    policy, path = coding_policy(scratch), scratch / "runs.jsonl"

    def check(data: bytes) -> bool:
        path.write_bytes(data)
        try:
            events = list(events_in([path], UTC, lambda share: None))
        except StopgoError as error:
            assert path.name in str(error), "the message does not name the file"
            return False
        try:
            judged = list(Replayer(policy, "agent").judge(events))
        except StopgoError as error:
            assert str(error).startswith("Run `"), "the message does not name the run"
            return False
        assert [call for call, _ in judged] == [each for each in events if isinstance(each, Called)], "a call is lost"
        assert all(decision.verdict is Verdict.DENY for call, decision in judged if call.flaw), (
            "an unreadable call is not denied"
        )
        assert not any("stopgo:ledger" in decision.rules for _, decision in judged), "the ledger is blamed"
        return True

    seeds = [b"\n".join(map(encoded, lines)) for lines in _FILES]
    yield Target(seeds, json_mutator(seeds), check)
