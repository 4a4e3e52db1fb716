import pytest

from handbook.scripted_model import PROVIDERS, RATE_LIMIT, Reply, scripted_model
from stopgo.core.errors import StopgoError
from stopgo.handbook.models import ModelError, open_model

HELLO = [{"role": "user", "content": "hello"}]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_rate_limits_are_retried_and_the_providers_key_stays_home(provider, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "made-up-secret")
    with scripted_model(RATE_LIMIT, RATE_LIMIT, "hi") as server:
        assert open_model(f"{provider}:m", server.url(provider)).ask("be brief", HELLO) == "hi"
    assert len(server.requests) == 3
    assert "be brief" in str(server.requests[-1])
    assert "made-up-secret" not in str(server.requests)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (RATE_LIMIT, "still rate limited"),
        (Reply("half", cut_off=True), "cut off"),
        (Reply(" "), "empty"),
        (Reply("no such model", status=404), "404.*no such model"),
        (Reply(raw=b'{"choices": [{"mess'), "no reply in this API's form"),
        (Reply(raw=b"{}"), "no reply in this API's form"),
        (Reply(hangs=True), "did not answer"),
    ],
)
def test_only_a_whole_reply_counts(provider, reply, said):
    with scripted_model(reply) as server, pytest.raises(ModelError, match=said):
        limits = {"timeout": 0.1, "retries": 0} if reply.hangs else {}
        open_model(f"{provider}:m", server.url(provider), **limits).ask("", HELLO)


@pytest.mark.parametrize(
    ("spec", "url", "said"),
    [("gpt", None, "names no model"), ("openai:m", "localhost:1", "http or https"), ("openai:m", None, "Set OPENAI")],
)
def test_misuse_names_the_fix(spec, url, said, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(StopgoError, match=said):
        open_model(spec, url)
