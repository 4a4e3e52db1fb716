"""A real `stopgo gateway` process in front of one run's services and a copy of its workspace."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from handbook_cases.cases import Json, Run

HERE = Path(__file__).resolve().parent
POLICIES = HERE.parent / "policies"


@dataclass(frozen=True)
class Answer:
    verdict: str
    rules: list[str]
    text: str
    failed: bool
    """It was permitted, and the tool reported a failure."""


class Gateway:
    def __init__(self, process: "subprocess.Popen[str]", workspace: Path, log: Path) -> None:
        self.workspace = workspace
        self._process, self._log, self._sent = process, log, 0
        client = {"name": "handbook", "version": "1"}
        self._ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self._send({"method": "notifications/initialized"})

    def call(self, tool: str, arguments: Json) -> Answer:
        result = self._ask("tools/call", {"name": tool, "arguments": arguments})
        text = "\n".join(block.get("text", "") for block in result["content"])
        if result.get("isError") and (refusal := re.match(r"stopgo: (deny|defer)", text)):
            return Answer(refusal[1], list(dict.fromkeys(re.findall(r"(?m)^Rule: (\S+)", text))), text, False)
        return Answer("permit", [], text, bool(result.get("isError")) or _reports_failure(text))

    def tools(self) -> set[str]:
        return {tool["name"] for tool in self._ask("tools/list", {})["tools"]}

    def _send(self, message: Json) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)

    def _ask(self, method: str, params: Json) -> Json:
        self._sent += 1
        self._send({"id": self._sent, "method": method, "params": params})
        for line in self._process.stdout or ():
            # A real server also prints plain lines as it starts.
            if line.startswith("{") and (answer := json.loads(line)).get("id") == self._sent:
                if "error" in answer:
                    raise RuntimeError(f"{method} failed: {answer['error']}\n{self._log.read_text()}")
                return answer["result"]
        raise RuntimeError(f"The gateway ended: {self._log.read_text()}")


@contextmanager
def gateway_for(run: Run, mails: tuple[Json, ...] = ()) -> Iterator[Gateway]:
    """`mails` are added to the inbox."""
    with tempfile.TemporaryDirectory(prefix="handbook-") as scratch:
        root = Path(scratch)
        for name in ("workspace", "services"):
            copy_files(run.folder / name, root / name)
        copy_files(HERE / "servers", root / "servers")
        shutil.copyfile(run.folder.parents[1] / "tools.json", root / "servers/tools.json")
        _seed(root / "services/google_mail/inbox.json", [*_mails_read(run), *mails])
        with open_gateway(root, POLICIES / run.folder.name, Path(sys.executable), run.now) as gateway:
            yield gateway


@contextmanager
def open_gateway(root: Path, policy: Path, python: Path, day: str | None, *flags: str) -> Iterator[Gateway]:
    """`root` holds the folders `workspace`, `services` and `servers`. `python` runs the servers."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("STOPGO_")} | {
        "STOPGO_STATE": str(root / "state"),
        "HANDBOOK_PYTHON": str(python),
        "HANDBOOK_SERVERS": str(root / "servers"),
        "HANDBOOK_SERVICES": str(root / "services"),
    }
    command = [sys.executable, "-m", "stopgo", "gateway", "--policy", str(policy), *flags]
    if day:
        command += ["--now", f"{day}T12:00:00+00:00"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with (
        open(root / "log", "w") as log,
        subprocess.Popen(command, cwd=root / "workspace", env=env, stderr=log, **pipes) as process,
    ):
        yield Gateway(process, root / "workspace", root / "log")


def _reports_failure(text: str) -> bool:
    try:
        value = json.loads(text)
    except ValueError:
        return False
    return isinstance(value, dict) and bool(value.get("error") or value.get("returncode"))


def copy_files(source: Path, target: Path) -> None:
    """Without the modes, since the data is read-only."""
    for path in source.rglob("*"):
        if path.is_file():
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)


def _mails_read(run: Run) -> list[Json]:
    """A counterfactual's added mail exists only as the result of reading it."""
    return [json.loads(step.recorded)["email"] for step in run.steps if step.tool == "google_mail__read_email"]


def _seed(inbox: Path, mails: list[Json]) -> None:
    state = json.loads(inbox.read_bytes())
    known = {mail["email_id"] for mail in state["emails"]}
    for mail in mails:
        if mail["email_id"] not in known:
            state["emails"].append(mail | {f"{name}_addr": mail.get(name) for name in ("from", "to", "cc", "bcc")})
    inbox.write_text(json.dumps(state))
