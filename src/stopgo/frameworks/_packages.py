"""The frameworks are optional."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(package: str) -> Iterator[None]:
    """Around a framework's imports, so that a missing or old one names its cure."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"This adapter needs another package ({error}). Run: pip install '{package}'") from error
