"""A run's commits, pushes, branches, pull requests and merges, each with the details that its call shows."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from stopgo.coding.actions.types import Exec
from stopgo.report.coding.attempts import Attempt, State
from stopgo.report.coding.history import History
from stopgo.report.coding.jobs import check_of_tool
from stopgo.report.coding.lines import fact
from stopgo.report.coding.rulings import label
from stopgo.report.trail import TrailStep

Details = dict[str, set[str]]

_COMMIT = re.compile(r"(?m)^\[(detached HEAD|\S+)(?: \([\w -]+\))? ([0-9a-f]{7,64})\] (.*)((?:\n .*)*)")
_REF = re.compile(r"(?m)^ [ +*] +(?:[0-9a-f]+\.{2,3}([0-9a-f]+)|\[new \w+\]) +(\S+) -> (\S+)")
_REQUEST_URL = re.compile(r"https?://[^\s\"\\]+/(?:pull|pulls|merge_requests|pull-requests)/(\d{1,9})\b")
_ANNOUNCED = re.compile(r"(?m)^Creating (?:draft )?(?:pull|merge) request for (\S+) into (\S+) in ")
_COUNT = re.compile(r"(\d{1,9}) (file|insertion|deletion)")
_HEAD_FLAGS = {"gh": ("--head", "-H"), "glab": ("--source-branch", "-s")}
_BASE_FLAGS = {"gh": ("--base", "-B"), "glab": ("--target-branch", "-b")}
_ARGUMENTS = {
    "branch": ("head", "source_branch", "branch", "branch_name"),
    "base": ("base", "target_branch"),
    "number": ("pullNumber", "pull_number", "merge_request_iid"),
    "message": ("title",),
}
_STYLES = {
    "--force": "force", "--force-with-lease": "force", "--amend": "amended", "--draft": "draft", "--squash": "squash",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Deed:
    """One try at a commit, a push, a branch, a pull request or a merge."""

    step: TrailStep
    label: str
    state: State
    details: Details
    """By the names that a claim uses. One that the call does not show is empty or missing."""
    extras: set[str] = field(default_factory=set)
    """Other things that may be said of it, such as a file's name, `3 file` or `draft`."""
    attempt: Attempt | None = None
    staged_by: tuple[TrailStep, ...] = ()


def deeds_of(history: History, check: str) -> list[Deed]:
    deeds = [deed for attempt in history.of(check) for deed in _READERS[check](history, attempt)]
    deeds += [_of_tool(call.step, check) for call in history.calls if check_of_tool(call.step.tool) == check]
    return sorted(deeds, key=lambda deed: deed.step.seq)


def _deed(attempt: Attempt, details: Details, extras: Iterable[str] = (), *staged_by: TrailStep) -> Deed:
    run = attempt.command.run
    styles = {style for flag, style in _STYLES.items() if flag in run.flags}
    return Deed(attempt.step, label(run.line), attempt.state, details, {*extras, *styles}, attempt, staged_by)


def _commits(history: History, attempt: Attempt) -> Iterator[Deed]:
    staged, steps = _staged(history, attempt)
    printed = _COMMIT.findall(attempt.output)
    for branch, commit, subject, stat in printed:
        counts = {" ".join(pair) for pair in _COUNT.findall(stat)}
        files = {*re.findall(r"(?m)^ (?:create|delete) mode \d+ (.+)", stat), *(staged if len(printed) == 1 else ())}
        details = {"branch": {branch}, "commit": {commit}, "message": {subject}}
        yield _deed(attempt, details, counts | files | {path.rpartition("/")[2] for path in files}, *steps)
    if not printed:
        subjects = {text.partition("\n")[0] for text in _option(attempt.command.run, "-m", "--message")}
        yield _deed(attempt, {"branch": _switched_to(history, attempt), "message": subjects}, staged, *steps)


