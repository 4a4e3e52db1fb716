"""The benchmark policies load, pass their own examples, and meet their targets on the recorded runs."""

import re
import subprocess
import sys

import pytest

from stopgo.handbook.citations import review_citations
from stopgo.handbook.index import HandbookIndex
from stopgo.policy.source import read_source
from support import ROOT, SHARED, stopgo


@pytest.mark.parametrize("command", ["check", "test"])
@pytest.mark.parametrize("name", ["airline", "retail"])
@pytest.mark.slow
def test_policy_passes(name, command):
    done = stopgo(command, "--policy", ROOT / "benchmarks/policies" / name)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(not (SHARED / "data/tau").is_dir(), reason="the recorded runs are not in ../shared/data/tau")
@pytest.mark.slow
def test_customer_service_targets_hold():
    command = [sys.executable, ROOT / "benchmarks/tau.py", "--data", SHARED / "data"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    overall = next(line for line in done.stdout.splitlines() if line.startswith("| all |"))
    denied, violations, *_, stopped, correct = map(int, re.findall(r"\d+", overall))
    assert denied / violations >= 0.98, done.stdout
    assert stopped / correct <= 0.005, done.stdout


HANDBOOKS = {
    "airline": "tau/airline/policy.md",
    "retail": "tau/retail/policy.md",
    **{name: f"handbook/cases/{name}/workspace/*SOP*" for name in ("clawback", "expense", "labs", "lenders")},
    **{name: f"handbook/cases/{name}/workspace/*SOP*" for name in ("privacy", "termination", "vendors")},
}


@pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="the handbooks are not in ../shared/data")
@pytest.mark.parametrize("name", HANDBOOKS)
def test_each_rule_cites_a_clause_that_is_as_it_was_accepted(name):
    source = read_source(ROOT / "benchmarks/policies" / name)
    assert all(rule.cite for rule in source.rules if rule.forbids)
    (path,) = (SHARED / "data").glob(HANDBOOKS[name])
    cited = review_citations(source, HandbookIndex.of(source, [str(path)]))
    assert (cited.faults, cited.changes) == ([], {})
