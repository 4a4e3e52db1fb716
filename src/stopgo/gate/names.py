"""Reads the run, the principal, the task and the scope. They come from the operator, never from the agent."""

import os
import secrets
from collections.abc import Sequence
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.scope import Scopes, scopes_from_text
from stopgo.policy.config import Config

DEFAULT_PRINCIPAL = "agent"
MAX_NAME = 256


def new_run_name() -> str:
    return f"r_{secrets.token_hex(6)}"


def run_name(given: str | None, from_host: str | None = None) -> str:
    return given or os.environ.get("STOPGO_RUN") or from_host or new_run_name()


def principal_name(given: str | None) -> str:
    return given or os.environ.get("STOPGO_PRINCIPAL") or DEFAULT_PRINCIPAL


def scopes_from(given: Sequence[str] | None) -> Scopes:
    """The scopes of STOPGO_SCOPE and of `--scope`. Both hold, so that neither can widen the other."""
    variable = os.environ.get("STOPGO_SCOPE")
    return scopes_from_text([variable] if variable else []) + scopes_from_text(given or ())


def task_from(given: Sequence[str] | None, config: Config) -> dict[str, Any] | None:
    """Build the task from `NAME=VALUE` items or JSON objects. With none given, read STOPGO_TASK."""
    items = given or [item for item in [os.environ.get("STOPGO_TASK")] if item]
    task: dict[str, Any] = {}
    for item in items:
        name, equals, value = item.partition("=")
        try:
            if item.lstrip().startswith("{"):
                values = jsonio.loads(item)
            elif not equals:
                raise jsonio.BadJson("it has no `=`")
            else:
                is_text = config.task.get(name, "string") in ("string", "datetime")
                values = {name: value if is_text else jsonio.loads(value)}
        except jsonio.BadJson as error:
            raise StopgoError(f"The task `{item}` cannot be read: {error}. Give NAME=VALUE or a JSON object.") from None
        for key, each in values.items():
            if task.setdefault(key, each) != each:
                raise StopgoError(f"The task gives `{key}` two values. Keep one, or declare it as a list.")
    return task if items else None
