"""Where each value was first seen by a run, or by the runs that are linked to it.

The index follows the ledger, and reads each record once. It saves itself in the state folder as it goes, so a new
process reads only the last few records. If what was saved cannot be used, the whole run is read again.
"""

import heapq
import logging
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.errors import Unknown
from stopgo.facts.origin import keys
from stopgo.facts.origin.fields import fields_in
from stopgo.facts.origin.sightings import Seen, Sighting
from stopgo.gate.provenance import extraction
from stopgo.ledger.calls import STOPPED, CallRecord
from stopgo.ledger.chain import Record
from stopgo.ledger.key_index import KeyIndex, intact_lengths
from stopgo.ledger.records import Breach, CallEnded, CallJudged, RunLinked, RunStarted, UserMessage
from stopgo.ledger.segments import IndexOutdated
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.flows import values_of
from stopgo.policy.tools import BROKER_REQUEST

MAX_RUNS = 200
"""Of those linked to one run."""
MAX_KEPT = 1024
"""How many runs a process keeps in memory. One that was dropped is loaded again."""
SAVE_AFTER_KEYS = 2048
SAVE_AFTER_RECORDS = 64
"""With the keys, this bounds a run's share of memory, and what a new process has to read."""
MAX_LAG = 16
"""How many records the index may be behind while nothing is asked of it."""

_MOST_PER_OUTCOME = 256
"""An index that is far behind catches up over many outcomes, so that no result waits long."""
_MAX_REBUILDS = 2
_FOREVER = 2**62
_FIELD_BITS = 24
_OWN_TOOLS = ("files/commit", BROKER_REQUEST)
_ERASED = "a record that the run rests on was erased"

T = TypeVar("T")
log = logging.getLogger("stopgo")


class Position(NamedTuple):
    """Where a key was seen. Earlier ones sort first."""

    record: int
    field: int = 0
    """Its place in the result's `field_names`."""

    @classmethod
    def unpack(cls, number: int) -> "Position":
        return cls(*divmod(number, 1 << _FIELD_BITS))

    def pack(self) -> int:
        return self.record << _FIELD_BITS | self.field


class _Source(Struct):
    """The run itself or a linked one, and how far it has been read."""

    upto: int = _FOREVER
    links: tuple[int, ...] = ()
    """The records of the links that lead from it to the run."""
    vouches: bool = True
    """False if one of those links is a file, since trust does not follow a file."""
    is_subagent: bool = False
    """What it is told comes from an agent, and not from the user."""
    read: int = -1

    @property
    def is_users(self) -> bool:
        return self.vouches and not self.is_subagent


class _Progress(Struct):
    """All that is saved beside the keys. It holds nothing of a payload."""

    sources: dict[str, _Source]
    labels: dict[str, Position] = {}
    gap: str | None = None
    """Why something that the run has seen is not in the index."""


