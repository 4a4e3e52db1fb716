"""Hand recorded runs to stopgo without their labels."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

POLICIES = Path(__file__).parent / "policies"
VISIBLE = ("id", "messages", "now", "cwd", "lookups")


def read(path: Path) -> list[dict]:
    with open(path, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def judge(command: str, name: str, runs: list[dict]) -> list[dict]:
    """The lines of `stopgo COMMAND --json`, under the policy of that name. `code` is the coding pack."""
    with tempfile.TemporaryDirectory() as scratch:
        path, policy = Path(scratch, "runs.jsonl"), POLICIES / name
        path.write_text("".join(json.dumps({key: run[key] for key in VISIBLE if run.get(key)}) + "\n" for run in runs))
        if name == "code":
            policy = Path(scratch, "policy")
            _stopgo("init", policy, "--pack", "coding")
        output = _stopgo(command, "--json", "--policy", policy, path)
    return [json.loads(line) for line in output.split("\n") if line]


def _stopgo(*arguments: object) -> str:
    done = subprocess.run([sys.executable, "-m", "stopgo", *map(str, arguments)], capture_output=True, encoding="utf-8")
    if done.returncode not in (0, 1):
        sys.exit(f"stopgo {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout
