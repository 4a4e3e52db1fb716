"""Where state lives: the ledger's database, and the folder for what must stay on this machine."""

import hashlib
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from stopgo.core.errors import StopgoError
from stopgo.core.text import decode

FILE_NAME = "ledger.db"
URL_FILE = "postgres-url"
"""A folder that holds this file stands for the database that it names."""

_ANY_URL = re.compile(r"\s*(postgres(ql)?(:|;?//)|[a-z][a-z0-9+:]*://)|.*\b(password|dbname)=|[^:@]*:[^/@]*@", re.I)
_URL = re.compile(r"postgres(?:ql)?://(?:([^:@/?]*)(?::([^@/]*))?@)?([^@?]*)(?:\?([^@]*))?")
_PLACE_SETTINGS = ("host", "hostaddr", "port", "dbname", "service")
_SECRET_SETTING = re.compile(r"password|secret|^scram_", re.I)


@dataclass(frozen=True)
class Url:
    """The URL of a PostgreSQL database. It prints without its passwords."""

    shown: str
    place: str
    """The server and the database, without the user and the options."""
    whole: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "Url":
        from urllib.parse import unquote

        found = _URL.fullmatch(text.strip())
        settings = [each.partition("=") for each in (found[4] or "").split("&") if each] if found else []
        if found is None or not all(equals for _, equals, _ in settings):
            raise StopgoError(
                "The state is a folder, or a URL such as postgresql://USER:PASSWORD@HOST/DATABASE. "
                "In a name or a password, write @ as %40, / as %2F and & as %26."
            )
        user, password, place, _ = found.groups()
        login = f"{user}@" if user else ""
        hidden = [password, *(value for name, _, value in settings if _SECRET_SETTING.search(unquote(name)))]
        query = "&".join("".join(each) for each in settings if not _SECRET_SETTING.search(unquote(each[0])))
        shown = f"postgresql://{login}{place}?{query}" if query else f"postgresql://{login}{place}"
        place += "".join(f"&{name}={value}" for name, _, value in sorted(settings) if name in _PLACE_SETTINGS)
        spellings = tuple(form for each in filter(None, hidden) for form in (each, unquote(each)))
        return cls(shown, place, found[0], spellings)

    def scrub(self, text: str) -> str:
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text

    def __str__(self) -> str:
        return self.shown


@dataclass(frozen=True)
class State:
    """The location of a ledger and of its local files."""

    folder: Path
    """On this machine: stages, hook sockets and the signing key. With no `url`, the ledger too."""
    url: Url | None = None

    @classmethod
    def named(cls, given: str | os.PathLike[str] | None = None) -> "State":
        """The state that is given, else STOPGO_STATE, else the user's state directory."""
        name = os.fspath(given or os.environ.get("STOPGO_STATE") or _default_folder())
        if is_url(name):
            url = Url.parse(name)
            base = Path(os.environ.get("STOPGO_LOCAL") or _default_folder()).expanduser().absolute()
            return cls(base / f"postgres-{hashlib.sha256(os.fsencode(url.place)).hexdigest()[:12]}", url)
        folder = Path(name).expanduser().absolute()
        try:
            return cls(folder, Url.parse(decode((folder / URL_FILE).read_bytes())))
        except (FileNotFoundError, NotADirectoryError):
            return cls(folder)
        except (OSError, UnicodeError):
            if not os.path.lexists(folder / URL_FILE):  # Opening the ledger will say what is wrong with the folder.
                return cls(folder)
            raise StopgoError(f"{folder / URL_FILE} cannot be read. Check its owner, and that it is UTF-8.") from None

    def make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def leave_url(self) -> None:
        """Save the URL in the folder. A command line can then name the folder, and need not hold the password."""
        if self.url:
            self.make_folder()
            draft = self.folder / f".{secrets.token_hex(8)}"
            draft.touch(mode=0o600)
            draft.write_text(self.url.whole + "\n", "utf-8")
            draft.replace(self.folder / URL_FILE)

    def __str__(self) -> str:
        return str(self.url or self.folder)


def is_url(name: str) -> bool:
    """True for a mistyped URL too, so that it never becomes a folder with a password in its name."""
    return _ANY_URL.match(name) is not None


def local_folder(given: str | os.PathLike[str] | None = None) -> Path:
    return State.named(given).folder


def journals_under(folder: Path) -> str:
    """For a folder with no ledger: a sentence on where a laptop's records are, or nothing if it is no laptop's."""
    found = sorted(str(path.parent) for path in folder.glob(f"laptop-*/{FILE_NAME}"))
    if not found:
        return ""
    return f" This laptop's records go to its server. For its own copy, set STOPGO_STATE to {' or '.join(found)}"


def nothing_recorded() -> str:
    state = State.named()
    return f"Nothing is recorded in {state} yet.{journals_under(state.folder)}"


def without_password(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment for a child process. With the ledger's password, the child could write its own approvals."""
    passed = dict(environment)
    if is_url(passed.get("STOPGO_STATE", "")):
        passed["STOPGO_STATE"] = Url.parse(passed["STOPGO_STATE"]).shown
    if "PGPASSWORD" in passed and (url := State.named().url) and not url.secrets:
        del passed["PGPASSWORD"]
    return passed


def _default_folder() -> Path:
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".local/state") / "stopgo"
