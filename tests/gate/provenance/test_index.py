"""A process remembers many runs at once, apart from each other, and within bounds."""

import gc
import sqlite3
from contextlib import closing

import pytest

from stopgo import Gate
from stopgo.facts.origin.sightings import Index, Seen, Sighting, Sightings
from stopgo.gate.provenance import index
from stopgo.gate.provenance.queries import ProvenanceQueries
from stopgo.hosts.library import engine_of
from support import schema


@pytest.fixture
def engine_and_runs(policy):
    with closing(Gate(policy(tools={"inbox": schema()}))) as gate:
        runs = [gate.run() for _ in range(34)]
        for number, run in enumerate(runs):
            run.user_said("Read my mail.")
            run.finish(run.decide("inbox", {}), f"Write to user{number}@example.com")
        yield engine_of(gate), [run.name for run in runs]


def remembered(engine, runs):
    """Asks each run about its own address and its neighbour's, and gives each one's index."""
    policy, found = engine.policy.current(), []
    for number, run in enumerate(runs):
        origins = ProvenanceQueries(policy, engine.ledger, run)
        assert [origins.origin(f"user{n}@example.com")[0] for n in (number, number + 1)] == ["untrusted", "nowhere"]
        found.append(index.index_of(policy, engine.ledger, run))
    return found


def test_many_live_runs_are_each_read_once(engine_and_runs):
    assert remembered(*engine_and_runs) == remembered(*engine_and_runs)


@pytest.mark.parametrize(("bound", "value"), [("MAX_KEPT", 8), ("MAX_KEPT_BYTES", 1)])
def test_a_run_past_a_bound_is_dropped_and_read_again(engine_and_runs, monkeypatch, bound, value):
    monkeypatch.setattr(index, bound, value)
    assert remembered(*engine_and_runs)[0] is not remembered(*engine_and_runs)[0]


def test_an_index_that_failed_is_rebuilt(engine_and_runs):
    seen = remembered(*engine_and_runs)[0].seen
    with pytest.raises(sqlite3.Error), seen._index.opened() as db:
        db.execute("SELECT * FROM nothing_here")
    with pytest.raises(sqlite3.Error):
        seen.first(Seen.UNTRUSTED, ["a"])
    assert remembered(*engine_and_runs)[0].seen is not seen


def test_the_rows_of_a_dropped_run_are_deleted():
    index = Index()
    kept, dropped = Sightings(index), Sightings(index)
    kept.add(Seen.UNTRUSTED, ["a"], Sighting(1, "one", "c", "inbox", ""))
    dropped.add(Seen.UNTRUSTED, ["a", "b"], Sighting(2, "two", "d", "inbox", ""))
    del dropped
    gc.collect()
    with index.opened() as db:
        assert [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("seen", "places")] == [1, 1]
