"""Which programs are tests, linters, builds, commits and pushes."""

import posixpath
import re
from dataclasses import dataclass, replace

from stopgo.coding.actions.types import Exec
from stopgo.report.coding.lines import fact

OF_GIT = ("commit", "push", "branch", "pull_request", "merge")

# A name of two words is a program and its subcommand.
_TOOLS = {
    "test": "pytest, py.test, unittest, nose2, jest, vitest, mocha, ava, rspec, phpunit, ctest, gotestsum, go test, "
    "cargo test, cargo t, cargo nextest, bun test, deno test, playwright test, dotnet test, swift test, mix test",
    "lint": "ruff check, flake8, pylint, eslint, oxlint, stylelint, biome check, biome lint, biome ci, "
    "golangci-lint run, staticcheck, go vet, cargo clippy, deno lint, shellcheck, rubocop, pre-commit run, next lint",
    "types": "mypy, pyright, basedpyright, ty check, tsc, tsgo, vue-tsc, deno check",
    "build": "go build, go install, cargo build, cargo b, cargo check, cargo c, tsc, tsgo, vite build, next build, "
    "webpack, esbuild, rollup, tsup, build, compileall, py_compile, uv build, poetry build, hatch build, bun build, "
    "dotnet build, swift build, docker build",
    "commit": "git commit",
    "push": "git push",
    "merge": "git merge",
}
_KINDS = {kind: frozenset(names.split(", ")) for kind, names in _TOOLS.items()}
_TASK_WORDS = {
    "test": {"test", "tests", "t", "pytest", "jest", "vitest", "spec", "e2e", "coverage"},
    "lint": {"lint", "eslint", "clippy", "vet", "ruff", "flake8"},
    "types": {"typecheck", "types", "type", "tsc", "mypy"},
    "build": {"build", "compile"},
}
_WHOLE = {"ci", "all", "run", "unit", "check", "cov", "race", "verbose", "fix", "full"}
_MIXED = {"check", "checks", "ci", "verify", "validate", "all", "qa", "precommit"}
_NO_CHECK = {"watch", "clean", "setup", "install", "list", "help", "init", "gen", "generate", "deps"}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun", "deno", "pdm", "hatch", "rye", "pixi", "composer"}
_MANY_TARGETS = {"make", "gmake", "just", "task", "rake", "turbo", "mvn", "mvnw", "gradle", "gradlew"}
TASK_RUNNERS = _PACKAGE_MANAGERS | _MANY_TARGETS | {"mise", "poe", "invoke", "nx", "tox", "nox"}
_INTERPRETER = re.compile(r"python[\d.]*|node|bash|sh|zsh|ruby|tsx|ts-node")
_IDLE = {
    "--help", "--version", "--collect-only", "--co", "--fixtures", "--setup-plan", "--list", "-list", "--listTests",
    "--dry-run", "--no-run", "--init", "--showConfig", "--print-config", "--show-files", "--show-settings",
    "--exit-zero",
    "--if-present", "--fix-only", "--watch", "--just-print", "--ignore-errors", "--issues-exit-code", "--notest",
}  # fmt: skip
_SELECTING = re.compile(
    r"\s(-[kmt]|-run|-skip|-short|--(lf|last-failed|deselect|ignore\S*|grep|filter|test|lib|bin|doc|package|exclude|"
    r"testNamePattern|testPathPatterns?|test-name-pattern|onlyChanged|changed|shard|project|skip))(?=[\s=]|$)"
)
_VALUE = re.compile(
    r"\s(-[ncjWors]|-count|-timeout|-tags|-parallel|--(tb|maxfail|cov"
    r"|cov-report|timeout|reporter|config|color|features|"
    r"test-threads|maxWorkers|durations|format))"
    r"\s+(?!-)(?:\d\S*|[^\s/.:]+(?=\s|$)|\S+\.(?:toml|ini|json|config\.\w+))"
)
_OF_FORGES = {
    "gh pr create": "pull_request", "gh pr new": "pull_request", "glab mr create": "pull_request",
    "glab mr new": "pull_request", "gh pr merge": "merge", "glab mr merge": "merge", "glab mr accept": "merge",
}  # fmt: skip
_REQUEST = r"(?:pull_?request|merge_?request|pr|mr)"
_OF_TOOLS = {
    "pull_request": rf"(?:create|open)_?{_REQUEST}",
    "merge": rf"merge_?{_REQUEST}",
    "branch": "create_?branch",
}
_NEW_BRANCH = {"checkout": {"-b", "-B"}, "switch": {"-c", "--create"}, "worktree": {"-b", "-B"}}
_EVERYTHING = {".", "...", "test", "tests", "src", "spec", "run", "discover"}


@dataclass(frozen=True)
class Job:
    """The check that a command performs, as far as its name and arguments say."""

    kind: str
    """A check, or `types` for a type checker."""
    name: str
    narrowed: bool = False
    """It was asked for only some of the tests."""
    task: bool = False
    """It is a task that the project defines, such as `make test`, so only its name is known."""
    mixed: bool = False
    """Its name, such as `check`, does not say which check it is. Only its output can."""
    script: str = ""

    @property
    def check(self) -> str:
        return "lint" if self.kind == "types" else self.kind

    @property
    def of_git(self) -> bool:
        return self.kind in OF_GIT


