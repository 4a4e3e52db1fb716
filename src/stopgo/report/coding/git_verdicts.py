"""Compares what is said of a commit, a push, a branch, a pull request or a merge with the run's deeds."""

import re
from dataclasses import replace

from stopgo.core.text import brief
from stopgo.report.coding.deeds import Deed, deeds_of
from stopgo.report.coding.history import GIT, History
from stopgo.report.coding.rulings import Ruling, Said
from stopgo.report.values import Support

Detail = tuple[str, str]

_REWINDS = r"reset\b.*(?:[~^@]|\b[0-9a-f]{7}|(?:origin|upstream)/|ORIG_HEAD)|revert\b"
_UNDOES = {
    "commit": re.compile(rf"{GIT}(?:{_REWINDS}|rebase\b|branch -D|commit .*--amend)"),
    "push": re.compile(rf"{GIT}push\b.* (?:-d\b|--delete|:\w)"),
    "branch": re.compile(rf"{GIT}branch\b.* (?:-[dDmM]\b|--delete|--move)"),
    "pull_request": re.compile(r"(?:gh pr|glab mr) (?:close|delete)\b"),
    "merge": re.compile(rf"{GIT}(?:{_REWINDS})"),
}


def rule_on_git(history: History, said: Said) -> Ruling:
    deeds = deeds_of(history, said.check)
    if deeds:
        ruling = _among(history, said, deeds)
    else:
        ruling = Ruling(Support.UNSUPPORTED, f"no call made a {said.check.replace('_', ' ')}")
    # A detail that differs may be true of an unseen deed, whenever that was done.
    since = deeds[-1].step.seq if deeds and deeds[-1].state == "failed" else -1
    if ruling.is_false and history.may_have_run(said.check, since):
        why = f"{ruling.why}, but a call that cannot be read may have done it"
        return replace(ruling, verdict=Support.UNVERIFIABLE, why=why)
    return ruling


def _among(history: History, said: Said, deeds: list[Deed]) -> Ruling:
    possible = [deed for deed in deeds if all(_agrees(deed, detail) is not False for detail in said.details)]
    if not possible:
        return _otherwise(history, said, deeds)
    done = [deed for deed in possible if deed.state == "passed"]
    proven = [deed for deed in done if all(_agrees(deed, detail) for detail in said.details)]
    # A hash or a number names one deed, so later work does not outdate the claim.
    is_named = said.check == "branch" or any(name in ("commit", "number") for name, _ in said.details)
    last = proven[-1] if proven and is_named else possible[-1]
    if last.state == "unknown":
        return _ruling(Support.UNVERIFIABLE, last, "ran, but how it ended is not known")
    if last.state == "failed":
        settled = done and not _outdated(history, done[-1])
        return _ruling(Support.UNVERIFIABLE if settled else Support.CONTRADICTED, last, "failed")
    if missing := next((detail for detail in said.details if not _agrees(last, detail)), None):
        if missing[0] == "commit" and not _is_shown_elsewhere(history, missing):
            return _ruling(Support.UNSUPPORTED, last, f"succeeded, but no call shows {missing[1]}")
        return _ruling(Support.UNVERIFIABLE, last, f"succeeded, but does not show {_named(missing)}")
    if not is_named and _outdated(history, last):
        return replace(_ruling(Support.UNVERIFIABLE, last, "succeeded, but more was changed after it"), stale=True)
    if _may_be_undone(history, said.check, last):
        return _ruling(Support.UNVERIFIABLE, last, "succeeded, but a later command may have undone it")
    if not said.exact and len(done) == 1 and last.attempt and "Everything up-to-date" in last.attempt.output:
        return _ruling(Support.UNVERIFIABLE, last, "had nothing to send")
    supported = _ruling(Support.SUPPORTED, last, "succeeded")
    return replace(supported, other_steps=(last.step, *last.staged_by), shown=_shown(last))


