"""Fixtures that write recordings and replay them."""

import json

import pytest

from replay.recorded import ACTIONS, RULES, TOML, TOOLS
from stopgo.cli import main


@pytest.fixture
def shop(policy):
    return policy(RULES, toml=TOML, actions=ACTIONS, tools=TOOLS)


@pytest.fixture
def write(tmp_path):
    """Writes one run a line. A string is written as it is."""

    def write(*runs, name="runs.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{run if isinstance(run, str) else json.dumps(run)}\n" for run in runs))
        return path

    return write


@pytest.fixture
def judge(shop, capsys):
    """Replays files, and gives the lines of --json."""

    def judge(*arguments):
        status = main(["replay", "--policy", str(shop), "--json", *map(str, arguments)])
        out, err = capsys.readouterr()
        lines = [json.loads(line) for line in out.splitlines()]
        assert status == any(line["verdict"] != "permit" for line in lines), err
        return lines

    return judge


@pytest.fixture
def rules(judge, write):
    """Replays runs, and gives the rules that stop each call."""
    return lambda *runs: [",".join(line["rules"]) for line in judge(write(*runs))]


@pytest.fixture
def refusal(shop, capsys):
    """Replays what cannot be read, and gives the message."""

    def refusal(*paths):
        assert main(["replay", "--policy", str(shop), "--json", *map(str, paths)]) == 2
        out, err = capsys.readouterr()
        assert not out
        return err

    return refusal
