"""Asks a language model for text: Anthropic's, or any behind an OpenAI-compatible endpoint."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from stopgo.core.errors import StopgoError

_KEYS = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
_LOCAL_KEY = "STOPGO_MODEL_KEY"
_FINISHED = ("end_turn", "stop_sequence", "stop")
_CUT_OFF = ("max_tokens", "length", "model_context_window_exceeded")

Message = Mapping[str, str]
"""A `role`, which is `user` or `assistant`, and its `content`."""


class ModelError(StopgoError):
    """The model gave no complete answer."""


class CutOff(ModelError):
    """The reply ended before the model had finished."""


@dataclass(frozen=True)
class Model:
    """A client for one model of one provider."""

    provider: str
    name: str
    _library: Any
    _client: Any

    def ask(self, system: str, messages: Sequence[Message], *, max_tokens: int = 4096) -> str:
        """The whole reply, or ModelError. The library retries rate limits, server errors and timeouts."""
        who = f"`{self.provider}:{self.name}`"
        library = self._library
        try:
            ask = self._anthropic if self.provider == "anthropic" else self._openai
            text, ending = ask(system, list(messages), max_tokens)
        except library.RateLimitError:
            raise ModelError(f"{who} is still rate limited after several tries. Try again later.") from None
        except library.APITimeoutError:
            raise ModelError(f"{who} did not answer within {self._client.timeout:g} s. Try again.") from None
        except library.APIConnectionError:
            raise ModelError(f"{who} cannot be reached. Check --base-url, and that its server runs.") from None
        except library.APIStatusError as error:
            said = str(error.message).replace(self._client.api_key, "(key)")[:300]
            raise ModelError(f"{who} answered with status {error.status_code}: {said}") from None
        except (library.APIError, AttributeError, LookupError, TypeError, ValueError):
            raise ModelError(f"{who} gave no reply in this API's form. Check --base-url.") from None
        if ending in _CUT_OFF:
            raise CutOff(f"The reply of {who} was cut off, at {max_tokens:,} tokens or the end of its context.")
        if ending not in _FINISHED:
            raise ModelError(f"{who} did not finish its reply ({str(ending)[:40]}).")
        if not isinstance(text, str) or not text.strip():
            raise ModelError(f"{who} gave an empty reply.")
        return text

    def _anthropic(self, system: str, messages: list[Message], max_tokens: int) -> tuple[object, object]:
        reply = self._client.messages.create(model=self.name, system=system, messages=messages, max_tokens=max_tokens)
        return "".join(block.text for block in reply.content if block.type == "text"), reply.stop_reason

    def _openai(self, system: str, messages: list[Message], max_tokens: int) -> tuple[object, object]:
        # OpenAI's newer models refuse the old name, and some other servers ignore the new one.
        limit = "max_completion_tokens" if self._client.base_url.host == "api.openai.com" else "max_tokens"
        messages = [{"role": "system", "content": system}, *messages]
        choice = self._client.chat.completions.create(
            model=self.name, messages=messages, **{limit: max_tokens}
        ).choices[0]
        return choice.message.content, choice.finish_reason


def open_model(spec: str, base_url: str | None = None, *, timeout: float = 300, retries: int = 4) -> Model:
    """`spec` is `anthropic:NAME` or `openai:NAME`. A `base_url` gets none of a provider's own settings."""
    provider, _, name = spec.partition(":")
    if provider not in _KEYS or not name.strip():
        raise StopgoError(f"`{spec}` names no model. Give anthropic:NAME, or openai:NAME for any compatible endpoint.")
    if base_url is not None and not _is_url(base_url):
        raise StopgoError("--base-url must be an http or https address, such as http://127.0.0.1:8080/v1.")
    key = (os.environ.get(_LOCAL_KEY) or "no-key-given") if base_url else os.environ.get(_KEYS[provider])
    if not key:
        raise StopgoError(f"Set {_KEYS[provider]}, or name a server with --base-url.")
    try:
        library = import_module(provider)
    except ImportError:
        raise StopgoError('A model needs an extra. In the checkout, run: pip install ".[models]"') from None
    kind = library.Anthropic if provider == "anthropic" else library.OpenAI
    with _without_settings_of(provider) if base_url else nullcontext():
        client = kind(api_key=key, base_url=base_url, timeout=timeout, max_retries=retries)
    return Model(provider, name, library, client)


@contextmanager
def _without_settings_of(provider: str) -> Iterator[None]:
    """A new client takes headers, ids and further keys from the environment, and no argument turns that off."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(f"{provider.upper()}_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and text.isprintable()
    except ValueError:
        return False
