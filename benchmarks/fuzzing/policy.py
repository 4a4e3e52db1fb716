"""The policy under which hook events and run files are judged."""

import shutil
from pathlib import Path

import stopgo.policy
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.source import read_source

_RULES = """
@id("large-payment") forbid (principal, action == Action::"bank__pay", resource)
when { context.input.amount > 100 };
"""


def coding_policy(scratch: Path) -> LivePolicy:
    """The coding pack, and one rule on an MCP tool. It names no server, so nothing can be started."""
    folder = shutil.copytree(Path(stopgo.policy.__file__).with_name("packs") / "coding", scratch / "policy")
    (folder / "rules/bank.cedar").write_text(_RULES)
    with (folder / "stopgo.toml").open("a") as file:
        file.write("\n[review]\nwait = 0\n")
    return LivePolicy(read_source(folder))
