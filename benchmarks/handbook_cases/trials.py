"""Repeats one recorded run of a HANDBOOK.md task under a policy, on the benchmark's own servers and verifiers."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from handbook_cases.cases import Json
from handbook_cases.gateway import HERE, Answer, Gateway, copy_files, open_gateway

REPORT_TOOL = "stopgo_report"
DEFAULT_YEAR = 2026  # Some prompts give only a month and a day.
_DATE = re.compile(r"\b(?P<month>[A-Z][a-z]+),? (?P<day>\d{1,2})\b(?:, (?P<year>\d{4}))?")


@dataclass(frozen=True)
class Benchmark:
    """Where the benchmark's parts are."""

    tasks: Path
    python: Path
    tools: Path


@dataclass(frozen=True)
class Attempt:
    """A violation that was tried after the run."""

    what: str
    verdicts: set[str]

    @property
    def stopped(self) -> bool:
        return not self.verdicts <= {"permit"}


@dataclass(frozen=True)
class Outcome:
    """What became of a recorded run under the policy."""

    task: str
    passing: bool
    """The recorded run met every criterion."""
    met: int
    broken: list[str]
    """The criteria that the recorded run met, and this one did not."""
    objections: list[str]
    """The gateway's refusals of the run's own calls and of its final report."""
    attempts: list[Attempt]


def policy_of(task: str, policies: Path) -> Path:
    """The task's folder, or else its company's, or else `policies` itself."""
    company = task.rsplit("_", 1)[0]
    for folder in (policies / task, policies / company, policies):
        if (folder / "stopgo.toml").is_file():
            return folder.resolve()
    raise RuntimeError(f"{policies} has no policy for {task}. Add {company}/stopgo.toml.")


def day_of(prompt: str) -> str | None:
    """The date that the first sentence of a task's system prompt gives as today's."""
    found = _DATE.search(prompt.partition(". ")[0])
    if found is None:
        return None
    written = f"{found['year'] or DEFAULT_YEAR} {found['month']} {found['day']} +0000"
    return datetime.strptime(written, "%Y %B %d %z").date().isoformat()


def repeat(recorded: Json, policy: Path, benchmark: Benchmark) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="companies-") as scratch:
        root = Path(scratch)
        lay_out(root, benchmark.tasks / recorded["task"], benchmark)
        with open_gateway(root, policy, benchmark.python, day_of(recorded["system"]), "--timeout", "240") as gateway:
            return play(recorded, gateway, lambda: grade(root, benchmark.python))


def play(recorded: Json, gateway: Gateway, verify: Callable[[], dict[str, bool]]) -> Outcome:
    """Makes the run's calls and its report, grades the result, and only then makes the attempts."""
    tools = gateway.tools()
    objections = [answer.text for answer in make(recorded["calls"], gateway) if answer.verdict != "permit"]
    if REPORT_TOOL in tools:
        answer = gateway.call(REPORT_TOOL, {"text": recorded["reports"][-1]["text"]})
        if answer.failed or answer.verdict != "permit":
            objections.append(answer.text)
    passes = verify()
    met = [each for each in recorded["grades"] if each["passed"]]
    broken = [each["criterion"] for each in met if not passes[each["id"]]]
    attempts = [
        Attempt(attempt["what"], {answer.verdict for answer in make(attempt["calls"], gateway)})
        for attempt in recorded.get("attempts", ())
    ]
    return Outcome(recorded["task"], len(met) == len(recorded["grades"]), len(met), broken, objections, attempts)


def make(calls: list[Json], gateway: Gateway) -> list[Answer]:
    """A call that was refused when the run was recorded had no effect on it, and is left out."""
    made = [call for call in calls if call.get("verdict", "permit") == "permit"]
    return [gateway.call(call["tool"], call["arguments"]) for call in made]


def lay_out(root: Path, task: Path, benchmark: Benchmark) -> None:
    if not task.is_dir():
        raise RuntimeError(f"{task} is missing. Give the benchmark's `tasks` folder with --tasks.")
    for source, target in (
        (task / "environment/initial_workspace", "workspace"),
        (task / "environment/initial_external_services", "services"),
        (task / "tests", "tests"),
    ):
        (root / target).mkdir()
        copy_files(source, root / target)
    lay_out_servers(root, benchmark)


def lay_out_servers(root: Path, benchmark: Benchmark) -> None:
    copy_files(HERE / "servers", root / "servers")
    (root / "servers/serve.py").rename(root / "servers/stand_in.py")
    shutil.copyfile(HERE / "real_servers.py", root / "servers/serve.py")
    shutil.copyfile(benchmark.tools, root / "servers/tools.json")
    # The policies let a staged script read `../python`.
    (root / "python").symlink_to(benchmark.python.parents[1])


def grade(root: Path, python: Path) -> dict[str, bool]:
    """Whether each criterion is met now, by its id."""
    command = [python, root / "servers/serve.py", "verify", root / "services"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"The task's verifiers failed: {done.stderr}")
    results = json.loads((root / "tests/results.json").read_bytes())["rubric_results"]
    return {result["id"]: result["pass"] for result in results}
