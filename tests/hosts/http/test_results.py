"""Rules on results, through the outcomes API."""

import pytest

from support import forbid


@pytest.mark.slow
def test_an_outcome_is_answered_with_what_the_agent_may_see(policy, serve):
    rules = forbid("cards", "ToolResult", 'context.detected.contains("card")', '@redact("card")')
    with serve(policy(rules + forbid("ids", "ToolResult", 'context.detected.contains("national_id")'))) as site:
        agent, host = site.caller(), site.caller("host")
        passed, redacted, withheld = (
            host.post("/v1/outcomes", {"id": agent.evaluate("read", arguments={})["id"], "result": result}).json()
            for result in ("fine", {"card": 4111111111111111}, "123-45-6789")
        )
    assert (passed["effect"], passed["result"]) == ("passed", "fine")
    assert (redacted["effect"], redacted["result"]) == ("redacted", {"card": "[redacted: card]"})
    assert (withheld["outcome"], withheld["effect"], withheld["rules"]) == ("success", "withheld", ["ids"])
    assert "DID run" in withheld["result"] and "6789" not in withheld["result"].rpartition("Reference")[0]
