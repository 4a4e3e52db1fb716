"""The Merkle tree against RFC 9162's definitions, and the signer's refusals."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo.ledger.chain import leaf_hash
from stopgo.ledger.database import LedgerError
from stopgo.ledger.receipts import log
from stopgo.ledger.receipts.envelope import signed_header
from stopgo.ledger.receipts.issue import checkpoint, issue
from stopgo.ledger.receipts.merkle import Tree, is_consistent, is_included
from stopgo.ledger.records import UserMessage
from stopgo.ledger.store import Ledger


def split(leaves):
    return max(2**power for power in range(20) if 2**power < len(leaves))


def mth(leaves):
    if len(leaves) < 2:
        return leaves[0] if leaves else sha256().digest()
    return sha256(b"\1" + mth(leaves[: split(leaves)]) + mth(leaves[split(leaves) :])).digest()


def subproof(m, leaves, whole=True):
    if m == len(leaves):
        return [] if whole else [mth(leaves)]
    k = split(leaves)
    if m <= k:
        return [*subproof(m, leaves[:k], whole), mth(leaves[k:])]
    return [*subproof(m - k, leaves[k:], False), mth(leaves[:k])]


def spoilt(path):
    yield [*path, bytes(32)]
    for place in range(len(path)):
        yield [*path[:place], bytes(32), *path[place + 1 :]]
        yield [*path[:place], *path[place + 1 :]]


@given(st.integers(1, 70).flatmap(lambda size: st.tuples(st.just(size), st.integers(1, size))))
def test_proofs_hold_and_no_changed_one_does(sizes):
    size, old = sizes
    leaves = [sha256(bytes([0, n])).digest() for n in range(size)]
    tree = Tree(size, lambda height, at: mth(leaves[at << height : (at + 1) << height]))
    root, old_root, path, growth = mth(leaves), mth(leaves[:old]), tree.inclusion(old - 1), tree.consistency(old)
    assert (tree.root, growth) == (root, subproof(old, leaves))
    assert [at for at in range(-1, size + 2) if is_included(leaves[old - 1], at, size, path, root)] == [old - 1]
    assert not any(is_included(leaves[old - 1], old - 1, size, bad, root) for bad in spoilt(path))
    assert is_consistent(old, old_root, size, root, growth)
    assert not is_consistent(old, bytes(32), size, root, growth)
    assert not is_consistent(old, old_root, size, bytes(32), growth)
    assert not any(is_consistent(old, old_root, size, root, bad) for bad in spoilt(growth))


def test_the_encoding_that_dsse_signs():
    assert signed_header("é", 3) == "DSSEv1 2 é 3 ".encode()


def filled(count=5, runs="ab"):
    ledger = Ledger.open()
    with ledger.transaction():
        for n in range(count):
            for run in runs:
                ledger.chain.append(run, UserMessage(), {"text": str(n)})
    return ledger


def test_the_stored_tree_is_the_rfcs_whatever_the_batches_and_the_numbers_of_records(monkeypatch):
    monkeypatch.setattr(log, "BATCH", 3)
    for round_ in range(1, 5):
        ledger = filled(round_)
        for table, column in (("records", "n"), ("payloads", "record")):
            ledger.db.run(f"UPDATE {table} SET {column} = {1000**round_} - 2 * {column}")
        signed = issue(ledger, "a")[1].checkpoint
        rows = ledger.db.rows("SELECT hash FROM leaves JOIN records USING (run, seq) ORDER BY position")
        assert signed.size == ledger.db.row("SELECT count(*) FROM records")[0]
        assert signed.root == mth([bytes.fromhex(leaf) for (leaf,) in rows])


def test_a_later_receipt_does_not_read_the_history():
    def steps():
        issue(ledger, "small")
        taken = []
        ledger.db._connection.set_progress_handler(lambda: taken.append(1), 1)
        issue(ledger, "small")
        ledger.db._connection.set_progress_handler(None, 1)
        return len(taken)

    filled(3, ["small"])
    ledger = filled(30)
    few = steps()
    filled(2, [f"run{n}" for n in range(1000)])
    assert steps() < 2 * few


@pytest.mark.parametrize("signed_before", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE records SET body = CAST(replace(body, 'user', 'usex') AS BLOB) WHERE run = 'a' AND seq = 2",
        "UPDATE records SET body = 'text' WHERE run = 'a' AND seq = 2",
        "DELETE FROM records WHERE run = 'a' AND seq = 2",
        "DELETE FROM records WHERE run = 'a' AND seq > 2",
        "UPDATE payloads SET data = CAST('{}' AS BLOB)",
        "UPDATE runs SET head = 'x' WHERE run = 'a'",
    ],
)
def test_a_damaged_chain_is_not_signed(damage, signed_before):
    ledger = filled()
    if signed_before:
        checkpoint(ledger)
    ledger.db.run(damage)
    for sign in (checkpoint, lambda ledger: issue(ledger, "a")):
        with pytest.raises(LedgerError, match=r"Nothing was signed|damaged"):
            sign(ledger)


@pytest.mark.parametrize("how", ["rewritten", "shortened"])
def test_a_chain_that_was_recomputed_after_signing_is_not_signed(how):
    ledger = filled()
    checkpoint(ledger)
    run = ledger.db.run
    if how == "rewritten":
        body = ledger.db.row("SELECT body FROM records WHERE run = 'a' AND seq = 4")[0].replace(b'"at"', b'"x":1,"at"')
        run("UPDATE records SET body = ?, hash = ? WHERE run = 'a' AND seq = 4", body, leaf_hash(body))
    else:
        run("DELETE FROM records WHERE run = 'a' AND seq > 2")
    length, head = ledger.db.row("SELECT seq + 1, hash FROM records WHERE run = 'a' ORDER BY seq DESC")
    run("UPDATE runs SET length = ?, head = ? WHERE run = 'a'", length, head)
    assert not list(ledger.chain.faults())
    for sign in (checkpoint, lambda ledger: issue(ledger, "a")):
        with pytest.raises(LedgerError, match="Nothing was signed"):
            sign(ledger)


@pytest.mark.parametrize("regrown", [0, 1, 9])
def test_a_database_that_was_rolled_back_is_not_signed(state, regrown):
    filled().db.close()
    shutil.copy(state / "ledger.db", state / "backup")
    ledger = filled(1)
    checkpoint(ledger)
    ledger.db.close()
    shutil.copy(state / "backup", state / "ledger.db")
    with pytest.raises(LedgerError, match="does not continue"):
        checkpoint(filled(regrown))


def test_signers_and_writers_at_once():
    filled()
    with ThreadPoolExecutor(4) as pool:
        receipts = list(pool.map(lambda _: issue(filled(2), "a")[1], range(8)))
    assert len({receipt.key for receipt in receipts}) == 1
    assert len({receipt.checkpoint.size for receipt in receipts}) == 8
    assert checkpoint(Ledger.open()).split("\n")[1] == str(10 + 8 * 5)