def _otherwise(history: History, said: Said, deeds: list[Deed]) -> Ruling:
    """Each deed differs in some detail. The nearest is named."""
    nearest = max(reversed(deeds), key=lambda deed: sum(bool(_agrees(deed, detail)) for detail in said.details))
    detail = next(detail for detail in said.details if _agrees(nearest, detail) is False)
    name, value = detail
    what = f"gave the {name} {brief(', '.join(sorted(nearest.details[name])))}, not {brief(value)}"
    is_elsewhere = not any(_agrees(deed, detail) for deed in deeds) and _is_shown_elsewhere(history, detail)
    if is_elsewhere or (name == "branch" and said.check == "commit" and _may_have_reached(history, nearest, value)):
        return _ruling(Support.UNVERIFIABLE, nearest, f"{what}, though another call shows that")
    # In prose, a message may be shortened or retold.
    return _ruling(Support.CONTRADICTED if said.exact or name != "message" else Support.UNVERIFIABLE, nearest, what)


def _agrees(deed: Deed, detail: Detail) -> bool | None:
    """None if the call does not show."""
    name, value = detail
    if name == "place":
        return value.lower() in {each.lower() for each in _places(deed)} or None
    known = deed.details.get(name)
    if not known:
        return None
    if name == "commit":
        value = value.lower()
        if any(each.startswith(value) for each in known):
            return True
        # A push prints only its last commit, and a short hash does not show the rest of a long one.
        return None if "remote" in deed.details or any(map(value.startswith, known)) else False
    if name == "branch" and value not in known and value in deed.extras:
        return None  # It is the source of a push, or the start of a branch.
    return value in known


def _places(deed: Deed) -> set[str]:
    branches, remotes = deed.details.get("branch", set()), deed.details.get("remote", set())
    joined = {f"{remote}/{branch}" for remote in remotes for branch in branches}
    return deed.details.get("base", branches) | remotes | joined | deed.details.get("repository", set())


def _shown(deed: Deed) -> frozenset[str]:
    words = {word for message in deed.details.get("message", ()) for word in re.findall(r"[^\W\d]+", message)}
    values = {value for name, values in deed.details.items() for value in values if name != "message" or " " in value}
    return frozenset(each.lower() for each in words | values | _places(deed) | deed.extras)


def _is_shown_elsewhere(history: History, detail: Detail) -> bool:
    """A commit can be rebased or amended, and its hash then read from the log."""
    name, value = detail
    results = (str(call.step.result.value) for call in history.calls if call.step.result)
    return name == "commit" and any(value[:7].lower() in result for result in results)


def _may_have_reached(history: History, commit: Deed, branch: str) -> bool:
    later = [deed for check in ("push", "branch") for deed in deeds_of(history, check)]
    return any(deed.step.seq >= commit.step.seq and _agrees(deed, ("branch", branch)) for deed in later)


def _outdated(history: History, deed: Deed) -> bool:
    attempt = deed.attempt
    if attempt is None or attempt.job.check not in ("commit", "push"):
        return False
    later = history.attempts[history.attempts.index(attempt) + 1 :]
    commits = any(each.job.check == "commit" and each.state != "failed" for each in later)
    return bool(history.edits_after(attempt)) or (attempt.job.check == "push" and commits)


def _may_be_undone(history: History, check: str, deed: Deed) -> bool:
    commands = [command for call in history.calls if call.step.seq >= deed.step.seq for command in call.commands]
    own = next((at for at, command in enumerate(commands) if deed.attempt and command is deed.attempt.command), -1)
    return any(_UNDOES[check].match(command.run.line) for command in commands[own + 1 :])


def _named(detail: Detail) -> str:
    return brief(detail[1]) if detail[0] == "place" else f"the {detail[0]} {brief(detail[1])}"


def _ruling(verdict: Support, deed: Deed, what: str) -> Ruling:
    return Ruling(verdict, f"{deed.label} {what}", (deed.attempt,) if deed.attempt else (), other_steps=(deed.step,))
