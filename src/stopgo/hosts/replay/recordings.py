"""Recordings of any kind, as one stream of events."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from pathlib import Path

from stopgo.hosts.replay.events import Event
from stopgo.hosts.replay.files import Progress, events_in_file
from stopgo.hosts.replay.from_ledger import events_in_ledger, is_ledger


def events_in(paths: Sequence[Path], zone: tzinfo, progress: Progress) -> Iterator[Event]:
    """A folder is a state folder, or else holds .jsonl and .json files."""
    files = [found for path in paths for found in _expand(path)]
    seen: Counter[str] = Counter()
    for done, path in enumerate(files):

        def advance(share: float, done: int = done) -> None:
            progress((done + share) / len(files))

        yield from (events_in_ledger(path, advance) if is_ledger(path) else events_in_file(path, zone, advance, seen))


def _expand(path: Path) -> list[Path]:
    if not path.is_dir() or is_ledger(path):
        return [path]
    return sorted(found for found in path.rglob("*.json*") if found.suffix in (".json", ".jsonl"))
