"""Whatever a file holds, the readers give a value or a message."""

import json
from contextlib import suppress
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.recorded import call, result, run, tool_result, use, user
from stopgo.core.errors import StopgoError
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.config import Config
from stopgo.policy.problems import PolicyError
from stopgo.policy.source import read_source
from stopgo.policy.toml import TomlFile
from stopgo.replay.recordings import events_in
from stopgo.replay.replayer import Replayer

WORDS = st.sampled_from(["role", "user", "type", "text", "tool_use", "messages", "id", "c", "0001-01-01", "\ud800"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
GOOD = run(
    user("yes"),
    call("get_account"),
    result({"frozen": False}, is_error=False),
    use("pay"),
    user([tool_result([{"type": "text", "text": "done"}])]),
    lookups={"c": [{"tool": "get_account", "arguments": {}, "result": {"frozen": True}}]},
    principal="ada",
    task={},
)


def damaged(value):
    """Each way to replace one part of the value, as a function of what goes in its place."""
    yield lambda new: new
    for key, child in value.items() if isinstance(value, dict) else ():
        yield from (lambda new, key=key, put=put: {**value, key: put(new)} for put in damaged(child))
    for at, child in enumerate(value) if isinstance(value, list) else ():
        yield from (lambda new, at=at, put=put: [*value[:at], put(new), *value[at + 1 :]] for put in damaged(child))


@pytest.mark.slow
def test_any_json_is_judged_or_refused(shop, tmp_path):
    live, path = LivePolicy(read_source(shop)), tmp_path / "runs.jsonl"

    @given(st.lists(st.sampled_from(list(damaged(GOOD))), min_size=4, max_size=4), VALUES)
    def check(places, value):
        for put in places:
            path.write_text(json.dumps(put(value)))
            with suppress(StopgoError):
                for _, decision in Replayer(live, "agent").judge(events_in([path], UTC, lambda share: None)):
                    assert "stopgo:ledger" not in decision.rules

    check()


KEYS = ["timezone", "facts_timeout", "brake.max_calls", "task.x", "servers.a.command", "tools.a.success.text", "x"]
TABLES = ["[servers]", "[[servers]]", "[servers.a]", '[tools."*"]', "[lookups.a]", "[", "brake = 1"]
SCALARS = ["1", "-1", "nan", "inf", "1e99999999999999999999", "9" * 5000, "2026-01-01", "[]", "[{}]", "{}", "true"]
TEXTS = st.sampled_from(["a{99999999999999999999}", "(" * 2000, "string"]) | st.text(max_size=5)
SETTINGS = st.builds("{} = {}".format, st.sampled_from(KEYS), st.sampled_from(SCALARS) | TEXTS.map(json.dumps))


@given(st.lists(SETTINGS | st.sampled_from(TABLES) | st.text(max_size=8), min_size=1, max_size=3))
@pytest.mark.slow
def test_any_toml_gives_settings_or_a_line(lines):
    for text in (*lines, "\n".join(lines)):
        try:
            assert isinstance(TomlFile("stopgo.toml", text).read(Config), Config)
        except PolicyError as error:
            assert all(1 <= problem.line <= text.count("\n") + 1 for problem in error.problems)
