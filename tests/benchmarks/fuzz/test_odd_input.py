"""One case for each kind of input that a parser must not misread."""

import json
from datetime import UTC

import pytest

from hook_support import HOSTS, event, read_answer
from stopgo.core.errors import StopgoError
from stopgo.gate.reloading import LivePolicy
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.hosts.mcp import wire
from stopgo.ledger.records import CallEnded
from stopgo.ledger.store import Ledger
from stopgo.policy.source import read_source
from stopgo.replay.recordings import events_in
from stopgo.replay.replayer import Replayer

USE = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "ls"}}
ENTRIES = [
    {"type": "user", "sessionId": "s1", "message": {"role": "user", "content": "List it."}},
    {"type": "assistant", "sessionId": "s1", "message": {"role": "assistant", "content": [USE]}},
]


def read(tmp_path, *lines):
    (tmp_path / "runs.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return list(events_in([tmp_path / "runs.jsonl"], UTC, lambda share: None))


def test_an_errors_code_is_no_boolean():
    with pytest.raises(wire.BadMessage, match="integer `code`"):
        wire.parse(b'{"jsonrpc": "2.0", "id": 1, "error": {"code": false}}')


def test_a_refusal_does_not_send_back_an_id_that_is_out_of_range():
    with pytest.raises(wire.BadMessage, match="out of range") as refusal:
        wire.parse(b'{"jsonrpc": "2.0", "id": %b, "method": "ping"}' % (b"9" * 400))
    assert refusal.value.id is None


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    "rest",
    ['"hook_event_name": "Stop"}', '"hook_event_name": "PostToolUse"}', '"a": {"hook_event_name": "Stop"}, "cut'],
)
def test_a_second_name_does_not_silence_an_unreadable_call(host, rest, policy):
    payload = f"{event(host, 'before')[:-1]}, {rest}".encode()
    assert read_answer(host, Hooks(policy()).handle(host, payload, Operator("agent")))[0] == "deny"


@pytest.mark.parametrize("now", ["9999-12-31T23:59:59-12:00", "0001-01-01T00:00:00+14:00"])
def test_a_time_at_the_end_of_the_calendar_is_named(now, tmp_path):
    with pytest.raises(StopgoError, match=r"runs.jsonl:1: .*end of the calendar"):
        read(tmp_path, {"now": now, "messages": []})


def test_an_id_that_is_not_unicode_still_ties_a_call_to_its_outcome(policy, tmp_path):
    hooks = Hooks(folder := policy())
    for kind in ("before", "after"):
        payload = event("codex", kind, "mcp__bank__pay", call="\ud800", tool_response="paid")
        assert hooks.handle("codex", payload.encode(), Operator("agent")) == b"{}\n"
    assert len(Ledger.open().chain.of_run("s1", CallEnded)) == 1
    call = {"type": "function_call", "call_id": "\ud800", "name": "pay", "arguments": "{}"}
    events = read(tmp_path, [call, {"type": "function_call_output", "call_id": "\ud800", "output": "paid"}])
    ((_, decision),) = Replayer(LivePolicy(read_source(folder)), "agent").judge(events)
    assert decision.permitted


def test_a_turn_of_another_type_is_not_passed_over(tmp_path):
    with pytest.raises(StopgoError, match=r"entry 2: .* must be `assistant`"):
        read(tmp_path, ENTRIES[0], ENTRIES[1] | {"type": "Assistant"})
    assert read(tmp_path, *ENTRIES, {"type": "system", "message": "Compacted."}) == read(tmp_path, *ENTRIES)


def test_a_transcript_may_be_one_list(tmp_path):
    events = read(tmp_path, ENTRIES)
    assert events == read(tmp_path, *ENTRIES) and events[-1].call.tool == "Bash"


@pytest.mark.parametrize("change", ["records SET seq = 'x'", "payloads SET salt = 'x'"])
def test_a_column_of_another_type_is_a_fault_of_the_chain(change):
    ledger = Ledger.in_memory()
    ledger.runs.start("r", "agent", None)
    ledger.db.run(f"UPDATE {change}")
    assert "record 1 of run r" in next(ledger.chain.faults())
