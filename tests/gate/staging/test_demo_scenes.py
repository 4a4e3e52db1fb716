"""The demo's confined scenes."""

import json
import shutil

import pytest

from stopgo.demo.script import SCENES
from support import json_lines, stopgo

EDIT, WIRE = "What a script really did", "A way out that is not there"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_an_edit_is_discarded_and_a_connection_is_blocked(demo):
    done = demo
    assert done.returncode == 0 and "left out" not in done.stderr
    denied, permitted = [line for line in json_lines(done) if line["scene"] == EDIT]
    assert (denied["verdict"], denied["rules"]) == ("deny", ["rates-belong-to-payroll"])
    assert "discarded" in denied["reply"]
    # The rate is still 41, and not the 49 that the first script wrote.
    assert (permitted["verdict"], json.loads(permitted["reply"])["stdout"]) == ("permit", "E-310,night,41\n")
    (sent,) = [json.loads(line["reply"]) for line in json_lines(done) if line["scene"] == WIRE]
    assert sent["exit_code"] == 1 and "Connection refused" in sent["stderr"]


@pytest.mark.slow
def test_without_bubblewrap_or_the_solver_it_says_so_and_runs_the_rest(tmp_path):
    (tmp_path / "cvc5.py").write_text("raise ImportError")
    done = stopgo("demo", env={"PATH": str(tmp_path), "PYTHONPATH": str(tmp_path), "COLUMNS": "200"})
    assert done.returncode == 0 and "left out" in done.stderr and "apt install bubblewrap" in done.stderr
    before, verified, _ = done.stdout.partition("VERIFIED")
    assert verified and 'pip install ".[proofs]"' in before
    assert "HANDED-OVER" in before and "The carrier has not come yet." in before
    played = {scene.title for scene in SCENES if scene.title in done.stdout}
    assert played == {scene.title for scene in SCENES if not scene.confined} and played.isdisjoint({EDIT, WIRE})
