"""Clear errors for a framework that is missing, or whose private attributes have changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stopgo.core.errors import StopgoError


@contextmanager
def needs(package: str) -> Iterator[None]:
    """Wraps a framework's imports, so that the error for a missing or old one says what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"This adapter needs another package ({error}). Run: pip install '{package}'") from error


def unsupported(package: str, what: str) -> StopgoError:
    """The error for a framework that lacks something that its adapter relies on."""
    return StopgoError(
        f"stopgo cannot guard this with the installed {package}: {what}. Pin {package}, or upgrade stopgo."
    )


def private(package: str, holder: object, name: str) -> Any:
    """Read a framework's private attribute, or raise. A default in its place would leave something unguarded."""
    try:
        return getattr(holder, name)
    except AttributeError:
        raise unsupported(package, f"`{type(holder).__name__}` has no `{name}`") from None
