"""A small run of benchmarks/laptops.py, with each kind of fault once."""

import os
import subprocess
import sys

import pytest

from postgres_support import why_not
from support import ROOT


@pytest.mark.slow
def test_kills_and_outages_lose_no_record_and_pass_no_ceiling():
    if why := why_not():
        pytest.fail(why) if os.environ.get("REQUIRE_POSTGRES") else pytest.skip(why)
    flags = ["--laptops", "5", "--faults", "4", "--pause", "0.1"]
    done = subprocess.run([sys.executable, ROOT / "benchmarks/laptops.py", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for what in ("kills of PostgreSQL", "kills of a server", "laptops killed", "payments made", "local calls run"):
        assert f"| {what} |" in done.stdout
