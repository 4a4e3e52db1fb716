"""The model client: which keys it sends, and which replies it takes."""

import os

import pytest

from authoring.scripted_model import PROVIDERS, RATE_LIMIT, Reply, scripted_model
from stopgo.authoring.models import ModelError, open_model
from stopgo.core.errors import StopgoError

HELLO = [{"role": "user", "content": "hello"}]
SETTINGS = {
    "OPENAI_CUSTOM_HEADERS": "X-Proxy-Token: made-up-secret\nAuthorization: Bearer made-up-secret",
    "OPENAI_ORG_ID": "made-up-secret",
    "OPENAI_PROJECT_ID": "made-up-secret",
    "OPENAI_ADMIN_KEY": "made-up-secret",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Proxy-Token: made-up-secret\nAuthorization: Bearer made-up-secret",
    "ANTHROPIC_WORKSPACE_ID": "made-up-secret",
}


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.slow
def test_a_base_url_gets_its_own_key_and_none_of_the_providers_settings(provider, monkeypatch):
    for name, value in {**SETTINGS, "STOPGO_MODEL_KEY": "local-key"}.items():
        monkeypatch.setenv(name, value)
    with scripted_model("hi") as server:
        open_model(f"{provider}:m", server.url(provider)).ask("", HELLO)
    assert "made-up-secret" not in str(server.requests)
    assert "local-key" in str(server.requests)
    assert SETTINGS.items() <= os.environ.items()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_without_a_base_url_the_providers_settings_hold(provider, monkeypatch):
    with scripted_model("hi") as server:
        own = {"API_KEY": "key", "BASE_URL": server.url(provider), "CUSTOM_HEADERS": "X-Proxy-Token: mine"}
        for name, value in own.items():
            monkeypatch.setenv(f"{provider.upper()}_{name}", value)
        open_model(f"{provider}:m").ask("", HELLO)
    assert server.requests[0]["headers"]["x-proxy-token"] == "mine"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_rate_limits_are_retried_and_the_providers_key_is_not_sent(provider, monkeypatch):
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