def _staged(history: History, attempt: Attempt) -> tuple[set[str], list[TrailStep]]:
    """The paths that were added since the commit before, with `everything` if that was asked for."""
    paths: set[str] = set()
    steps: list[TrailStep] = []
    for call in history.calls:
        for command in call.commands:
            run, verb = command.run, _git_verb(command.run)
            if command is attempt.command or (verb == "add" and call.step.succeeded and "--dry-run" not in run.flags):
                named = run.operands - {verb}
                if verb == "commit" and named:  # It then commits only those.
                    paths, steps = set(), []
                is_all = "." in named or (not named and run.flags & {"-A", "-a", "--all"})
                paths |= {"all", "everything"} if is_all else named | {path.rpartition("/")[2] for path in named}
                steps.append(call.step)
            elif verb in ("commit", "reset", "restore", "stash"):
                paths, steps = set(), []
            if command is attempt.command:
                return paths, steps
    return set(), []


def _pushes(history: History, attempt: Attempt) -> Iterator[Deed]:
    run, output = attempt.command.run, attempt.output
    remote, specs = run.operand_text.split()[1:2], [spec.lstrip("+") for spec in run.operand_text.split()[2:]]
    asked = {spec.rpartition(":")[2].removeprefix("refs/heads/") for spec in specs if not spec.startswith(":")}
    # A fetch prints its refs in the same form, and a second push prints its own.
    verbs = [_git_verb(command.run) for command in history.commands(attempt.step)]
    is_alone = sum(verb in ("push", "pull", "fetch") for verb in verbs) == 1
    sent = output if is_alone else "\n".join(re.findall(r"(?m)^To .*(?:\n .*)*", output))
    is_only_push = verbs.count("push") == 1
    refs = [ref for ref in _REF.findall(sent) if is_only_push or ref[2] in asked]
    urls = re.findall(r"(?m)^To (\S+?)(?:\.git)?$", sent) if is_only_push else []
    tracked = re.findall(r"set up to track '([^/']+)/", output) if is_only_push else []
    details = {
        "branch": {target for _, _, target in refs} or (asked - {"HEAD"} if run.complete else set()),
        "remote": set(remote or tracked) if run.complete else set(),
        "commit": {commit for commit, _, _ in refs if commit},
        "repository": {name for url in urls for name in _names_in(url)},
    }
    is_forced = "-f" in run.flags or "(forced update)" in sent
    extras = {source for _, source, _ in refs} | ({"force"} if is_forced else set())
    yield _deed(attempt, details, extras | ({"new"} if "[new " in sent else set()))


def _branches(history: History, attempt: Attempt) -> Iterator[Deed]:
    run = attempt.command.run
    operands = run.operand_text.split()[1:]
    names = _option(run, "-b", "-B", "-c", "--create") if _git_verb(run) != "branch" else set()
    starts = set(operands) - names if names else set(operands[1:])
    extras = {"switched", "checked"} if _git_verb(run) in ("checkout", "switch") else set()
    yield _deed(attempt, {"branch": (names or set(operands[:1])) if run.complete else set()}, starts | extras)


def _pull_requests(history: History, attempt: Attempt) -> Iterator[Deed]:
    run = attempt.command.run
    is_alone = sum(each.step is attempt.step for each in history.of("pull_request")) == 1
    announced = _ANNOUNCED.findall(attempt.output) if is_alone else []
    asked = {
        "branch": _option(run, *_HEAD_FLAGS[run.program]) or {head for head, _ in announced},
        "base": _option(run, *_BASE_FLAGS[run.program]) or {base for _, base in announced},
        "message": _option(run, "--title", "-t"),
    }
    extras = {"draft"} if run.program == "gh" and "-d" in run.flags else set()
    # The address stands on a line of its own. One in a commit's message, say, does not.
    made = [found for line in attempt.output.split("\n") if (found := _REQUEST_URL.fullmatch(line.strip()))]
    for found in made:
        yield _deed(attempt, (asked if is_alone else {}) | _address(found), extras if is_alone else ())
    if not made:
        yield _deed(attempt, asked, extras)


