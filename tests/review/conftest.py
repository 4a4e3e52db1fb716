"""Fixtures for the tests of review."""

import pytest

from review_support import Bank
from stopgo.ledger import tickets


@pytest.fixture
def bank(policy):
    return lambda *args, **kwargs: Bank(policy, *args, **kwargs)


@pytest.fixture
def later(monkeypatch):
    """Moves the clock that tickets and grants go by."""
    moment = [1_772_452_800.0]  # Monday 2 March 2026, noon in UTC.
    monkeypatch.setattr(tickets, "now", lambda: moment[0])

    def advance(seconds):
        moment[0] += seconds

    return advance
