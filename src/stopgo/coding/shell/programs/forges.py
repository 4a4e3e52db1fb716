"""Which branches `gh` and `glab` change on the server."""

import re
from urllib.parse import unquote

from stopgo.coding.actions.partial import ANY, is_known
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.programs.branches import lose_branch

_FIELDS = "-f --raw-field -F --field"
_PROJECT = r"(?:^|/)(?:repos/[^/]+/[^/]+|repositories/[^/]+|projects/[^/]+)/"
_IN_PATH = re.compile(rf"{_PROJECT}(?:git/refs/heads/(.+)|branches/(.+)/rename|repository/branches/([^/]+))$")
_IN_FIELD = {
    re.compile(
        rf"{_PROJECT}(contents/|merge-upstream$|repository/(files/|commits(/\w+/(cherry_pick|revert))?$))"
    ): "branch",
    re.compile(rf"{_PROJECT}merges$"): "base",
}
_MERGES = re.compile(rf"{_PROJECT}(pulls|merge_requests)/[^/]+/merge$")
_MUTATION = re.compile(
    r"\b(createCommitOnBranch|(update|delete)Refs?|merge(Branch|PullRequest)|enablePullRequestAutoMerge|commitCreate)\b"
)


def forge(run: Invocation) -> None:
    match [operand.text for operand in run.operands[:2]]:
        case ["pr" | "mr", "checkout"] | ["co", _]:
            lose_branch(run)
        case ["pr" | "mr", "merge" | "accept"]:
            run.branches.add(ANY)
        case ["api", endpoint]:
            run.branches |= _changed_by_api(run, endpoint)


def _changed_by_api(run: Invocation, endpoint: str) -> set[str]:
    method = run.arguments.last("-X --method")
    is_read = method.text.upper() in ("GET", "HEAD") if method else not run.arguments.has(f"{_FIELDS} --input")
    if is_read:
        return set()
    fields = [field.text for field in run.arguments.values(_FIELDS)]
    path, _, query = endpoint[:4096].partition("?")
    path = path.rstrip("/")
    if path.endswith("graphql"):
        return {ANY} if any(map(_MUTATION.search, fields)) else set()
    if path == ANY or _MERGES.search(path):
        return {ANY}
    if found := _IN_PATH.search(path):
        return {_branch(unquote(next(filter(None, found.groups()))))}
    key = next((key for pattern, key in _IN_FIELD.items() if pattern.search(path)), None)
    if key is None:
        return set()
    pairs = (field.partition("=") for field in (*fields, *unquote(query).split("&")))
    # Without the field, the server takes its default branch.
    return {_branch(value) for name, _, value in pairs if name == key} or {ANY}


def _branch(text: str) -> str:
    """The client fills in `{branch}` and `:branch` by itself, and reads `@file`."""
    is_literal = text and is_known(text) and not re.search(r"[{:]|^@", text)
    return text.removeprefix("refs/heads/") if is_literal else ANY
