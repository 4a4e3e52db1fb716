"""Answers a search. The index proposes calls, and each is then checked against its own records."""

import re
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from stopgo.core.errors import StopgoError
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database
from stopgo.ledger.search import contents
from stopgo.ledger.search.contents import NamedRecord, Value
from stopgo.ledger.search.index import Index
from stopgo.ledger.search.words import Phrase, holds, pairs_in, phrase_of, phrases_in

MAX_QUERY = 1000
"""In characters."""

_MAX_TERMS = 64
_POSITION = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")


class Search(Struct, frozen=True, kw_only=True):
    """What to look for. A call must meet every part that is given."""

    text: str | None = None
    """Values that the call named, separated by spaces. Double quotes keep words together."""
    record: str | None = None
    """A record's key, as one phrase. It finds the calls that named the key, or that had the record as a fact."""
    since: datetime | None = None
    until: datetime | None = None
    """Both have a time zone. A call that was recorded at `since` is included, and one at `until` is not."""
    principal: str | None = None
    verdict: str | None = None
    tool: str | None = None
    run: str | None = None
    rule: str | None = None
    """A rule that gave the verdict, or that fired while observed."""

    def phrases(self) -> list[Phrase]:
        phrases = []
        for given, split in ((self.text, phrases_in), (self.record, lambda key: [phrase_of(key)])):
            if given is None:
                continue
            if len(given) > MAX_QUERY:
                raise StopgoError(f"The search has over {MAX_QUERY:,} characters. Give a part of it.")
            if not any(found := split(given)):
                raise StopgoError("The search has no letter or digit. Give a value, such as an invoice's number.")
            phrases += found
        return phrases

    def fields(self) -> set[tuple[str, str]]:
        names = ("principal", "verdict", "tool", "run", "rule")
        return {(name, str(value)) for name in names if (value := getattr(self, name)) is not None}

    def period(self) -> range:
        """In milliseconds."""
        start = contents.milliseconds(self.since) if self.since else contents.ALWAYS.start
        return range(start, contents.milliseconds(self.until) if self.until else contents.ALWAYS.stop)


class Hit(Struct, frozen=True):
    """A call that a search found."""

    call: CallRecord
    found: list[Value]
    """The values that hold the text or the record's key. They are the agent's or a tool's words, at full length."""

    @property
    def position(self) -> str:
        """Give the last hit's to `find`, as `before`, for the next page."""
        return f"{contents.time_of(self.call.record.body)}-{self.call.record.n}"

    @property
    def records(self) -> list[NamedRecord]:
        return contents.records_of(self.call.record.payload)


class Finder:
    """Searches the calls of all runs."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain
        self.index = Index(database, chain)

    def find(self, search: Search, *, before: str | None = None) -> Iterator[Hit]:
        """Every call that matches, newest first. They are read as they are taken, so take a page with `islice`.

        The index is first brought up to date. Raises StopgoError if the search or the position is not valid.
        """
        phrases = search.phrases()
        period = search.period()
        end = (period.stop, 0)
        if before is not None:
            if not (position := _POSITION.fullmatch(before)):
                raise StopgoError("That is not a position in a search. Start again from the first page.")
            end = min(end, (int(position[1]), int(position[2])))
        self.index.update()
        words = dict.fromkeys(word for phrase in phrases for word in pairs_in(phrase) or phrase)
        terms = [self.index.field_term(*field) for field in search.fields()]
        terms += [self.index.word_term(word) for word in list(words)[:_MAX_TERMS]]
        terms = terms or [self.index.field_term(*contents.EVERY_CALL)]
        candidates = self.index.postings.under_all(terms, period.start, end)
        return (hit for _, n in candidates if (hit := self._check(n, search, phrases)))

    def check(self, n: int, search: Search) -> Hit | None:
        """Whether the call with this record's number matches. It needs no index."""
        return self._check(n, search, search.phrases())

    def _check(self, n: int, search: Search, phrases: list[Phrase]) -> Hit | None:
        record = self._chain.get(n)
        if contents.time_of(record.body) not in search.period() or search.fields() - contents.fields_of(record.body):
            return None
        call = CallRecord(record, *self._db.row("SELECT state, outcome_record, breach FROM calls WHERE record = ?", n))
        values = []
        if phrases:
            outcome = self._chain.get(call.outcome_record).payload if call.outcome_record else None
            values = [*contents.values_of_call(record.payload), *contents.values_of_outcome(outcome)]
        found: dict[Value, None] = {}
        for phrase in phrases:
            if not (holding := [value for value in values if holds(value.text, phrase)]):
                return None
            found |= dict.fromkeys(holding)
        return Hit(call, list(found))