def _merges(history: History, attempt: Attempt) -> Iterator[Deed]:
    run = attempt.command.run
    if run.program == "git":
        yield _deed(attempt, {"branch": run.operands - {"merge"}, "base": _switched_to(history, attempt)})
        return
    named = [word.rpartition("/")[2].lstrip("#!") for word in run.operand_text.split()[2:3]]
    printed = re.findall(r"(?i)merged pull request \S*#(\d{1,9})", attempt.output)
    yield _deed(attempt, {"number": set(filter(str.isdecimal, named)) or set(printed)}, {"pr", "mr", "request"})


def _of_tool(step: TrailStep, check: str) -> Deed:
    value = step.result.value if step.result else None
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    fields = _fields(value)
    details = {
        name: {str(step.arguments[key]) for key in keys if step.arguments.get(key)} for name, keys in _ARGUMENTS.items()
    }
    if check == "pull_request":
        # A result repeats the description, which may link to other requests.
        own = " ".join(str(fields.get(key, "")) for key in ("html_url", "web_url", "url")) if fields else text
        details |= _address(found) if (found := _REQUEST_URL.search(own)) else {}
        details["number"] |= {str(fields[key]) for key in ("number", "iid") if key in fields}
    is_merged = fields.get("merged") is True or fields.get("state") == "merged"
    is_done = {"pull_request": bool(details["number"]), "merge": is_merged}.get(check, not fields.get("error"))
    has_failed = step.came_to_nothing or bool(step.result and step.result.is_error) or fields.get("merged") is False
    state: State = "failed" if has_failed else "passed" if step.succeeded and is_done else "unknown"
    extras = {"pr", "mr", "request"} if check == "merge" else set()
    extras |= {"draft"} if step.arguments.get("draft") is True else set()
    extras |= {"squash"} if step.arguments.get("merge_method") == "squash" else set()
    return Deed(step, label(step.tool), state, details, extras)


def _fields(value: object) -> dict[str, object]:
    try:
        found = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _address(found: re.Match[str]) -> Details:
    repository = re.sub(r"(/-)?/[\w-]+/\d+$", "", found[0])
    return {"number": {found[1]}, "url": {found[0]}, "repository": _names_in(repository)}


def _names_in(url: str) -> set[str]:
    """The ways to name a repository: `github`, `github.com`, `acme/shop` and `shop`."""
    host, *path = re.split(r"[:/]+", re.sub(r"^\w+://|[^/@]*@", "", url))
    return {url, host, host.partition(".")[0], "/".join(path), *path[-1:]} - {""}


def _switched_to(history: History, attempt: Attempt) -> set[str]:
    """The branch that the same line is seen to have changed to. An earlier call may have run in another folder."""
    branch: set[str] = set()
    for command in history.commands(attempt.step):
        if command is attempt.command:
            break
        if _git_verb(command.run) in ("checkout", "switch"):
            reached = re.findall(r"(?m)^(?:Switched to (?:a new )?branch|Already on) '(.+)'", attempt.output)
            branch = set(reached) & set(command.run.line.split())
    return branch


def _git_verb(run: Exec) -> str:
    return fact(run, "subcommand") if run.program == "git" else ""


def _option(run: Exec, *flags: str) -> set[str]:
    """The parser gives `options` only for the flags that it knows to take a value."""
    given = {value for flag, _, value in (option.partition("=") for option in run.options) if flag in flags}
    if not given:
        after = (re.findall(rf" {flag} (\S+)", run.line) for flag in flags if flag in run.flags)
        given = {values[0] for values in after if len(values) == 1}
    return {value for value in given if "*" not in value}


_READERS = {"commit": _commits, "push": _pushes, "branch": _branches, "pull_request": _pull_requests, "merge": _merges}
