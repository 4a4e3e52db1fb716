"""Examples of duties, and a transcript that is still being written."""

import json

import pytest

from duty_support import DUTY, FINISH, TOOLS
from support import json_lines, stopgo

PAID = 'earlier = [{ tool = "pay", arguments = { account = "A-1" }, result = "ok" }]\n'


def run_examples(folder, *examples):
    (folder / "tests").mkdir(exist_ok=True)
    (folder / "tests/duties.toml").write_text("".join(f'[[test]]\nname = "it"\n{each}\n' for each in examples))
    return stopgo("test", "--policy", folder, "--json")


def test_an_example_names_the_open_duties(policy):
    folder = policy(DUTY, actions=FINISH, tools=TOOLS)
    done = run_examples(folder, PAID + 'duties = ["close-it"]', "duties = []", PAID + "duties = []")
    assert [line["passed"] for line in json_lines(done)] == [True, True, False] and "open duties" in done.stdout
    assert "takes no" in run_examples(folder, 'duties = []\ntool = "pay"').stdout


def test_an_example_of_duties_fails_in_a_policy_with_none(policy):
    done = run_examples(policy(tools=TOOLS), "duties = []")
    assert done.returncode and "no duty" in done.stdout


@pytest.mark.parametrize(("end", "status"), [(b'{"type": "us', 0), (b'{"type": "\xc3', 0), (b'{"type": "us\n{}\n', 2)])
def test_only_a_transcripts_last_line_may_be_cut_off(policy, tmp_path, end, status):
    block = {"type": "tool_use", "id": "k", "name": "pay", "input": {}}
    entry = {"type": "assistant", "sessionId": "s", "message": {"content": [block]}}
    (tmp_path / "live.jsonl").write_bytes(json.dumps(entry).encode() + b"\n" + end)
    done = stopgo("replay", tmp_path / "live.jsonl", "--policy", policy(tools=TOOLS), "--json")
    assert (done.returncode, "cut off" in done.stderr, len(json_lines(done))) == (status, not status, int(not status))
