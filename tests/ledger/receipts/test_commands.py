"""The commands, and the check for merges."""

import json
import re
import subprocess
import sysconfig

import pytest

from review_support import review_queue
from stopgo.cli import main
from stopgo.ledger.git_tree import tree_of
from support import ROOT, stopgo


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """In this process, where that shows as much."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, save=None):
        assert main([*map(str, arguments)]) == status
        printed = capsys.readouterr()
        if save:
            (tmp_path / save).write_text(printed.out)
        return printed.out + printed.err

    return run


def test_a_receipt_verifies_with_no_state(books, tmp_path):
    books.pay()
    books.close()
    key, receipt, nowhere = stopgo("key").stdout, stopgo("receipt", "r").stdout, tmp_path / "nowhere"
    flags = ("--key", key, "--require-clean", "--policy", books.bank.folder)
    done = stopgo("verify", "-", *flags, input=receipt, env={"STOPGO_STATE": str(nowhere)})
    assert (done.returncode, done.stderr) == (0, "")
    assert "derived again" in done.stdout
    assert not nowhere.exists()


@pytest.mark.slow
def test_findings_and_misuse(books, cli, tmp_path):
    cli("key", save="key")
    cli("receipt", "r", "-o", "r.json")
    (tmp_path / "empty").touch()
    verify = ("verify", "r.json", "--key", "key")
    assert "never closed" in cli(*verify)
    assert json.loads(cli(*verify, "--require-clean", "--json", status=1))["status"] == "rejected"
    assert json.loads(cli("verify", "empty", "--key", "key", "--json", status=1))["status"] == "incomplete"
    assert "no git tree" in cli(*verify, "--tree", "a" * 40, status=1)
    for flag in ("--tree", "--git", "--policy", "--checkpoint", "--key"):
        for value in ("", "missing", "empty"):
            cli(*verify, flag, value, status=2)
    cli("verify", "missing", "--key", "key", status=2)
    for command in ("receipt", "erase"):
        assert "no run" in cli(command, "missing", status=2)
        cli(command, "stopgo:operations", status=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(books, cli, tmp_path, encoding):
    for command in ("key", "checkpoint", "receipt r"):
        (tmp_path / command).write_text(cli(*command.split()), encoding, newline="\r\n")
    cli("verify", "receipt r", "--key", "key", "--checkpoint", "checkpoint")


@pytest.mark.slow
def test_rotation(books, cli, state):
    old = cli("key")
    cli("checkpoint", save="checkpoint")
    cli("receipt", "r", save="before")
    seed = json.loads((state / "signing-key.json").read_text())["seed"]
    new, retired = cli("key", "--rotate", save="keys").split()
    cli("receipt", "r", save="after")
    assert retired == old.strip()
    assert seed not in (state / "signing-key.json").read_text()
    assert (state / "signing-key.json").stat().st_mode & 0o777 == 0o600
    for receipt, key, wrong in (("before", old, new), ("after", new, old)):
        cli("verify", receipt, "--key", "keys", "--checkpoint", "checkpoint")
        cli("verify", receipt, "--key", wrong, "--key", key)
        cli("verify", receipt, "--key", wrong, status=1)
    for text, message in (('{"v": 2}', "Upgrade"), ("{", "damaged")):
        (state / "signing-key.json").write_text(text)
        assert message in cli("key", status=2)
    (state / "signing-key.json").chmod(0o644)
    assert "chmod 600" in cli("key", status=2)


@pytest.mark.slow
def test_a_checkpoint_shows_a_rewrite_by_the_keys_holder(books, cli, state, monkeypatch):
    monkeypatch.setattr("stopgo.ledger.receipts.issue.RECENT_CHECKPOINTS", 0)
    books.pay()
    cli("key", save="key")
    cli("checkpoint", save="old")
    verify = ("verify", "receipt", "--key", "key", "--checkpoint", "old")
    cli("receipt", "r", save="receipt")
    assert "--since" in cli(*verify, status=1)
    cli("receipt", "r", "--since", "old", save="receipt")
    assert "nothing rewritten" in cli(*verify)

    monkeypatch.setattr("stopgo.ledger.receipts.issue.RECENT_CHECKPOINTS", 1)
    for table in ("records", "payloads", "runs", "leaves", "signed", "nodes", "checkpoints"):
        books.ledger.db.run(f"DELETE FROM {table}")
    books.ledger.db.run("DELETE FROM meta WHERE key = 'signed'")
    key = state / "signing-key.json"
    key.write_text(json.dumps(json.loads(key.read_text()) | {"last": None}))
    for _ in range(3):
        books.ledger.runs.record_user("r", "another story")
    cli("checkpoint")
    cli("receipt", "r", save="receipt")
    assert "was rewritten" in cli(*verify, status=1)
    assert "was rewritten" in cli("receipt", "r", "--since", "old", status=2)


@pytest.mark.slow
def test_withholding_and_erasing(books, cli, state):
    secret = "Wilhelmina-Quill"
    review_queue().grant(books.pay(500, account=secret).ticket, "lead", same=["account"], uses=1, seconds=60)
    books.close()
    books.pay(run=books.bank.gate.run("kept"))
    cli("key", save="key")
    cli("checkpoint", save="old")
    assert secret in str(books.statement(cli("receipt", "r", save="full")))
    assert secret not in str(books.statement(cli("receipt", "r", "--withhold", save="withheld")))
    assert json.loads(cli("erase", "r", "--json"))["erased"] > 3
    assert json.loads(cli("erase", "r", "--json"))["erased"] == 0
    # Read in another process, since closing the file here would drop this one's locks on it.
    assert subprocess.run(["grep", "-r", secret, state]).returncode == 1
    erased = cli("receipt", "r", save="erased")
    assert books.opened(erased.encode()).records[-1].body["kind"] == "erase"
    assert books.both(erased.encode()) is True
    for name in ("full", "withheld", "erased"):
        verify = ("verify", name, "--key", "key", "--checkpoint", "old", "--require-clean")
        cli(*verify)
        cli(*verify, "--policy", books.bank.folder, status=int(name != "full"))
    cli("receipt", "kept", save="kept")
    cli("verify", "kept", "--key", "key", "--policy", books.bank.folder)
    cli("log", "--verify")
    assert not books.pay().permitted


@pytest.mark.slow
def test_the_check_for_merges_works_as_written(books, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")
    monkeypatch.setenv("STOPGO_PUBLIC_KEY", cli("key"))
    monkeypatch.setenv("COMMIT", "HEAD")
    (tmp_path / ".gitconfig").write_text("[user]\nname = a\nemail = a@example.com\n[init]\ndefaultBranch = main\n")
    send, check = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/receipts.md").read_text())[1:]

    def shell(script, folder="."):
        return subprocess.run(["sh", "-ec", script], cwd=tmp_path / folder, capture_output=True).returncode

    assert shell("git init --bare origin; git clone origin work; echo 1 > work/a") == 0
    books.close(tree=tree_of(str(tmp_path / "work")))
    assert shell("git add -A; git commit -m a\n" + send.replace("RUN", "r") + "git clone ../origin ../ci", "work") == 0
    assert shell(check, "ci") == 0
    assert shell("echo 2 > a; git commit -am b; git notes --ref=stopgo copy HEAD~ HEAD", "ci") == 0
    assert shell(check.split("\n")[1], "ci") == 1
