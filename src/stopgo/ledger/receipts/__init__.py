"""Signed receipts: a Merkle tree over the ledger, keys, checkpoints, and the file that holds one run."""
