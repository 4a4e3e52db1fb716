"""The stream has every record once, also across a restart and when transactions commit out of order."""

import json
import os
import subprocess
import sys
import threading
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, redirect_stdout, suppress

import pytest

from postgres_support import Cluster
from stopgo import Gate
from stopgo.cli.follow import stream
from stopgo.ledger.records import Prompt
from stopgo.ledger.search.finder import Search
from stopgo.ledger.store import Ledger
from stopgo.ledger.stream import events_after
from support import stopgo


def log(*flags):
    done = stopgo("log", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.slow
def test_a_stream_goes_on_from_its_cursor_and_holds_no_payload(store, policy, tmp_path):
    with closing(Gate(policy())) as gate:
        run = gate.run()
        decision = run.decide("pay", {"to": "Jane"})
        first = log("--cursor-file", tmp_path / "cursor")
        run.finish(decision, "done")
    rest = log("--cursor-file", tmp_path / "cursor")
    assert first[-1]["id"] == decision.id and "Jane" not in str(first)
    assert [line["kind"] for line in rest] == ["outcome"] and log("--after", first[-1]["cursor"]) == rest
    assert log("--cursor-file", tmp_path / "other", "--search", "jane") == first[-1:]
    foreign = stopgo("log", "--after", "1-0123456789abcdef")
    assert foreign.returncode == 2 and "another ledger" in foreign.stderr
    assert "not a cursor" in stopgo("log", "--after", "").stderr


def test_lines_are_on_disk_before_the_cursor_that_passes_them(tmp_path, monkeypatch):
    Ledger.open().chain.append("run", Prompt())
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino) or fsync(descriptor))
    flags = Namespace(cursor_file=tmp_path / "cursor", follow=False, json=True, verify=False)
    flags.last = flags.after = flags.would = None
    with open(tmp_path / "lines", "w") as lines, redirect_stdout(lines):
        stream(flags, Search())
    assert synced[:2] == [(tmp_path / name).stat().st_ino for name in ("lines", "cursor")]


@pytest.mark.parametrize("commits", [True, False])
@pytest.mark.slow
def test_readers_wait_for_a_transaction_that_holds_a_lower_number(postgres, policy, commits):
    ledger = Ledger.open()
    has_number, may_end = threading.Event(), threading.Event()

    def write_slowly():
        with suppress(InterruptedError), ledger.transaction():
            ledger.chain.append("slow", Prompt())  # This takes a number, and has written nothing yet.
            has_number.set()
            may_end.wait(20)
            if not commits:
                raise InterruptedError

    def read():
        return [event.record.body["run"] for page in events_after(ledger.db, None) for event in page]

    with closing(ledger.db), closing(Gate(policy())) as gate, ThreadPoolExecutor() as threads:
        threads.submit(write_slowly)
        assert has_number.wait(20)
        gate.run("quick").decide("pay", {})
        readers = [threads.submit(read), threads.submit(lambda: list(ledger.search.find(Search())))]
        finished = wait(readers, 0.3).done
        may_end.set()
        assert not finished
        assert [run for run in readers[0].result() if ":" not in run] == ["slow"] * commits + ["quick"] * 2
        assert len(readers[1].result()) == 1


@pytest.mark.slow
def test_a_follower_that_is_killed_among_many_writers_loses_and_repeats_nothing(store):
    ledger = Ledger.open()
    runs, length = [f"run-{number}" for number in range(6)], 150
    seen = []
    with closing(ledger.db), ThreadPoolExecutor(len(runs)) as threads:
        may_write = threading.Semaphore(1)

        def write(run):
            for _ in range(length):
                assert may_write.acquire(timeout=60)
                ledger.chain.append(run, Prompt())

        for run in runs:
            threads.submit(write, run)
        for _ in range(3):
            resume = ["--after", seen[-1]["cursor"]] if seen else []
            command = [sys.executable, "-m", "stopgo", "log", "--follow", "--json", *resume]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
                try:
                    seen.append(json.loads(follower.stdout.readline()))
                    may_write.release(300)
                    seen += [json.loads(follower.stdout.readline()) for _ in range(299)]
                finally:
                    follower.kill()
    for run in runs:
        assert [line["seq"] for line in seen if line["run"] == run] == list(range(length))


@pytest.mark.slow
def test_a_follower_waits_out_an_outage():
    with Cluster() as server:
        url = server.new_database()

        def write(run):
            ledger = Ledger.open(url)
            with closing(ledger.db):
                ledger.chain.append(run, Prompt())

        write("before")
        command = [sys.executable, "-m", "stopgo", "log", "--follow", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env={**os.environ, "STOPGO_STATE": url}, **pipes) as follower:
            try:
                assert json.loads(follower.stdout.readline())["run"] == "before"
                server.stop()
                assert any("The stream waits" in line for line in follower.stderr)
                server.start()
                write("after")
                assert json.loads(follower.stdout.readline())["run"] == "after"
            finally:
                follower.kill()
