"""The invariants that we ship, and the demo's scene."""

import re
import shutil
from pathlib import Path

import pytest

from stopgo.policy.starter import PACKS
from support import json_lines, stopgo

AIRLINE = Path(__file__).parents[3] / "benchmarks/policies/airline"


def proofs(folder):
    done = stopgo("prove", "--policy", folder, "--json", "--no-findings", "--timeout", "60")
    return done.returncode, json_lines(done)


@pytest.mark.parametrize("folder", [PACKS / "example", PACKS / "coding", AIRLINE], ids=lambda path: path.name)
@pytest.mark.slow
def test_each_shipped_invariant_is_proved(folder):
    status, lines = proofs(folder)
    assert status == 0 and len(lines) >= 8 and all(line["status"] == "proved" and line["rests_on"] for line in lines)


@pytest.mark.slow
def test_the_monthly_ceiling_needs_the_rule_on_negative_amounts(tmp_path):
    rules = shutil.copytree(PACKS / "example", tmp_path / "policy") / "rules/money.cedar"
    rules.write_text(re.sub(r'@id\("negative-expense"\)[^;]*;', "", rules.read_text()))
    (broken,) = [line for line in proofs(tmp_path / "policy")[1] if line["status"] != "proved"]
    assert broken["status"] == "broken" and broken["calls"][0]["facts"]["amount"] < -5000


@pytest.mark.slow
def test_the_demos_exemption_opens_a_hole(demo):
    before, after = [line["proof"] for line in json_lines(demo) if "proof" in line]
    assert (before["status"], after["status"]) == ("proved", "broken")
    assert after["calls"][0]["input"]["amount"] > 250 and "billing error" in after["calls"][0]["input"]["reason"]
