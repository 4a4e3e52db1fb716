"""The frameworks are optional, and their private parts change."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stopgo.core.errors import StopgoError


@contextmanager
def needs(package: str) -> Iterator[None]:
    """Around a framework's imports, so that a missing or old one names its cure."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"This adapter needs another package ({error}). Run: pip install '{package}'") from error


def unsupported(package: str, what: str) -> StopgoError:
    """For a framework that does not show what its adapter relies on."""
    return StopgoError(
        f"stopgo cannot guard this with the installed {package}: {what}. Pin {package}, or upgrade stopgo."
    )


def private(package: str, holder: object, name: str) -> Any:
    """An attribute that a framework does not promise. A default in its place would leave something unguarded."""
    try:
        return getattr(holder, name)
    except AttributeError:
        raise unsupported(package, f"`{type(holder).__name__}` has no `{name}`") from None
