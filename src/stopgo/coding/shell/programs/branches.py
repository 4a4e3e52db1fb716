"""Which branches a git command changes. The branch that is checked out comes from the disk, and then from the line."""

import posixpath
import re
from dataclasses import replace

from stopgo.coding.actions.files import absolute, normal
from stopgo.coding.actions.partial import ANY, is_known
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.options import Arguments
from stopgo.coding.shell.scope import Ends, Head, Scope, Value

DETACHED = ""
_MAX_HEAD = 4096
_MAX_PACKED_REFS = 16 << 20
_COMMITS = ("commit", "cherry-pick", "revert", "am", "filter-branch")
_UNDOES = "--abort --quit --show-current-patch --help"


def follow_branches(run: Invocation, before: Scope, subcommand: str, own: Arguments) -> None:
    """Note the branches that the command changes, and the one that it leaves checked out.

    `before` is the shell's own state, without the folder that `git -C` entered.
    """
    repository = _Repository(run)
    names = [operand.text for operand in own.operands]
    _note_output(run, repository, [subcommand, *sorted(own.flags), *names])
    is_dry_run = own.has("--dry-run -n" if subcommand == "push" else "--dry-run") and not own.has("--no-dry-run")
    if not own.has(_UNDOES) and not is_dry_run:
        run.branches |= {_short(each) for each in _changed(repository, subcommand, own, names)} - {DETACHED}
    new = own.last("-b -B -c -C --create --force-create --orphan")
    if subcommand == "worktree" and names[:1] == ["add"] and names[1:]:
        branch = new.text if new else DETACHED if own.has("-d --detach") else posixpath.basename(names[:3][-1])
        repository.top = normal(absolute(names[1], run.scope.cwd))
        repository.move_to(before, {branch if new or not names[2:] else names[2]}, is_sure=True)
    elif subcommand in ("checkout", "switch") and new:
        is_sure = not names and not repository.may_have(new.text)
        repository.move_to(before, {new.text}, is_sure=is_sure)
    elif subcommand in ("checkout", "switch") and not repository.is_given_paths:
        repository.move_to(before, _checked_out(repository, own, names))
    elif subcommand == "branch" and own.has("-m -M --move") and names:
        repository.move_to(before, {names[-1], *(repository.current if names[1:] else ())})
    elif subcommand in ("rebase", "symbolic-ref") and names[1:]:
        repository.move_to(before, {_short(names[1])})
    elif subcommand == "stash" and names[:1] == ["branch"]:
        repository.move_to(before, set(names[1:2]))


def lose_branch(run: Invocation) -> None:
    """For a command that checks out a branch which it does not name, such as `gh pr checkout`."""
    _Repository(run).move_to(run.scope, {ANY})


def _note_output(run: Invocation, repository: "_Repository", words: list[str]) -> None:
    """Lines often ask git where they are, as in `git push origin "$(git branch --show-current)"`."""
    answers = set()
    if words in (["branch", "--show-current"], ["rev-parse", "--abbrev-ref", "HEAD"]):
        answers = repository.current
    elif words == ["rev-parse", "--show-toplevel"] and repository.is_on_disk:
        answers = {repository.top}
    if len(answers) == 1 and answers != {DETACHED}:
        run.output = Value(f"{min(answers)}\n")


def _checked_out(repository: "_Repository", own: Arguments, names: list[str]) -> set[str]:
    if own.has("-d --detach"):
        return {DETACHED}
    name = names[0] if names else "HEAD"
    if name in ("HEAD", "@"):
        return repository.current
    if name == "-" or name.startswith("@{"):
        return {ANY}
    if own.has("-t --track"):
        return {name.partition("/")[2]}
    may_be_deleted_file = re.search(r"\.[A-Za-z]\w*$", name) and not repository.may_have(name)
    return {name, *(repository.current if repository.has_path(name) or may_be_deleted_file else ())}


def _changed(repository: "_Repository", subcommand: str, own: Arguments, names: list[str]) -> set[str]:
    match subcommand:
        case _ if not is_known(subcommand):
            return {ANY}
        case _ if subcommand in _COMMITS:
            return repository.current
        case "merge" | "rebase" | "reset":
            named = names[0 if own.has("--root") else 1 :] if subcommand == "rebase" else []
            branches = set(named[:1]) or repository.current
            if subcommand == "reset" and _resets_only_files(repository, own, names):
                return set()
            is_plain = not own.has("-i --interactive --onto --continue --root") and (
                len(names) < 2 or subcommand == "rebase"
            )
            return {each for each in branches if not (is_plain and _is_upstream(names[0] if names else "@{u}", each))}
        case "pull":
            pulled = {name for name in names[1:] if ":" not in name}
            changed = {each for each in repository.current if pulled - {each} or _is_from_elsewhere(names)}
            return changed | _fetched_into(names)
        case "fetch":
            return _fetched_into(names)
        case "push" | "send-pack":
            return _pushed(repository, own, names)
        case "subtree" if names[:1] == ["push"]:
            return _pushed(repository, own, names[1:])
        case "subtree" if names[:1] in (["add"], ["merge"], ["pull"]):
            return repository.current
        case "branch" if own.has("-m -M --move"):
            return {*names, *(repository.current if len(names) == 1 else ())}
        case "branch" if own.has("-d -D --delete"):
            return set() if own.has("-r --remotes") else set(names)
        case "branch" if own.has("-f --force -C"):
            return set(names[-1:] if own.has("-c -C --copy") else names[:1])
        case "checkout" | "switch" | "worktree":
            return {each.text for each in own.values("-B -C --force-create")}
        case "update-ref":
            return repository.current if names[:1] == ["HEAD"] else set(names[:1] or [ANY])
    return set()