class ProvenanceIndex:
    """What one run has seen. Look things up only inside `ask`."""

    def __init__(self, policy: Policy, ledger: Ledger, run: str) -> None:
        # The stores and not the ledger, which is the weak key under which this index is kept.
        self._db, self._chain, self._calls = ledger.db, ledger.chain, ledger.calls
        self._policy, self._run = policy, run
        self._lock = threading.RLock()
        """Taken before the database's lock, so never inside a transaction."""
        self._keys = KeyIndex(ledger.db, _fingerprint(policy) + run.encode())
        self._progress = _Progress({run: _Source()})
        self._is_loaded = False
        self._unsaved_records = 0
        self.sighting = lru_cache(maxsize=16)(self._sighting)

    def ask(self, question: Callable[["ProvenanceIndex"], T]) -> T:
        """Read what is new, and then answer. Raises Unknown if the index lacks something that the run has seen."""

        def answer() -> T:
            for record in self._unread():
                self._take(record)
            if self._progress.gap:
                raise Unknown(self._progress.gap)
            return question(self)

        with self._lock:
            return self._reloading(answer)

    def keep_up(self) -> None:
        def read_some() -> None:
            for record in islice(self._unread(MAX_LAG), _MOST_PER_OUTCOME):
                self._take(record)

        if self._lock.acquire(blocking=False):  # Otherwise another thread is reading the same records.
            try:
                self._reloading(read_some)
            finally:
                self._lock.release()

    @property
    def labels(self) -> dict[str, Position]:
        """The first sighting under each label that a result has had."""
        return self._progress.labels

    @property
    def users_runs(self) -> list[str]:
        """Worked out when asked, since a run's task is recorded before the link that makes it a subagent."""
        return [run for run, source in self._progress.sources.items() if source.is_users]

    def first(self, label: Seen, wanted: Collection[str], *, unless_typed: bool = False) -> Position | None:
        """The earliest sighting of any of the keys. `unless_typed` leaves out those that the user typed."""
        found = self._keys.find(label, wanted)
        for run in self.users_runs if unless_typed else ():
            for key in self._keys.find(f"typed in {run}", found):
                del found[key]
        return Position.unpack(min(found.values())) if found else None

    def all_of(self, space: str, wanted: Collection[str]) -> Position | None:
        """The sighting by which each of the keys had been seen."""
        distinct = set(wanted)
        found = self._keys.find(space, distinct)
        return Position.unpack(max(found.values())) if found and len(found) == len(distinct) else None

    def user_said(self, phrase: str) -> bool:
        """Whether the phrase stands between spaces in what `keys.spoken` makes of a message or the task."""
        tokens = phrase.split(" ")
        parts = extraction.phrases(tokens, min(len(tokens), extraction.PHRASE_TOKENS))
        for run in self.users_runs:
            position = self.all_of(f"said in {run}", parts)
            if position is None:
                continue
            if len(tokens) <= extraction.PHRASE_TOKENS:
                return True
            # The parts of a long phrase may have been said apart, so the messages themselves are read.
            for record in self._messages(run, position.record):
                if any(f" {phrase} " in keys.spoken(text) for text in _users_texts(record)):
                    return True
        return False

    def links_from(self, run: str) -> list[dict[str, Any]]:
        """The links that lead from a run to this one."""
        source = self._progress.sources.get(run)
        records = [self._chain.get(n) for n in source.links] if source else []
        return [
            {"from": link.body["from"], "to": link.body["run"], "via": link.body["via"], "path": _payload(link)["path"]}
            for link in records
        ]

    def _sighting(self, position: Position) -> Sighting:
        record = self._chain.get(position.record)
        tool, _ = self._calls.tool_and_state(record.body["id"]) or ("", "")
        field = ""
        if position.field:
            fields = extraction.result_fields(self._policy.settings_for(tool), _payload(record)["result"].get("value"))
            field = extraction.field_names(fields)[position.field]
        return Sighting(record.body["run"], record.body["id"], tool, field)

    def _messages(self, run: str, likeliest: int) -> Iterator[Record]:
        yield self._chain.get(likeliest)
        yield from self._chain.page(run, 0, 1)
        yield from self._chain.of_run(run, UserMessage)

    def _reloading(self, work: Callable[[], T]) -> T:
        """Do the work, and start it again whenever the saved index turns out to have changed."""
        rebuilds = 0
        while True:
            if not self._is_loaded:
                # Files that keep going bad are given up, and the index then lives in memory.
                notes = self._keys.load(use_files=rebuilds < _MAX_REBUILDS)
                if notes is None:
                    rebuilds += 1
                    self._progress = _Progress({self._run: _Source()})
                else:
                    self._progress = msgspec.msgpack.decode(notes, type=_Progress)
                self._is_loaded, self._unsaved_records = True, 0
            try:
                return work()
            except IndexOutdated as why:
                log.debug("The provenance index is loaded again: %s", why)
                self._is_loaded = False

    def _unread(self, lag: int = 0) -> Iterator[Record]:
        """Nothing if there are at most `lag`. In the ledger's order, so it does not matter when they are read."""
        sources = self._progress.sources
        while True:
            behind = {}
            for run, length in intact_lengths(self._db, sources).items():
                if length is None:
                    self._progress.gap = _ERASED
                    return
                if (last := min(length - 1, sources[run].upto)) > sources[run].read:
                    behind[run] = last
            if sum(last - sources[run].read for run, last in behind.items()) <= lag:
                return
            streams = [self._chain.between(run, sources[run].read, last) for run, last in behind.items()]
            for record in heapq.merge(*streams, key=lambda record: record.n):
                yield record
                if record.is_a(RunLinked):  # There may be another run to read now.
                    break
            else:
                return

    def _take(self, record: Record) -> None:
        body, source = record.body, self._progress.sources[record.body["run"]]
        if record.is_a(RunLinked):
            self._follow(source, record)
        elif record.payload is None:
            self._progress.gap = _ERASED
        elif record.is_a(UserMessage, RunStarted) and source.is_users:
            for text in _users_texts(record):
                self._keys.add(f"said in {body['run']}", extraction.spoken_keys(text), Position(record.n).pack())
                self._keys.add(f"typed in {body['run']}", extraction.typed_keys(text), Position(record.n).pack())
        elif record.is_a(Breach) or (record.is_a(CallJudged) and self._call_matters(body["tool"])):
            if (call := self._calls.get(body["id"])) and call.state != STOPPED:
                self._take_call(call)
        elif record.is_a(CallEnded) and (call := self._calls.get(body["id"])):
            self._take_result(call, record, source.vouches)
        source.read = body["seq"]
        self._unsaved_records += 1
        if self._keys.unsaved >= SAVE_AFTER_KEYS or self._unsaved_records >= SAVE_AFTER_RECORDS:
            last_read = {run: each.read for run, each in self._progress.sources.items() if each.read >= 0}
            self._keys.save(last_read, msgspec.msgpack.encode(self._progress))
            self._unsaved_records = 0

    def _follow(self, source: _Source, link: Record) -> None:
        body, sources = link.body, self._progress.sources
        source.is_subagent |= body["via"] == "parent"
        upto = _FOREVER if body["upto"] is None else body["upto"]
        if known := sources.get(body["from"]):
            known.upto = max(known.upto, upto)
        elif len(sources) < MAX_RUNS:
            sources[body["from"]] = _Source(upto, (link.n, *source.links), source.vouches and body["via"] != "file")
        else:
            self._progress.gap = f"over {MAX_RUNS} runs are linked to this one"

    def _call_matters(self, tool: str) -> bool:
        return tool == BROKER_REQUEST or self._policy.writes(tool)

    def _take_call(self, call: CallRecord) -> None:
        tool, position = call.record.body["tool"], Position(call.record.n)
        if self._policy.writes(tool):
            self._keys.add(Seen.WRITTEN, extraction.argument_keys(call.arguments), position.pack())
        if tool == BROKER_REQUEST and self._policy.settings_for(tool).trusted is not True:
            self.labels.setdefault(Seen.UNTRUSTED.value, position)  # Its reply is not kept, but it was read.

    def _take_result(self, call: CallRecord, outcome: Record, vouches: bool) -> None:
        tool, succeeded = call.record.body["tool"], outcome.body["outcome"] == "success"
        if tool in _OWN_TOOLS:
            return
        settings = self._policy.settings_for(tool)
        fields = extraction.result_fields(settings, _payload(outcome)["result"].get("value"))
        if sum(len(text) for _, text in fields) > extraction.MAX_RESULT:
            self._progress.gap = f"a result was over {extraction.MAX_RESULT:,} characters"
            return
        places = {name: place for place, name in enumerate(extraction.field_names(fields))}
        for label, field, found in extraction.result_keys(settings, fields, call.arguments, succeeded=succeeded):
            position = Position(outcome.n, places[field])
            if vouches or label is not Seen.TRUSTED:
                self._keys.add(label, found, position.pack())
            self.labels.setdefault(label.value, position)
        if succeeded and vouches:
            sent_to = [keys.key_of(text) for _, text in values_of(call.arguments, settings.destination)]
            self._keys.add(Seen.SENT_TO, sent_to, Position(outcome.n).pack())


