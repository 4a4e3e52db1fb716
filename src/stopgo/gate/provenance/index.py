"""All that a run has seen, with the runs that are linked to it. It follows the ledger, and reads each record once."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from stopgo.facts.origin import keys, respelling
from stopgo.facts.origin.fields import Path, fields_in, fields_of_result, is_a_value, is_key, is_named
from stopgo.facts.origin.sightings import Index, Seen, Sighting, Sightings
from stopgo.ledger.calls import STOPPED, CallRecord
from stopgo.ledger.chain import Record
from stopgo.ledger.records import Breach, CallEnded, CallJudged, RunLinked, RunStarted, UserMessage
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.flows import values_of
from stopgo.policy.tools import BROKER_REQUEST

MAX_RUNS = 200
"""Of those linked to one run."""
MAX_RESULT = 4_000_000
MAX_KEPT = 4096
"""How many runs a process remembers. One that was dropped is read again from the ledger."""
MAX_KEPT_BYTES = 256_000_000
ALWAYS_KEPT = 32
"""However large they are."""
_ROW_BYTES, _KEY_BYTES = 30, 120
_FOREVER = 2**62
_OURS = ("files/commit", BROKER_REQUEST)
_memories: "WeakKeyDictionary[Ledger, _Memories]" = WeakKeyDictionary()
_lock = threading.Lock()


@dataclass
class _Source:
    upto: int
    path: tuple[dict[str, Any], ...]
    """The links that lead from it to the run."""
    read: int = -1
    is_subagent: bool = False
    """What it is told comes from an agent, and not from the user."""
    said: list[str] = field(default_factory=list)
    typed: set[str] = field(default_factory=set)
    size: int = 0

    def hear(self, text: str) -> None:
        self.said.append(keys.spoken(text))
        self.typed |= keys.sent_keys(text) | keys.short_phrases(text) | respelling.respelt_keys(text)
        self.size = sum(map(len, self.said)) + len(self.typed) * _KEY_BYTES

    @property
    def is_users(self) -> bool:
        return self.vouches and not self.is_subagent

    @property
    def vouches(self) -> bool:
        return all(link["via"] != "file" for link in self.path)


class ProvenanceIndex:
    """What one run has seen."""

    def __init__(self, run: str, index: Index) -> None:
        self.lock = threading.RLock()
        """Taken before the database's lock, so never inside a transaction."""
        self.seen = Sightings(index)
        self.labels: dict[str, Sighting] = {}
        self.gap: str | None = None
        """Why something that the run has seen is not in here."""
        self._sources = {run: _Source(_FOREVER, ())}

    @property
    def size(self) -> int:
        """Roughly, in bytes, in memory and in the index."""
        return self.seen.rows * _ROW_BYTES + sum(source.size for source in list(self._sources.values()))

    @property
    def users_runs(self) -> list[str]:
        return [run for run, source in self._sources.items() if source.is_users]

    @property
    def said(self) -> list[str]:
        """Sorted out when asked, since a run's task is recorded before the link that makes it a subagent."""
        return [text for source in self._sources.values() if source.is_users for text in source.said]

    def untyped(self, found: set[str]) -> set[str]:
        return found.difference(*(source.typed for source in self._sources.values() if source.is_users))

    def path_from(self, run: str) -> tuple[dict[str, Any], ...]:
        return self._sources[run].path if run in self._sources else ()

    def catch_up(self, policy: Policy, ledger: Ledger) -> None:
        moved = True
        while moved:
            moved = False
            for run, source in list(self._sources.items()):
                for record in ledger.chain.between(run, source.read, source.upto):
                    self._take(policy, ledger, source, record)
                    source.read, moved = record.body["seq"], True

    def _take(self, policy: Policy, ledger: Ledger, source: _Source, record: Record) -> None:
        body, payload = record.body, record.payload
        if body["kind"] == RunLinked.kind:
            self._follow(source, body, payload or {})
        elif payload is None:
            self.gap = "a record that the run rests on was erased"
        elif body["kind"] == UserMessage.kind and source.is_users:
            source.hear(payload["text"])
        elif body["kind"] == RunStarted.kind and source.is_users:
            for _, text in fields_in(payload["task"]):
                source.hear(text)
        elif (
            body["kind"] in (CallJudged.kind, Breach.kind)
            and (call := ledger.calls.get(body["id"]))
            and call.state != STOPPED
        ):
            self._called(policy, call)
        elif (
            body["kind"] == CallEnded.kind
            and (call := ledger.calls.get(body["id"]))
            and call.record.body["tool"] not in _OURS
        ):
            where = Sighting(record.n, body["run"], body["id"], call.record.body["tool"], "")
            succeeded = body["outcome"] == "success"
            self._returned(policy, call, where, payload["result"].get("value"), succeeded, source.vouches)
            sent_to = values_of(call.arguments, policy.settings_for(where.tool).destination) if succeeded else []
            if sent_to and source.vouches:
                self.seen.add(Seen.SENT_TO, [keys.key_of(text) for _, text in sent_to], where)

    def _follow(self, source: _Source, body: dict[str, Any], payload: dict[str, Any]) -> None:
        source.is_subagent |= body["via"] == "parent"
        link = {"from": body["from"], "to": body["run"], "via": body["via"], "path": payload.get("path")}
        upto = _FOREVER if body["upto"] is None else body["upto"]
        if known := self._sources.get(body["from"]):
            known.upto = max(known.upto, upto)
        elif len(self._sources) < MAX_RUNS:
            self._sources[body["from"]] = _Source(upto, (link, *source.path))
        else:
            self.gap = f"over {MAX_RUNS} runs are linked to this one"

    def _called(self, policy: Policy, call: CallRecord) -> None:
        body = call.record.body
        where = Sighting(call.record.n, body["run"], body["id"], body["tool"], "")
        if policy.writes(where.tool):
            self.seen.add(Seen.WRITTEN, _given(call), where)
        if where.tool == BROKER_REQUEST and policy.settings_for(BROKER_REQUEST).trusted is not True:
            self.labels.setdefault("untrusted", where)  # Its reply is not kept, but it was read.

    def _returned(
        self, policy: Policy, call: CallRecord, where: Sighting, value: Any, succeeded: bool, vouches: bool
    ) -> None:
        settings = policy.settings_for(where.tool)
        structured = any(isinstance(names, list) for names in (settings.trusted, settings.confidential))
        fields = [each for each in fields_of_result(value, structured=structured) if each[1].strip()]
        if sum(len(text) for _, text in fields) > MAX_RESULT:
            self.gap = f"a result was over {MAX_RESULT:,} characters"
            return
        # If the fields that hold the secret cannot be found, any of it may be the secret.
        lost = bool(settings.confidential) and all(not path or is_key(path) for path, _ in fields)
        found: defaultdict[tuple[Seen, Path], set[str]] = defaultdict(set)
        for path, text in fields:
            if lost or any(is_named(path[:depth], settings.confidential) for depth in range(len(path) + 1)):
                found[Seen.CONFIDENTIAL, path] |= _secret_keys(text, _names(settings.confidential, path))
            if succeeded and settings.trusted is True:
                found[Seen.TRUSTED, path] |= {*keys.names_in(text), *keys.groups_in(text)}
                found[Seen.TRUSTED, path] |= set(map(keys.key_of, [text, *text.splitlines()]))
            elif succeeded and is_named(path, settings.trusted) and is_a_value(text):
                found[Seen.TRUSTED, path].add(keys.key_of(text))
            else:
                found[Seen.UNTRUSTED, path] |= keys.wide_keys(text) | {keys.key_of(text)}
        given = _given(call) if settings.trusted else set()
        for (label, path), each in found.items():
            here = where._replace(field=".".join(path))
            if label is Seen.TRUSTED:
                echoes = {key for key in each if any(way and given.issuperset(way) for way in keys.needed_keys(key))}
                each = each - echoes if vouches else set()
            self.seen.add(label, each, here)
            self.labels.setdefault(label.name.lower(), here)


def _names(confidential: bool | Sequence[str] | None, path: Path) -> bool:
    return isinstance(confidential, Sequence) and is_named(path, [name for name in confidential if name != "*"])


def _secret_keys(text: str, is_named: bool) -> set[str]:
    found = respelling.secret_keys(text, is_named=is_named)
    # The first groups of a phone number are those of the whole office.
    return found if respelling.is_phone_number(text) else found | keys.telling_keys(text) | keys.phrase_of(text)


def _given(call: CallRecord) -> set[str]:
    texts = [text[:MAX_RESULT] for _, text in fields_in(call.arguments)]
    return set(map(keys.key_of, texts)).union(*map(keys.wide_keys, texts))


class _Memories:
    """The runs that were last asked about, bounded in number and in size."""

    def __init__(self) -> None:
        self.index = Index()
        self._kept: OrderedDict[tuple[str, str], tuple[ProvenanceIndex, int]] = OrderedDict()
        self._size = 0

    def get(self, run: str, digest: str) -> ProvenanceIndex:
        """A run is weighed each time that it is asked for."""
        key = run, digest
        memory, counted = self._kept.pop(key) if key in self._kept else (ProvenanceIndex(run, self.index), 0)
        size = memory.size
        self._kept[key] = memory, size
        self._size += size - counted
        while len(self._kept) > MAX_KEPT or (self._size > MAX_KEPT_BYTES and len(self._kept) > ALWAYS_KEPT):
            _, (_, freed) = self._kept.popitem(last=False)
            self._size -= freed
        return memory


def index_of(policy: Policy, ledger: Ledger, run: str) -> ProvenanceIndex:
    with _lock:
        if ledger not in _memories or _memories[ledger].index.is_broken:
            _memories[ledger] = _Memories()
        return _memories[ledger].get(run, policy.digest)
