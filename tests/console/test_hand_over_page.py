"""The ticket of a duty that was handed over, in the console."""

import pytest

from duty_support import DUTY, FINISH, TOOLS
from stopgo import Gate
from stopgo.ledger.store import Ledger

from .conftest import serving


@pytest.mark.slow
def test_a_reviewer_waives_a_duty(policy, state):
    folder = policy(DUTY, actions=FINISH, tools=TOOLS)
    run = Gate(folder).run()
    run.finish(run.decide("pay", {"account": "A-1", "amount": 5}), "ok")
    path = "/tickets/" + run.report("stopgo cannot close-it: it is <b>frozen</b>").handed_over[0].ticket
    with serving(folder, state) as site:
        client = site.client()
        client.post("/sign-in", token=Ledger.open().tokens.issue("reviewer", "dana"))
        page = client.get(path).text
        assert "cannot be met or does not apply" in page and "&lt;b&gt;frozen" in page
        assert 'id="take"' in page and 'id="approve"' not in page and "Approve and grant" not in page
        assert path in client.get("/?show=duties").text
        assert [client.post(path, do=choice).status for choice in ("approve", "waive")] == [409, 303]
        assert "waived by dana" in client.get(path).text and path not in client.get("/?show=duties").text
        assert "Handed over" in client.get(f"/run?name={run.name}").text
