"""An SQLite ledger that is on a full disk, locked, read-only, corrupt or deleted, under load."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing

from fault_parts import mounts
from fault_parts.commits import Workspace
from fault_parts.gateway import Gateway
from fault_parts.hook import Hook
from fault_parts.load import Load

_PAGE = 4096


def full_disk(scenario):
    """The disk is left with a random few pages, so that it runs out at another write each time."""
    scenario.outcomes_may_fail = True
    filler = scenario.state.parent / "filler"
    workspaces = [Workspace(scenario)] if shutil.which("bwrap") and not scenario.quick else []
    staged = []
    with Load(scenario) as load:
        load.resume()
        for number in range(1 if scenario.quick else 12):
            load.settle()
            # SQLite reuses a log that has grown, and would need no new space. So truncate the log first.
            while scenario.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                pass
            _fill(filler, spare=scenario.random.randrange(40) * _PAGE)
            scenario.count("faults")
            for workspace in workspaces:
                staged.append(scenario.isolated_payment())
                workspace.pay(staged[-1])
            load.await_answers("failed")
            new_hosts = load.start_more_hosts()[0] if number == 1 else ()
            filler.unlink()
            load.recover([*new_hosts, *workspaces])
        load.finish()
    for payment in staged:
        scenario.expect(workspaces[0].look_at(payment) != "torn", f"lost: {payment.id} is half written")


def locked(scenario):
    """Another process holds the write lock for longer than the hook's client waits.

    In the full run, it also holds the lock for longer than a gateway waits.
    """
    scenario.outcomes_may_fail = True
    with Load(scenario, hook_timeout=2) as load:
        load.resume()
        load.settle()
        with closing(sqlite3.connect(scenario.state / "ledger.db", isolation_level=None, timeout=30)) as holder:
            holder.execute("BEGIN EXCLUSIVE")
            scenario.count("faults")
            load.await_answers("failed", [load.hook] if scenario.quick else [load.hook, load.gateways[1]])
        load.recover()
        load.finish()


def read_only(scenario):
    """A process that has the file open can still write, so this fault affects only those that start during it."""
    ledger = scenario.state / "ledger.db"
    with Load(scenario) as load:
        for path in [ledger] if scenario.quick else [ledger, scenario.state]:
            load.resume()
            load.settle()
            load.pause()
            mounts.make_read_only(path)
            scenario.count("faults")
            new_hosts, kinds = load.start_more_hosts()
            scenario.expect("paid" not in kinds, "no permit: a call ran on a read-only ledger")
            mounts.make_writable(path)
            load.recover(new_hosts)
        load.finish()


def corrupt(scenario):
    """Random bytes over the header, over all the rest, or over some pages. Then the old bytes are put back."""
    scenario.outcomes_may_fail = True
    ledger = scenario.state / "ledger.db"
    with Load(scenario) as load:
        for number in range(2 if scenario.quick else 12):
            load.resume()
            load.settle()
            load.pause()
            scenario.rows("PRAGMA wal_checkpoint(TRUNCATE)")
            pages = range(1, ledger.stat().st_size // _PAGE)
            chosen = [pages, [0]][number] if number < 2 else scenario.random.sample(pages, len(pages) // 10)
            damage = {page: scenario.random.randbytes(_PAGE) for page in chosen}
            saved = _swap(ledger, damage)
            scenario.count("faults")
            new_hosts, _ = load.start_more_hosts()
            for host in load.hosts * 2:
                host.pay(scenario.payment())
            scenario.count("noticed by `log --verify`", scenario.start("log", "--verify").result()[0] != 0)
            _swap(ledger, saved, only_if=damage)
            load.recover(new_hosts)
        load.finish()


def deleted(scenario):
    """The ledger is removed under running processes, as one does with a damaged one, and restored from a backup."""
    backup = scenario.folder / "backup"
    with Hook(scenario) as hook:
        with Gateway(scenario) as gateway:

            def pay_at_both():
                for host in (gateway, hook) * 4:
                    host.pay(scenario.payment())

            pay_at_both()
            scenario.expect(scenario.start("backup", backup).result()[0] == 0, "lost: the backup failed")
            for file in scenario.state.glob("ledger.db*"):
                file.unlink()
            scenario.count("faults")
            pay_at_both()
            status, said = scenario.start("restore", backup).result()
            scenario.expect(status == 0, f"no recovery: `stopgo restore` says {said}")
            pay_at_both()
        scenario.expect_recovery(hook)
    with Gateway(scenario) as gateway:
        scenario.expect_recovery(gateway)
    scenario.count("calls refused or failed", scenario.answers["failed"])


def _fill(path, spare):
    with open(path, "wb", buffering=0) as filler:
        try:
            while True:
                filler.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        filler.truncate(max(filler.tell() - spare, 0))


def _swap(path, pages, only_if=None):
    """Write pages, and return what they held. With `only_if`, a page that SQLite has written anew is left."""
    with open(path, "r+b", buffering=0) as file:
        held = {page: os.pread(file.fileno(), _PAGE, page * _PAGE) for page in pages}
        for page, data in pages.items():
            if only_if is None or held[page] == only_if[page]:
                os.pwrite(file.fileno(), data, page * _PAGE)
    return held
