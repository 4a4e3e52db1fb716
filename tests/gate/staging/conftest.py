import shutil

import pytest

from support import stopgo

CLAIMS = "Claims, March\n\nId,Amount,Status\nX-1,40,open\nX-2,900,open\nX-3,9000,open\n"
ACTIONS = """
    @action
    class Clear:
        claim: str
        amount: Decimal

    @route(rows="claims*", key="Id", matching={"Status": "(?i)cleared"})
    def clear(key, world, file) -> Clear:
        (before,) = [row for row in world.files.table(file.path, key="Id") if row["Id"] == key]
        return Clear(key, Decimal(before["Amount"]))
"""
RULES = """
    @id("too-large") forbid (principal, action == Action::"Clear", resource)
    when { context.amount.greaterThan(decimal("5000.0")) };
    @id("large") @defer forbid (principal, action == Action::"Clear", resource)
    when { context.amount.greaterThan(decimal("500.0")) };
"""


class Office:
    """A workspace with a table of claims, and a policy that watches it."""

    def __init__(self, folder, policy):
        self.workspace, self._policy = folder, policy
        folder.mkdir()
        (folder / "claims.csv").write_text(CLAIMS)
        self.edit()

    def edit(self, toml="", rules=RULES, actions=ACTIONS):
        self.policy = self._policy(rules, toml=toml, actions=actions)

    def run(self, script, *flags, stage=True):
        command = ("run", "--policy", self.policy, *["--stage"] * stage, *flags, "--", "bash", "-c", script)
        return stopgo(*command, cwd=self.workspace, cold=False)

    @property
    def cleared(self):
        return [
            line.split(",")[0] for line in (self.workspace / "claims.csv").read_text().splitlines() if "cleared" in line
        ]

    @staticmethod
    def clearing(claim):
        return f"sed -i '/^{claim},/s/open/cleared/' claims.csv"


@pytest.fixture
def office(tmp_path, policy):
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    return Office(tmp_path / "office", policy)