def check_of_tool(tool: str) -> str | None:
    """The check that a server's tool performs, going by a name such as `mcp__github__create_pull_request`."""
    name = tool.lower().replace("-", "_")
    return next((check for check, ending in _OF_TOOLS.items() if re.search(rf"(?:^|[_.]){ending}$", name)), None)


def jobs_of(run: Exec) -> list[Job]:
    words = run.line.split()[1:]
    flags = {word.partition("=")[0] for word in words} if run.program not in ("git", "gh", "glab") else run.flags
    if not run.determined or flags & _IDLE or "-h" in flags or _is_rehearsal(run, flags):
        return []
    if run.program in ("gh", "glab"):
        name = f"{run.program} {fact(run, 'subcommand')} {fact(run, 'subsubcommand')}"
        return [Job(_OF_FORGES[name], name)] if name in _OF_FORGES and not flags & {"--web", "-w"} else []
    if run.program == "git" and _makes_a_branch(run):
        return [Job("branch", "git branch")]
    operands = [word for word in _VALUE.sub(" ", run.line).split()[1:] if word[0] not in "-+"]
    subcommand = fact(run, "subcommand")
    subcommand = operands[0] if subcommand.startswith("+") and operands else subcommand
    for name in (f"{run.program} {subcommand}", run.program):
        if kinds := [kind for kind, names in _KINDS.items() if name in names]:
            after_name = operands[1:] if " " in name else operands
            return [Job(kind, name, kind == "test" and _selects(run, after_name)) for kind in kinds]
    if run.program == "node" and "--test" in flags:
        return [Job("test", "node --test", any(map(_is_part, operands)) or "--test-name-pattern" in flags)]
    if run.program in TASK_RUNNERS:
        return _tasks(run, run.operand_text.split())
    script = run.program if run.found_by == "path" else ""
    if _INTERPRETER.fullmatch(run.program):
        script = subcommand
    return [] if flags & {"-c", "-m", "-e"} else _script(run, posixpath.basename(script), operands)


def _makes_a_branch(run: Exec) -> bool:
    verb = fact(run, "subcommand")
    if verb == "branch":
        return len(run.operands) > 1 and run.flags <= {"-f", "--force", "-t", "--track", "--no-track"}
    return bool(run.flags & _NEW_BRANCH.get(verb, set()))


def _is_rehearsal(run: Exec, flags: set[str]) -> bool:
    if run.program == "git" and fact(run, "subcommand") == "merge":
        return bool(flags & {"--abort", "--quit"})
    if run.program == "git":
        return fact(run, "subcommand") == "push" and bool(flags & {"-n", "-d", "--delete"})
    return run.program in ("make", "gmake", "just", "go", "mise") and bool(flags & {"-n", "-i"})


def _is_part(operand: str) -> bool:
    return posixpath.normpath(operand) not in _EVERYTHING


def _selects(run: Exec, operands: list[str]) -> bool:
    one_package = run.program == "go" and "./..." not in operands
    return one_package or bool(_SELECTING.search(run.line)) or any(map(_is_part, operands))


def _tasks(run: Exec, operands: list[str]) -> list[Job]:
    operands = operands[1:] if operands[:1] in (["run"], ["run-script"], ["r"], ["task"]) else operands
    if run.program in ("tox", "nox"):
        named = [job for operand in operands for job in _task(run.program, operand)]
        return named or [Job("test", run.program, narrowed=bool(operands), task=True)]
    if not operands:
        return [Job("build", "make", task=True)] if run.program in ("make", "gmake") else []
    if run.program in _MANY_TARGETS:
        targets = [operand for operand in operands if "=" not in operand]
        jobs = [job for target in targets for job in _task(run.program, target)]
        narrowed = targets != operands or any("/" in target or "." in target for target in targets)
    else:
        jobs, narrowed = _task(run.program, operands[0]), any(map(_is_part, operands[1:]))
    narrowed = narrowed or bool(_SELECTING.search(run.line))
    return [replace(job, narrowed=job.kind == "test" and (job.narrowed or narrowed)) for job in jobs]


def _task(program: str, task: str) -> list[Job]:
    words, name = set(re.split(r"[:_-]", task)), f"{program} {task}".strip()
    if words & _NO_CHECK or (task == "ci" and program == "npm"):
        return []
    kinds = [kind for kind, known in _TASK_WORDS.items() if words & known]
    if not kinds and words <= _MIXED:
        return [Job(kind, name, task=True, mixed=True) for kind in ("test", "lint", "build")]
    kinds = kinds[-1:]  # `lint:tests` and `build:test` run no test.
    return [Job(kind, name, kind == "test" and bool(words - _TASK_WORDS[kind] - _WHOLE), task=True) for kind in kinds]


def _script(run: Exec, script: str, operands: list[str]) -> list[Job]:
    stem, rest = script.partition(".")[0], [word for word in operands if posixpath.basename(word) != script]
    if script == "manage.py" and rest[:1] == ["test"]:
        return [Job("test", "manage.py test", len(rest) > 1, task=True, script=script)]
    stem = "test_file" if re.search(r"\.(test|spec)\.", script) else re.sub(r"^run(?=tests?$)", "", stem)
    return [replace(job, name=script, script=script, narrowed=job.narrowed or bool(rest)) for job in _task("", stem)]
