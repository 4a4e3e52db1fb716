"""A seeded share of benchmarks/fuzz.py, with no atheris, so that the targets keep reaching their parsers."""

import sys
from collections import Counter
from random import Random

import pytest

from support import ROOT

sys.path.append(str(ROOT / "benchmarks"))
from fuzzing import TARGETS, opened
from fuzzing.mutation import scrambler

INPUTS = {"jsonrpc": 500, "hooks": 80, "shell": 200, "receipts": 300, "runs": 100, "backups": 30}


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow
def test_changed_seeds_meet_the_oracle(name, tmp_path):
    rng, accepted = Random(name), Counter()
    with opened(name, tmp_path) as target:
        assert name == "shell" or all(map(target.check, target.seeds))
        for _ in range(INPUTS[name]):
            data = rng.choice(target.seeds)
            for _ in range(rng.randint(1, 2)):
                data = target.mutate(data, rng, scrambler(rng))
            accepted[target.check(data)] += 1
    assert accepted[True] and accepted[False]
