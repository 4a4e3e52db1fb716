"""Properties of the parser and of the two framings, with a small limit in place of 16 MiB."""

import io
import json
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stopgo.core import jsonio
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.http import read_events

LIMIT = 12
leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(leaves, lambda each: st.lists(each) | st.dictionaries(st.text(), each), max_leaves=6)
objects, ids = st.dictionaries(st.text(), values, max_size=3), st.integers() | st.text()
messages = st.builds(wire.request, st.none() | ids, st.text(), objects) | st.builds(wire.response, ids, objects)
shapes = st.dictionaries(st.sampled_from(["id", "method", "params", "result", "error", "x"]), values)


def pieces(*choices):
    return st.lists(st.sampled_from(choices), max_size=30).map(b"".join)


@given(messages, st.booleans())
@pytest.mark.slow
def test_a_message_survives_the_relay_as_one_line(message, ascii_only):
    relayed = jsonio.dumps(wire.parse(json.dumps(message, ensure_ascii=ascii_only).encode()))
    assert json.loads(relayed) == message and b"\n" not in relayed and b"\r" not in relayed


@given(messages | shapes.map(lambda shape: {"jsonrpc": "2.0", **shape}), st.integers(0, 200), st.binary(max_size=3))
@pytest.mark.slow
def test_damage_gives_a_well_formed_message_or_a_refusal_that_can_be_sent(message, at, damage):
    line = json.dumps(message).encode()
    try:
        parsed = wire.parse(line[:at] + damage + line[at + len(damage) :])
    except wire.BadMessage as bad:
        assert wire.parse(jsonio.dumps(wire.response(bad.id, bad)))["error"]
    else:
        assert sum(key in parsed for key in ("method", "result", "error")) == 1
        assert parsed.get("id") is None or wire.is_id(parsed["id"])


@given(pieces(b"a", b"bbbbbb", b" ", b"\r", b"\n", b"\r\n", "\u2028".encode()))
@example(b"a" * LIMIT + b"\r\rsmuggled\n")
@example(b"a" * LIMIT + b"\r\nb")
def test_a_line_is_read_whole_or_not_at_all(data):
    with patch.object(jsonio, "MAX_BYTES", LIMIT):
        read = list(wire.read_lines(io.BytesIO(data)))
    fits = [(line, len(line.removesuffix(b"\n").removesuffix(b"\r")) <= LIMIT) for line in io.BytesIO(data)]
    expected = [line if fit else None for line, fit in fits if not (fit and line.isspace())]
    assert [line if isinstance(line, bytes) else None for line in read] == expected


@given(
    st.lists(st.lists(st.sampled_from([b"a", b" b", b"data: c", b"dddddd"]), min_size=1, max_size=4), max_size=5),
    st.sampled_from([b"\n", b"\r\n"]),
    st.sampled_from([b"", b": ping", b"event: message", b"id: 1"]),
)
def test_events_give_their_data_until_one_is_too_large(events, end, other):
    lines = [line for event in events for line in (other, *(b"data: " + part for part in event), b"")]
    with patch.object(jsonio, "MAX_BYTES", LIMIT):
        read = list(read_events(io.BytesIO(b"".join(line + end for line in lines) + b"data: cut")))
    expected = [data if len(data := b"\n".join(event)) <= LIMIT else None for event in events]
    expected = expected[: expected.index(None) + 1] if None in expected else expected
    assert [data if isinstance(data, bytes) else None for data in read] == expected


@given(pieces(b"data:", b"a", b"bbbbbbbbbb", b":", b" ", b"\r", b"\n"))
def test_no_stream_gives_an_event_over_the_limit(data):
    with patch.object(jsonio, "MAX_BYTES", LIMIT):
        assert all(isinstance(each, wire.Oversize) or len(each) <= LIMIT for each in read_events(io.BytesIO(data)))
