"""Paths, the scrubber and the settings, without sockets."""

import posixpath
import re
from contextlib import suppress
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo.core.errors import StopgoError
from stopgo.policy.source import read_source
from stopgo.sandbox.broker.scrub import Scrubber
from stopgo.sandbox.broker.targets import Malformed, normal_path
from support import ROOT

SECRETS = ["abababab", "abababab-longer"]
ROUTE = '[broker.routes.a]\nurl = "https://a.test"\n'


@given(st.lists(st.sampled_from(["/", "a", ".", "%2e", "%2F", "%25", "%5c", "%61", "%20", "%", "2e"]), max_size=6))
def test_a_path_that_passes_means_the_same_to_any_server(pieces):
    path = "/" + "".join(pieces)
    with suppress(Malformed):
        judged = unquote(normal_path(path, encoded_slash=True))
        assert judged == unquote(path) == unquote(judged)
        assert posixpath.normpath(judged) == (judged.rstrip("/") or "/")


@given(st.lists(st.sampled_from([*SECRETS, "ab", "a", "-", "\n"])), st.integers(1, 20))
def test_scrubbing_does_not_depend_on_the_chunks(pieces, size):
    data, scrubber = "".join(pieces).encode(), Scrubber(SECRETS)
    out = b"".join(scrubber.feed(data[at : at + size]) for at in range(0, len(data), size)) + scrubber.end()
    assert out == scrubber.whole(data) and len(out) == len(data)
    assert b"abababab" not in out and b"longer" not in out


def test_a_right_guess_is_held_no_longer_than_a_wrong_one():
    assert len(Scrubber(SECRETS).feed(b"x" * 40 + b"abab")) == len(Scrubber(SECRETS).feed(b"x" * 44))


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        (ROUTE.replace("//", "//me:pw@"), "plain base URL"),
        (ROUTE + 'methods = ["get"]', "capitals"),
        (ROUTE + 'paths = ["/v1/*"]', "prefixes"),
        (ROUTE + 'headers = { Authorization = "Bearer abc" }', "from a variable"),
        (ROUTE + 'env = { KEY = "${KEY}" }', "given to the agent"),
        (ROUTE.replace("https", "http") + 'headers = { A = "${KEY}" }', "only over https"),
        ('[[broker.tunnels]]\nhosts = ["*example.test"]', "not a host"),
        ('[[broker.tunnels]]\nhosts = ["a.test:22"]', "no port"),
        ('[[broker.tunnels]]\nhosts = ["*"]\nprivate = true', "Name the hosts"),
    ],
)
def test_unsafe_settings_do_not_load(policy, toml, said):
    with pytest.raises(StopgoError, match=said):
        read_source(policy(toml=toml))


def test_the_documented_policy_loads(broker, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    # The first block of each kind. A later one has a proxy whose CA is not here.
    blocks = dict(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/broker.md").read_text())[::-1])
    inside = broker(blocks["cedar"], blocks["toml"])
    assert "stopgo:not-granted" in inside.ask("PUT", "/mirror/x")[1]
