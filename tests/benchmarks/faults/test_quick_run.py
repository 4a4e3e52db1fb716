"""A quick run of benchmarks/faults.py, with a few of each fault."""

import os
import subprocess
import sys

import pytest

from postgres_support import why_not
from support import ROOT, json_lines

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the harness needs Linux")]

GROUPS = {
    "processes": "kill-gateway kill-hook kill-approval kill-commit injected-clock wall-clock",
    "storage": "full-disk read-only locked corrupt deleted postgres",
    "postgres": "kill-gateway-postgres kill-hook-postgres kill-postgres",
    "stalls": "server-hangs server-floods endless-route",
}


@pytest.mark.parametrize("group", GROUPS)
def test_nothing_is_violated(group):
    names = GROUPS[group].split()
    if any("postgres" in name for name in names) and os.environ.get("REQUIRE_POSTGRES"):
        assert not why_not()
    command = [sys.executable, ROOT / "benchmarks/faults.py", "--quick", "--json", *(f"--only={n}" for n in names)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = json_lines(done)
    assert [row["fault"] for row in rows] == names
    for row in (row for row in rows if not row["not_run"]):
        assert row["ran"] and any(row["counts"].values()) and not row["violations"], row
        assert row["counts"].get("kills") == (4 if row["fault"].startswith("kill-") else None)
    if left_out := [f"{row['fault']} {row['not_run']}" for row in rows if row["not_run"]]:
        pytest.skip("; ".join(left_out))
