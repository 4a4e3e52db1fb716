"""The evidence on one clause in one period, as a ZIP file for an auditor."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec

from stopgo.console.grounds import Explainer
from stopgo.console.render import file_name, standalone
from stopgo.console.stories import call_line
from stopgo.console.wording import tool_words
from stopgo.core.errors import StopgoError
from stopgo.ledger.chain import Record
from stopgo.ledger.receipts.issue import sign_run
from stopgo.ledger.receipts.keys import public_keys
from stopgo.ledger.records import RunFinished, TicketMoved, TicketReviewed
from stopgo.ledger.rule_versions import RuleText, RuleVersion
from stopgo.ledger.search.finder import Search
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import Ticket
from stopgo.policy.lock import cited_in
from stopgo.review.stops import Stop, Stops

MAX_STOPS = 5000
MAX_RUNS = 500
VERSION = 1


def clauses_in(versions: Sequence[RuleVersion]) -> dict[str, set[str]]:
    """Each clause with the rules that have ever cited it. A rule that cites none stands for itself."""
    clauses: dict[str, set[str]] = {}
    for version in versions:
        for name, rule in version.rules.items():
            for clause in _clauses_of(name, rule):
                clauses.setdefault(clause, set()).add(name)
    return clauses


def _clauses_of(name: str, rule: RuleText) -> list[str]:
    return list(cited_in(rule.cite)) or [name]


class Dossier:
    """Gathers the evidence. The search index must be up to date."""

    def __init__(self, ledger: Ledger, stops: Stops, explainer: Explainer, zone: tzinfo, *, withhold: bool) -> None:
        """With `withhold`, no part of the file holds arguments, facts, results or reviewers' reasons."""
        self._withhold = withhold
        self._ledger = ledger
        self._stops = stops
        self._explainer = explainer
        self._zone = zone
        self._moves = cache(lambda run: ledger.chain.bodies(run, TicketMoved))
        self._reviews = cache(lambda run: ledger.chain.of_run(run, TicketReviewed))

    def gather(self, clause: str, since: datetime | None, until: datetime | None, by: str) -> dict[str, Any]:
        versions = self._ledger.rule_versions.all()
        rules = sorted(clauses_in(versions).get(clause, ()))
        if not rules:
            raise StopgoError("No rule has cited that clause. Choose one from the list.")
        period = Search(since=since, until=until).period()
        by_digest = {version.digest: version.rules for version in versions}
        stops = [
            (rule, stop)
            for rule in rules
            for stop in self._stops.of(rule, period)
            # A rule may have cited another clause on the day of a stop.
            if (then := by_digest.get(stop.policy, {}).get(rule)) is None or clause in _clauses_of(rule, then)
        ]
        stops.sort(key=lambda pair: pair[1].at)
        if len(stops) > MAX_STOPS:
            raise StopgoError(f"That period has {len(stops):,} stops, and a file holds {MAX_STOPS:,}. Shorten it.")
        entries = [self._entry(rule, stop) for rule, stop in stops]
        runs = list(dict.fromkeys(run for entry in entries for run in entry["runs"]))
        if len(runs) > MAX_RUNS:
            raise StopgoError(f"That period has {len(runs):,} runs, and a file holds {MAX_RUNS:,}. Shorten it.")
        return {
            "version": VERSION,
            "clause": clause,
            "since": since and since.isoformat(),
            "until": until and until.isoformat(),
            "made": self._local(datetime.now(UTC)),
            "by": by,
            "withheld": self._withhold,
            "rules": {rule: list(self._history(rule, versions, since, until)) for rule in rules},
            "stops": entries,
            "under_unknown_versions": sum(entry["policy"] not in by_digest for entry in entries),
            "receipts": {run: f"receipts/{place}-{file_name(run)}.json" for place, run in enumerate(runs, 1)},
        }

    def write(self, evidence: dict[str, Any], file: IO[bytes]) -> None:
        """This signs a receipt for each run."""
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:
            archive.writestr("index.html", standalone("dossier.html", zone=self._zone, **evidence))
            archive.writestr("evidence.json", msgspec.json.format(msgspec.json.encode(evidence)))
            for run, name in evidence["receipts"].items():
                envelope, _ = sign_run(self._ledger, run, withhold=self._withhold)
                with archive.open(name, "w") as member:
                    member.writelines(envelope.chunks())
            archive.writestr("keys.txt", "".join(f"{key}\n" for key in public_keys(self._ledger)))

    def _history(
        self, rule: str, versions: Sequence[RuleVersion], since: datetime | None, until: datetime | None
    ) -> Iterator[dict[str, Any]]:
        """The rule as the period began, and each change within it. Two folders are two policies."""
        for folder in dict.fromkeys(version.folder for version in versions):
            changes: list[tuple[RuleVersion, RuleText | None]] = []
            for version in versions:
                if version.folder != folder or (until and version.since >= until):
                    continue
                if version.rules.get(rule) != (changes[-1][1] if changes else None):
                    changes.append((version, version.rules.get(rule)))
            before = sum(version.since <= since for version, _ in changes) if since else 0
            for version, text in changes[max(before - 1, 0) :]:
                yield {
                    "since": self._local(version.since),
                    "folder": folder,
                    "policy": version.digest,
                    "text": text and text.text,
                    "cite": text and text.cite,
                    "quote": text and text.quote,
                    "observed": bool(text and text.observed),
                }

    def _entry(self, rule: str, stop: Stop) -> dict[str, Any]:
        records = [self._ledger.chain.get(n) for n in stop.records]
        first = records[0]
        call = None if first.is_a(RunFinished) else self._ledger.calls.get(first.body["id"])
        line = call and call_line(self._ledger, self._explainer, call, rule)
        ids = dict.fromkeys(record.body["ticket"] for record in records if "ticket" in record.body)
        tickets = [self._ticket(ticket) for ticket in filter(None, map(self._ledger.tickets.find, ids))]
        runs = [record.body["run"] for record in records] + [run for each in tickets for run in each["runs"]]
        mark = stop.mark
        entry = {
            "rule": rule,
            "at": self._local(datetime.fromisoformat(first.body["at"])),
            "effect": stop.effect,
            "agent": line.body["principal"] if line else first.body.get("principal"),
            "work": line.deed.words if line else "finish its run",
            "records": [f"{each.kind} {each.key}".strip() for each in line.deed.records] if line else [],
            "because": line and line.ground and line.ground.because,
            "outcome": line and line.label,
            "erased": first.payload is None,
            "tries": [record.body["id"] for record in records],
            "policy": first.body["policy"],
            "runs": list(dict.fromkeys(runs)),
            "tickets": tickets,
            "mark": mark and {"by": mark.body["by"], "wrong": stop.is_wrong, "why": self._why(mark)},
        }
        if line and self._withhold:
            entry |= {"work": tool_words(line.body["tool"]), "records": [], "because": None}
        return entry

    def _ticket(self, ticket: Ticket) -> dict[str, Any]:
        ledger = self._ledger
        uses = (move["call"] for move in self._moves(ticket.run) if (move["id"], move["state"]) == (ticket.id, "used"))
        used_in = [call.record.body["run"] for call in map(ledger.calls.get, filter(None, uses)) if call]
        return {
            "id": ticket.id,
            "state": ticket.state,
            "runs": [ticket.run, *used_in],
            "votes": [
                {
                    "by": review.body["by"],
                    "verdict": review.body.get("choice") or review.body["verdict"],
                    "at": self._local(datetime.fromisoformat(review.body["at"])),
                    "why": self._why(review),
                }
                for review in self._reviews(ticket.run)
                if review.body["id"] == ticket.id
            ],
            "grants": [
                {
                    "id": grant.id,
                    "signers": grant.signers,
                    "uses": grant.uses,
                    "used": grant.uses - grant.uses_left,
                    "revoked_by": grant.revoked_by,
                }
                for grant in ledger.grants.of_ticket(ticket.id)
            ],
        }

    def _why(self, record: Record) -> str | None:
        return None if self._withhold else (record.payload or {}).get("why")

    def _local(self, moment: datetime) -> str:
        return moment.astimezone(self._zone).isoformat(timespec="seconds")