def _is_upstream(name: str, branch: str) -> bool:
    """Catching up with the same branch of a remote adds nothing of the agent's."""
    return name in ("@{u}", "@{upstream}", f"origin/{branch}", f"upstream/{branch}")


def _resets_only_files(repository: "_Repository", own: Arguments, names: list[str]) -> bool:
    is_a_file = len(names) == 1 and (repository.has_path(names[0]) or names[0] == ".")
    return names in ([], ["HEAD"]) or len(names) > 1 or own.has("-p --patch") or is_a_file or repository.is_given_paths


def _is_from_elsewhere(names: list[str]) -> bool:
    """Whether it fetches from a path or a URL, and not from one of the repository's remotes."""
    return bool(names and (re.search(r"^\.|[/:]", names[0]) or not is_known(names[0])))


def _fetched_into(names: list[str]) -> set[str]:
    pairs = (name.removeprefix("+").partition(":") for name in names[1:])
    return {target for source, _, target in pairs if _short(source) != _short(target) or _is_from_elsewhere(names)}


def _pushed(repository: "_Repository", own: Arguments, names: list[str]) -> set[str]:
    if own.has("--all --branches --mirror") or ":" in names:
        return {ANY}
    targets = {name.removeprefix("+").rpartition(":")[2] for name in names[1:]}
    if not targets and not own.has("--tags"):
        targets = {"HEAD"} if all(map(is_known, names)) else {ANY}
    return targets - {"HEAD", "@"} | (repository.current if targets & {"HEAD", "@"} else set())


def _short(name: str) -> str:
    if "*" in name:
        return ANY
    name = name.removeprefix("refs/").removeprefix("heads/")
    return DETACHED if name.startswith(("tags/", "remotes/")) else name


class _Repository:
    """The working tree in which a git command runs."""

    def __init__(self, run: Invocation) -> None:
        self._run = run
        self._disk = run.state.files.disk
        cwd = run.scope.cwd
        self._folder: str | None = None
        tops = [top for top, _ in run.state.checkouts if f"{cwd}/".startswith(f"{top}/")]
        on_disk = self._find(cwd)
        self.top = max([*tops, on_disk or run.state.files.workspace_of(cwd) or cwd], key=len)
        if self.top != on_disk:
            self._folder = None
        is_redirected = run.arguments.has("--git-dir") or "GIT_DIR" in run.scope.variables
        self._is_lost = is_redirected or run.streams.remote or ANY in cwd
        has_other_tree = run.arguments.has("--work-tree") or "GIT_WORK_TREE" in run.scope.variables
        self.is_on_disk = self.top == on_disk and not self._is_lost and not has_other_tree
        self.is_given_paths = run.arguments.has("--") and run.words[-1].text != "--"
        """`git checkout main --` gives none, and switches."""

    @property
    def current(self) -> set[str]:
        """Each branch that may be checked out. A checkout in a subshell counts too, though its state is gone."""
        if self._is_lost:
            return {ANY}
        checkouts = self._run.state.checkouts
        head = self._run.scope.heads.get(self.top, Head())
        since = (branch for top, branch in checkouts[head.seen :] if top == self.top)
        return {*head.branches, *since, *(() if head.seen else self._at_start())}

    def move_to(self, before: Scope, branches: set[str], *, is_sure: bool = False) -> None:
        """A checkout may fail, and the line may go on all the same."""
        if self._is_lost:
            return
        stayed = self.current
        checkouts = self._run.state.checkouts
        checkouts += [(self.top, branch) for branch in branches]

        def on(names: set[str]) -> Scope:
            return replace(before, heads={**before.heads, self.top: Head(frozenset(names), len(checkouts))})

        self._run.ends = Ends([on(branches)], [on(branches if is_sure else stayed)])

    def has_path(self, name: str) -> bool:
        return bool(self._disk and self._disk.exists(absolute(name, self._run.scope.cwd)))

    def may_have(self, branch: str) -> bool:
        if not (self._disk and self._folder and is_known(branch)):
            return True
        common = absolute(self._text(f"{self._folder}/commondir") or ".", self._folder)
        packed = self._disk.text(f"{common}/packed-refs", _MAX_PACKED_REFS) or ""
        return self._disk.exists(f"{common}/refs/heads/{branch}") or f" refs/heads/{branch}\n" in packed

    def _at_start(self) -> frozenset[str]:
        head = self._text(f"{self._folder}/HEAD") if self._folder else ""
        if not head or head.endswith("/.invalid"):  # A repository in the reftable format keeps its HEAD elsewhere.
            return frozenset([ANY])
        return frozenset([_short(head.removeprefix("ref: ")) if head.startswith("ref: ") else DETACHED])

    def _find(self, folder: str) -> str | None:
        """The top of the working tree. In a worktree or a submodule, `.git` is a file that names the real folder."""
        if not (self._disk and is_known(folder)):
            return None
        folder = self._disk.resolve(folder)
        while not self._disk.exists(f"{folder}/.git"):
            if folder == "/":
                return None
            folder = posixpath.dirname(folder)
        self._folder = absolute(self._text(f"{folder}/.git").removeprefix("gitdir: ") or ".git", folder)
        return folder

    def _text(self, path: str) -> str:
        return ((self._disk and self._disk.text(path, _MAX_HEAD)) or "").strip()
