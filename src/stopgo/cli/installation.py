"""The checks of `stopgo doctor` that are not about the sandbox: the state, the policy, git and the extras."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec

from stopgo.core.errors import StopgoError
from stopgo.ledger.database import NoLedger
from stopgo.ledger.state import State
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.config import refuse_private_ledger
from stopgo.policy.source import Source

_OLDEST_SQLITE = (3, 35)
_EXTRAS = {
    "console": ("the console and the HTTP API", "starlette uvicorn jinja2"),
    "demo": ("the demo", "mcp"),
    "documents": ("workbooks, PDF and DOCX", "openpyxl defusedxml pypdfium2 docx"),
    "models": ("drafting and judging with a model", "anthropic openai"),
    "otel": ("OpenTelemetry spans", "opentelemetry.sdk opentelemetry.exporter"),
    "postgres": ("a PostgreSQL state", "psycopg"),
    "proofs": ("prove and diff", "cvc5"),
    "sql": ("rules on SQL", "sqlglot"),
}


@dataclass(frozen=True)
class Part:
    """The result of one check. A part that is not `needed` does not make `doctor` fail."""

    name: str
    ok: bool
    text: str
    needed: bool = True


def parts_of(source: Source | None) -> Iterator[Part]:
    yield _state(source)
    if source:
        yield from _policy(source)
    installed = shutil.which("git") is not None
    fix = "missing. Install it to bind a receipt to a tree, and to diff revisions."
    yield Part("git", installed, "installed" if installed else fix, needed=False)
    for extra, (purpose, modules) in _EXTRAS.items():
        installed = all(map(_is_installed, modules.split()))
        fix = f'missing. For {purpose}, run in the checkout: pip install ".[{extra}]"'
        yield Part(f"extra {extra}", installed, "installed" if installed else fix, needed=False)


def _state(source: Source | None) -> Part:
    """Check that the ledger can be used, without creating anything."""
    try:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StopgoError(f"This Python has SQLite {sqlite3.sqlite_version}. Use one with 3.35 or later.")
        state = State.named()
        nearest = next(folder for folder in (state.folder, *state.folder.parents) if os.path.exists(folder))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise StopgoError(f"{nearest} is no folder that can be written. Set STOPGO_STATE to one.")
        if source and not state.url:
            refuse_private_ledger(source.config)
        Ledger.open(create=False).db.close()
    except NoLedger as absent:
        return Part("state", not absent.obstacle, absent.obstacle or f"{state} gets a ledger at the first call")
    except StopgoError as error:
        return Part("state", False, str(error))
    return Part("state", True, f"the ledger at {state} opens")


def _policy(source: Source) -> Iterator[Part]:
    try:
        Policy(source)
    except StopgoError as error:
        yield Part("rules", False, f"{error} See `stopgo check`.")
    for name, server in source.config.servers.items():
        program = (server.command or [""])[0]
        if (
            program
            and "${" not in program
            and not shutil.which(source.folder.path / server.cwd / program if "/" in program else program)
        ):
            yield Part(f"server {name}", False, f"`{program}` is not found. Install it, or give its whole path.")
    for name in source.config.handbook.files:
        if not (source.folder.path / name).is_file():
            yield Part("handbook", False, f"{name} is not in the policy folder. Correct [handbook] files.")


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
