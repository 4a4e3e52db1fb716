import base64
import json
import runpy
from pathlib import Path

import pytest

from review_support import Bank
from stopgo.ledger.receipts.envelope import seal
from stopgo.ledger.receipts.issue import issue
from stopgo.ledger.receipts.keys import keyring_of, public_keys
from stopgo.ledger.receipts.notes import Invalid
from stopgo.ledger.receipts.verify import verify
from stopgo.ledger.records import RunFinished
from stopgo.ledger.store import Ledger
from stopgo.policy.source import read_source
from stopgo.report.rederive import policy_of

second = runpy.run_path(str(Path(__file__).with_name("second_verifier.py")))["verify"]


class Books:
    """A bank with a run named `r`, and its ledger."""

    def __init__(self, policy):
        self.bank, self.ledger = Bank(policy), Ledger.open()
        self.bank.noise = 0
        self.run = self.bank.gate.run("r")

    @property
    def policy(self):
        return policy_of(read_source(self.bank.folder))

    def pay(self, amount=5, run=None, **more):
        run = run or self.run
        decision = run.decide("pay", {"account": "A", "amount": amount, **more})
        if decision.permitted:
            run.finish(decision, "paid")
        return decision

    def close(self, state="clean", tree=None):
        fields = {"id": "f_1", "state": state, "principal": "agent", "roles": [], "policy": self.policy.digest}
        fields |= {"now": None, "duties": [], "observed": [], "claims": {"supported": 1}, "tree": tree}
        self.ledger.chain.append("r", RunFinished(**fields), {"report": {}, "actions": []})

    def receipt(self, run="r", **options):
        return issue(self.ledger, run, **options)[0]

    def opened(self, data):
        return verify(data, public_keys(self.ledger))

    def both(self, data):
        """Clean, not clean, or None for a receipt that does not hold. The two verifiers must agree."""
        key = public_keys(self.ledger)[0]
        try:
            ours = verify(data, [key]).clean
        except Invalid:
            ours = None
        assert second(data, str(key)) is ours
        return ours

    def statement(self, data):
        return json.loads(base64.b64decode(json.loads(data)["payload"]))

    def signed(self, statement):
        """As a dishonest holder of the key would."""
        with keyring_of(self.ledger) as keyring:
            return seal(json.dumps(statement).encode(), keyring.signer)


@pytest.fixture
def books(policy):
    return Books(policy)
