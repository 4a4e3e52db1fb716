"""The solver's translation of random policies gives the same verdicts as Cedar."""

import pytest

from proof_agreement import compare


@pytest.mark.slow
def test_the_translation_agrees_with_cedar(tmp_path):
    counts = compare(tmp_path, 40)
    assert all(counts[f"verdict: {name}"] >= 20 for name in ("permit", "deny", "defer")), counts
    assert all(counts[f"rule: {name}"] for name in ("true", "false", "unknown", "error")), counts
    assert counts["witness: replays"] >= 10 and not counts["witness: does not replay"], counts
