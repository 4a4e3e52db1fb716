"""A policy's handbooks, and the clauses that a citation names."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from stopgo.core.errors import StopgoError
from stopgo.parsers.handbooks import read_handbook
from stopgo.parsers.handbooks.citing import find_cited
from stopgo.parsers.handbooks.clauses import Clause, Handbook, Sorted
from stopgo.policy.source import Source

CORRECTIONS = "corrections.toml"


class HandbookIndex:
    """A policy's handbooks. It finds the clauses that a citation names, and sorts them on demand."""

    def __init__(self, handbooks: Sequence[Handbook], folder: Path) -> None:
        self.handbooks = tuple(handbooks)
        self._folder = folder

    @classmethod
    def of(cls, source: Source, given: Sequence[str] = ()) -> "HandbookIndex":
        """The `given` files, else those of `[handbook]`."""
        folder = source.folder.path
        paths = list(map(Path, given)) or [folder / name for name in source.config.handbook.files]
        return cls([read_handbook(path) for path in paths], folder)

    @classmethod
    def required(cls, source: Source, given: Sequence[str] = ()) -> "HandbookIndex":
        if not given and not source.config.handbook.files:
            raise StopgoError('The policy names no handbook. Add [handbook] files = ["FILE"], or pass --handbook FILE.')
        return cls.of(source, given)

    @property
    def warnings(self) -> list[str]:
        return [warning for handbook in self.handbooks for warning in handbook.warnings]

    def sorted(self) -> list[tuple[Handbook, Sorted]]:
        return self._sorting[0]

    @property
    def notices(self) -> list[str]:
        """Messages about the corrections whose clause was reworded or is gone."""
        return self._sorting[1]

    @property
    def unsorted(self) -> list[str]:
        """Messages about the clauses that cannot be sorted because they are not in English."""
        from stopgo.handbook.sorting import unsorted

        found = (unsorted(own, (each for book, each in self.sorted() if book is own)) for own in self.handbooks)
        return list(filter(None, found))

    @cached_property
    def _sorting(self) -> tuple[list[tuple[Handbook, Sorted]], list[str]]:
        from stopgo.handbook.sorting import sort_and_place

        everything: list[tuple[Handbook, Sorted]] = []
        notices: list[str] = []
        for handbook in self.handbooks:
            others = [other for other in self.handbooks if other is not handbook]
            clauses, placed = sort_and_place(handbook, self._folder / CORRECTIONS, others)
            everything += [(handbook, each) for each in clauses]
            notices += filter(None, (each.notice for each in placed))
        return everything, list(dict.fromkeys(notices))

    def find(self, cite: str) -> list[Clause]:
        return find_cited(self.handbooks, cite)
