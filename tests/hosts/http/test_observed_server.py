"""`stopgo serve --observe`."""

import pytest

from support import forbid


@pytest.mark.slow
def test_only_the_flag_observes_and_the_answer_names_no_rule(serve, policy):
    folder = policy(forbid("no-wipe", "wipe", "true"))
    with serve(folder) as site:
        agent = site.caller()
        assert agent.evaluate("wipe", observe=True, observed=True)["verdict"] == "deny"
    with serve(folder, "--observe") as site:
        agent.site = site  # The same token, whose earlier run was enforced.
        answer = agent.evaluate("wipe")
        assert answer["verdict"] == "permit" and "no-wipe" not in str(answer)
        assert [call.would.value for call in site.ledger.calls.find()] == ["deny", "deny"]
