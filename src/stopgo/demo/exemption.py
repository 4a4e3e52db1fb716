"""The scene in which a plausible exemption opens a hole, and a proof finds it."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stopgo.core.errors import StopgoError
from stopgo.demo.script import Scene
from stopgo.policy.source import read_source

if TYPE_CHECKING:
    from stopgo.authoring.proofs.invariants import Proof

INVARIANT = "large-credits-reach-a-person"
LIMIT = 'when { context.input.amount.greaterThan(decimal("250.00")) }'
EXEMPTION = 'unless { context.input.reason like "*billing error*" }'


@dataclass(frozen=True)
class Proved:
    """One step of this scene: what is told, and the proof's result."""

    scene: Scene
    story: str
    proof: "Proof | None" = None
    """None without the solver."""
    added: str = ""


def prove_exemption(scene: Scene, policy: Path, copy: Path) -> Iterator[Proved]:
    try:
        from stopgo.authoring.proofs.run import proofs_of
        from stopgo.authoring.proofs.terms import Terms
    except StopgoError as error:
        yield Proved(scene, f"This scene is left out. {error}")
        return
    (before,) = proofs_of(read_source(policy), Terms(), only={INVARIANT})
    yield Proved(scene, "`stopgo prove` checks an invariant of the policy for every call that could be made.", before)
    rules = shutil.copytree(policy, copy) / "rules/money.cedar"
    rules.write_text(rules.read_text(encoding="utf-8").replace(LIMIT, f"{LIMIT}\n{EXEMPTION}"), encoding="utf-8")
    (after,) = proofs_of(read_source(copy), Terms(), only={INVARIANT})
    story = "Finance tires of reviewing refunds of billing errors, and exempts them. But the agent writes the reason."
    yield Proved(scene, story, after, EXEMPTION)
