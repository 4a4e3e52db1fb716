"""PgBouncer in front of PostgreSQL, and a SQLite with the WAL-reset bug."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from postgres_support import PASSWORD
from stopgo import Gate, StopgoError
from stopgo.cli import doctor, main
from stopgo.ledger.health import sqlite_warning
from stopgo.ledger.store import Ledger
from support import forbid, schema, stopgo

ACTIONS = """
    @action
    class Pay:
        amount: int
        spent: int = running_total("amount")

    @route("pay")
    def pay(amount) -> Pay:
        return Pay(amount)
"""
SETTINGS = ("search_path", "lock_timeout", "statement_timeout", "synchronous_commit", "transaction_isolation")


@contextmanager
def pgbouncer(cluster, url, mode, extra=""):
    """A private PgBouncer on loopback. Gives the URL that leads through it."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not program:
        (pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip)("needs pgbouncer, which .ci/run installs")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    users, settings = cluster.folder / f"{port}.users", cluster.folder / f"{port}.ini"
    users.write_text(f'"stopgo" "{PASSWORD}"\n')
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = {users}\npool_mode = {mode}\n{extra}\n"
    )
    as_user = ["--user", "nobody"] if os.getuid() == 0 else []  # It refuses to run as root.
    with subprocess.Popen([program, "--quiet", *as_user, settings]) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            assert process.poll() is None, "PgBouncer did not start"
            yield url.replace(f":{cluster.port}/", f":{port}/")
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("mode", "extra"),
    [
        ("session", ""),
        ("transaction", "default_pool_size = 3\nserver_round_robin = 1"),
        ("transaction", "server_reset_query_always = 1"),  # Wipes the session after every transaction.
    ],
    ids=["session", "transaction", "transaction, wiped"],
)
@pytest.mark.slow
def test_a_ceiling_is_exact_through_pgbouncer(postgres, cluster, policy, monkeypatch, tmp_path, mode, extra):
    folder = policy(
        forbid("cap", "Pay", "context.spent > 100"), actions=ACTIONS, tools={"pay": schema(amount="integer")}
    )
    with pgbouncer(cluster, postgres, mode, extra) as url:
        monkeypatch.setenv("STOPGO_STATE", url)
        gates = [Gate(folder), Gate(folder)]
        with ThreadPoolExecutor(4) as threads:
            decisions = list(threads.map(lambda n: gates[n % 2].run().decide("pay", {"amount": 10}), range(16)))
        assert sum(decision.permitted for decision in decisions) == 10
        assert {rule for decision in decisions if not decision.permitted for rule in decision.rules} == {"cap"}
        assert stopgo("backup", tmp_path / "backup").returncode == 0


def test_each_statement_through_pgbouncer_has_our_settings_and_leaves_none_behind(postgres, cluster, monkeypatch):
    name = postgres.rpartition("/")[2]
    cluster.sql(f"ALTER DATABASE {name} SET synchronous_commit = off")
    cluster.sql(f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    query = "SELECT " + ", ".join(f"current_setting('{setting}')" for setting in SETTINGS)
    ours = [("stopgo", "10s", "20s", "on", "read committed")]
    with closing(Ledger.open().db) as direct:
        assert direct.rows(query) == ours
    with pgbouncer(cluster, postgres, "transaction", "default_pool_size = 1") as url:
        monkeypatch.setenv("STOPGO_STATE", url)
        with closing(Ledger.open().db) as db:
            assert db.rows(query) == ours
            with db.transaction():
                assert db.rows(query) == ours
            for number in range(10):  # Often enough for the driver to want to prepare it.
                db.rows("SELECT ?::int", number)
        # Another program now gets the same server session.
        assert cluster.sql(query, url) == cluster.sql(query, postgres)
        assert cluster.sql("SELECT name FROM pg_prepared_statements", url) == []


def test_pgbouncer_in_statement_mode_is_refused_by_the_ledger_and_the_doctor(postgres, cluster, monkeypatch, capsys):
    with pgbouncer(cluster, postgres, "statement") as url:
        monkeypatch.setenv("STOPGO_STATE", url)
        with pytest.raises(StopgoError, match="statement pooling"):
            Ledger.open()
        status, parts = examined(monkeypatch, capsys)
        assert status == 1 and "statement pooling" in parts["state"]["text"]


def examined(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "BACKENDS", ())
    status = main(["doctor", "--json"])
    return status, {line["name"]: line for line in map(json.loads, capsys.readouterr().out.splitlines())}


@pytest.mark.parametrize(
    ("version", "is_fixed"),
    [
        *((version, False) for version in [(3, 40, 1), (3, 44, 5), (3, 45, 1), (3, 50, 6), (3, 51, 0), (3, 51, 2)]),
        *((version, True) for version in [(3, 44, 6), (3, 50, 7), (3, 50, 8), (3, 51, 3), (3, 53, 0)]),
    ],
)
def test_only_a_sqlite_without_the_wal_reset_fix_is_warned_of(monkeypatch, version, is_fixed):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    assert (sqlite_warning() is None) == is_fixed


def test_the_doctor_warns_of_the_wal_reset_bug_where_the_ledger_is_sqlite(store, state, monkeypatch, capsys):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 45, 1))
    status, parts = examined(monkeypatch, capsys)
    assert status == 0 and ("sqlite" in parts) == (store == state)
    if store == state:
        assert not parts["sqlite"]["ok"] and "WAL-reset" in parts["sqlite"]["text"]
