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


def full_disk(scene):
    """The disk is left with a random few pages, so that it runs out at another write each time."""
    filler, scene.outcomes_may_fail = scene.state.parent / "filler", True
    workspaces, staged = [Workspace(scene)] if shutil.which("bwrap") and not scene.quick else [], []
    with Load(scene) as load:
        load.resume()
        for number in range(1 if scene.quick else 12):
            load.settle()
            # SQLite writes its log over again once that has grown, and needs no new space for it.
            while scene.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                pass
            _fill(filler, spare=scene.random.randrange(40) * _PAGE)
            scene.count("faults")
            for workspace in workspaces:
                staged.append(scene.lone_payment())
                workspace.pay(staged[-1])
            load.await_answers("failed")
            newcomers = load.admit_newcomers()[0] if number == 1 else ()
            filler.unlink()
            load.recover([*newcomers, *workspaces])
        load.finish()
    for payment in staged:
        scene.expect(workspaces[0].look_at(payment) != "torn", f"lost: {payment.id} is half written")


def locked(scene):
    """For longer than the hook's client waits. In the whole run, also for longer than a gateway does."""
    scene.outcomes_may_fail = True
    with Load(scene, hook_timeout=2) as load:
        load.resume()
        load.settle()
        with closing(sqlite3.connect(scene.state / "ledger.db", isolation_level=None, timeout=30)) as holder:
            holder.execute("BEGIN EXCLUSIVE")
            scene.count("faults")
            load.await_answers("failed", [load.hook] if scene.quick else [load.hook, load.gateways[1]])
        load.recover()
        load.finish()


def read_only(scene):
    """A process that has the file open can still write, so this meets those that start meanwhile."""
    with Load(scene) as load:
        for path in [scene.state / "ledger.db", *[scene.state] * (not scene.quick)]:
            load.resume()
            load.settle()
            load.pause()
            mounts.make_read_only(path)
            scene.count("faults")
            newcomers, kinds = load.admit_newcomers()
            scene.expect("paid" not in kinds, "no permit: a call ran on a read-only ledger")
            mounts.make_writable(path)
            load.recover(newcomers)
        load.finish()


def corrupt(scene):
    """Random bytes over the header, over all the rest, or over some pages. Then the old bytes are put back."""
    ledger, scene.outcomes_may_fail = scene.state / "ledger.db", True
    with Load(scene) as load:
        for number in range(2 if scene.quick else 12):
            load.resume()
            load.settle()
            load.pause()
            scene.rows("PRAGMA wal_checkpoint(TRUNCATE)")
            pages = range(1, ledger.stat().st_size // _PAGE)
            chosen = [pages, [0]][number] if number < 2 else scene.random.sample(pages, len(pages) // 10)
            damage = {page: scene.random.randbytes(_PAGE) for page in chosen}
            saved = _swap(ledger, damage)
            scene.count("faults")
            newcomers, _ = load.admit_newcomers()
            for door in load.doors * 2:
                door.pay(scene.payment())
            scene.count("noticed by `log --verify`", scene.start("log", "--verify").result()[0] != 0)
            _swap(ledger, saved, only_if=damage)
            load.recover(newcomers)
        load.finish()


def deleted(scene):
    """The ledger is removed under running processes, as one does with a damaged one, and restored from a backup."""
    backup = scene.folder / "backup"
    with Hook(scene) as hook:
        with Gateway(scene) as gateway:

            def pay_at_both():
                for door in (gateway, hook) * 4:
                    door.pay(scene.payment())

            pay_at_both()
            scene.expect(scene.start("backup", backup).result()[0] == 0, "lost: the backup failed")
            for file in scene.state.glob("ledger.db*"):
                file.unlink()
            scene.count("faults")
            pay_at_both()
            status, said = scene.start("restore", backup).result()
            scene.expect(status == 0, f"no recovery: `stopgo restore` says {said}")
            pay_at_both()
        scene.works(hook)
    with Gateway(scene) as gateway:
        scene.works(gateway)
    scene.count("calls refused or failed", scene.answers["failed"])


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
