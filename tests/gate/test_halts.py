"""A halted run or principal has no call permitted, and a run is halted when its budget is used."""

import pytest

from stopgo import Gate
from support import forbid, schema, stopgo

TOOLS = {"read": schema(), "erase": schema()}
NEVER = forbid("never", "erase", "true")
HALTED = ["stopgo:halted"]


def rules(run, *tools):
    return [run.decide(tool, {}).rules for tool in tools]


def test_a_run_is_halted_when_it_has_used_its_budget_of_calls(policy):
    gate = Gate(policy(NEVER, toml="[brake]\nmax_calls = 2", tools=TOOLS))
    assert rules(gate.run("r1"), "read", "erase", "read") == [[], ["never"], HALTED]
    assert rules(gate.run("r1"), "read") == [HALTED]
    assert rules(gate.run("r2"), "read") == [[]]


@pytest.mark.usefixtures("store")
def test_a_run_that_keeps_being_denied_is_halted_until_it_is_resumed(policy):
    run = Gate(policy(NEVER, toml="[brake]\nmax_denials = 2", tools=TOOLS)).run("r1")
    assert rules(run, "erase", "read", "erase", "read") == [["never"], [], ["never"], HALTED]
    assert stopgo("stop", "r1", "--resume").returncode == 0
    assert rules(run, "erase", "read") == [["never"], []]


def test_another_process_halts_a_principal_in_its_new_runs_too(policy):
    gate = Gate(policy(tools=TOOLS))
    assert stopgo("stop", "--principal", "ada", "--reason", "under review").returncode == 0
    assert "under review" in gate.run(principal="ada").decide("read", {}).message
    assert rules(gate.run(principal="bo"), "read") == [[]]


def test_a_halt_that_comes_while_facts_are_fetched_still_stops_the_call(policy):
    actions = """
        @action
        class Read: ...

        @route("read")
        def read(world) -> Read:
            world.lookup("slow")
            return Read()
    """
    gate = Gate(policy(toml="[lookups.slow]\ntimeout = 15", actions=actions, tools=TOOLS))

    @gate.lookup
    def slow():
        return stopgo("stop", "r1").stdout

    assert rules(gate.run("r1"), "read") == [HALTED]