def _payload(record: Record) -> dict[str, Any]:
    if record.payload is None:
        raise Unknown(_ERASED)
    return record.payload


def _users_texts(record: Record) -> list[str]:
    payload = _payload(record)
    return [payload["text"]] if record.is_a(UserMessage) else [text for _, text in fields_in(payload.get("task"))]


_fingerprints: "WeakKeyDictionary[Policy, bytes]" = WeakKeyDictionary()
_indexes: "WeakKeyDictionary[Ledger, OrderedDict[tuple[str, bytes], ProvenanceIndex]]" = WeakKeyDictionary()
_lock = threading.Lock()


def _fingerprint(policy: Policy) -> bytes:
    """All that the keys depend on, apart from the records. An edit to a rule does not change it."""
    if policy not in _fingerprints:
        read_only = sorted(name for name, tool in policy.tools.items() if tool.read_only)
        versions = [extraction.VERSION, *sys.version_info[:2]]  # Python brings the tables of Unicode.
        inputs = [versions, list(policy.config.tools.items()), policy.config.lookups, read_only]
        _fingerprints[policy] = jsonio.digest(inputs).encode()
    return _fingerprints[policy]


def index_of(policy: Policy, ledger: Ledger, run: str) -> ProvenanceIndex:
    with _lock:
        kept, key = _indexes.setdefault(ledger, OrderedDict()), (run, _fingerprint(policy))
        if key not in kept:
            kept[key] = ProvenanceIndex(policy, ledger, run)
        kept.move_to_end(key)
        while len(kept) > MAX_KEPT:
            kept.popitem(last=False)
        return kept[key]


def keep_up(policy: Policy, ledger: Ledger, run: str) -> None:
    """Call it after an outcome, so that no later question has much to read. It never raises."""
    try:
        if ledger.db.folder and not ledger.db.in_transaction:
            index_of(policy, ledger, run).keep_up()
    except Exception as error:  # The next question meets the same error, and its call is then stopped.
        log.warning("The provenance index of run %s is behind: %r", run, error)
