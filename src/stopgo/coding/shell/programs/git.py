"""git: options before the subcommand, aliases given on the line, and the files and URLs that it is given."""

import re
import shlex

from stopgo.coding.actions.partial import ANY, SOME, is_glob
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import Arguments, Syntax, parse
from stopgo.coding.shell.programs.branches import follow_branches
from stopgo.coding.shell.programs.writers import apply_diff, move
from stopgo.coding.shell.scope import UNKNOWN, Scope, Value, joined

_GLOBAL = Syntax(
    "-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix", abbreviates=False, stops=True
)
_PUSH = Syntax(
    "-o --push-option --repo --receive-pack --exec",
    "--force --force-with-lease --force-if-includes --mirror --delete --prune --dry-run --no-dry-run --follow-tags",
)
_HISTORY = Syntax("-n -S -G -L --grep --author --since --until --output", abbreviates=False)
_STRATEGY = "-s --strategy -X --strategy-option"
_FETCH = "--depth --deepen --shallow-since --filter -j --jobs"
_SUBCOMMANDS = {
    "push": _PUSH,
    "send-pack": _PUSH,
    "commit": Syntax(
        "-m --message -F --file -C -c --author --date --trailer -t --template --fixup --squash --cleanup",
        "--amend --no-verify --all --dry-run --no-dry-run",
    ),
    "tag": Syntax("-m --message -F --file -u", "--delete --force"),
    "merge": Syntax(f"-m --message -F --file --into-name {_STRATEGY}", "--abort --no-verify"),
    "pull": Syntax(f"{_STRATEGY} {_FETCH}", abbreviates=False),
    "fetch": Syntax(_FETCH, abbreviates=False),
    "subtree": Syntax("-P --prefix -m --message -b --branch"),
    "update-ref": Syntax("-m"),
    "reset": Syntax("", "--hard --merge --keep --soft --mixed"),
    "clean": Syntax("-e --exclude", "--force --dry-run --no-dry-run"),
    "checkout": Syntax("-b -B --orphan --pathspec-from-file", "--force --ours --theirs --patch --detach --track"),
    "switch": Syntax("-c -C --create --force-create --orphan", "--force --discard-changes --detach"),
    "restore": Syntax("-s --source", "--staged --worktree"),
    "stash": Syntax("-m --message"),
    "branch": Syntax("", "--delete --force --move --copy"),
    "worktree": Syntax("-b -B", "--force"),
    "rm": Syntax("", "--force --cached"),
    "rebase": Syntax(f"-x --exec --onto {_STRATEGY}", "--abort --skip"),
    "clone": Syntax("-b --branch -o --origin -c --config --depth --reference --filter -j"),
    "config": Syntax("-f --file"),
    "grep": Syntax("-e -f -A -B -C -m"),
    "apply": Syntax("-p --directory"),
    **dict.fromkeys(("log", "show", "diff"), _HISTORY),
}
_RUN_HOOKS = ("commit", "push", "merge", "rebase", "am", "cherry-pick", "revert", "pull")
_HOOKS_OFF = re.compile(
    r"(HUSKY|LEFTHOOK)=(?!1|true).*|GIT_CONFIG_\w+=(?i:.*hookspath.*)"
    r"|(SKIP|SKIP_SIMPLE_GIT_HOOKS|HUSKY_SKIP_HOOKS|LEFTHOOK_EXCLUDE|OVERCOMMIT_DISABLE)=.+"
)
_COMMAND_SETTING = re.compile(r"(?i)core\.(pager|editor|sshcommand|fsmonitor)|sequence\.editor|diff\.external")


def _git(run: Invocation) -> None:
    outer = run.arguments
    before = run.scope
    run.enter(outer.values("-C"))
    settings = {}
    for setting in outer.values("-c"):
        name, _, value = setting.text.partition("=")
        settings[name.lower()] = setting.having(value)
        if _COMMAND_SETTING.fullmatch(name) and value:
            run.run_script(setting.having(value))
    settings |= {each.text.partition("=")[0].lower(): UNKNOWN for each in outer.values("--config-env")}
    if not outer.operands:
        return
    subcommand, *rest = outer.operands
    own = parse(rest, _SUBCOMMANDS.get(subcommand.text, Syntax()))
    _subcommand(run, outer, subcommand, own, rest)
    follow_branches(run, before, subcommand.text, own)
    if subcommand.text in _RUN_HOOKS and _hooks_are_off(run.scope, settings):
        run.effects.add("skips_hooks")
    # An alias cannot hide one of git's own subcommands, so the line counts both ways.
    if alias := settings.get(f"alias.{subcommand.text.lower()}"):
        _run_alias(run, alias, rest, [each for each in outer.values("-c") if each.text.partition("=")[2] != alias.text])


def _hooks_are_off(scope: Scope, settings: dict[str, Value]) -> bool:
    variables = (f"{name}={value.text}" for name, value in scope.variables.items())
    return "core.hookspath" in settings or any(map(_HOOKS_OFF.fullmatch, variables))


def _run_alias(run: Invocation, alias: Value, rest: list[Value], settings: list[Value]) -> None:
    if alias.text.startswith("!"):
        run.run_script(alias.having(" ".join([alias.text[1:], *(shlex.quote(word.text) for word in rest)])))
        return
    try:
        words = shlex.split(alias.text)
    except ValueError:
        words = [ANY]
    options = [word for setting in settings for word in (Value("-c"), setting)]
    run.run([Value("git"), *options, *map(alias.having, words), *rest])


def _subcommand(run: Invocation, outer: Arguments, subcommand: Value, own: Arguments, rest: list[Value]) -> None:
    # git's own `-C` and `-c` would pass for the subcommand's, so they count as options and not as flags.
    flags = own.flags | {flag for flag in outer.flags if flag.startswith("--")}
    run.arguments = Arguments(flags, [*outer.options, *own.options], [subcommand, *own.operands])
    operands = own.operands
    if subcommand.text in ("commit", "tag", "merge"):
        run.read(own.values("-F --file"))
    run.write(own.values("--output"))
    if _changes_the_tree(subcommand.text, own):
        run.write([Value(SOME)])
    match subcommand.text:
        case "rm" if not own.has("--cached"):
            run.write(operands, "delete", recursive=own.has("-r"))
        case "mv":
            move(run, operands)
        case "restore" if own.has("-W --worktree") or not own.has("-S --staged"):
            run.write(operands)
        case "checkout":
            _checkout(run, own, rest)
        case "show" | "cat-file":
            run.read(each.having(each.text.partition(":")[2]) for each in operands)
        case "diff" | "blame" | "hash-object":
            run.read(operands, recursive=own.has("--no-index"))
        case "grep":
            run.read(operands if own.has("-e -f") else operands[1:], recursive=own.has("--no-index"))
        case "config" if len(operands) > 1:
            run.write(own.values("-f --file"))
        case "config":
            run.read(own.values("-f --file"))
        case "apply" if not own.has("--check --stat --cached"):
            run.read(operands)
            apply_diff(run, 1, operands, own.last("--directory"))
        case "am" if operands or run.streams.input:
            apply_diff(run, 1, operands)
        case "clone" | "fetch" | "pull" | "push" | "ls-remote" if operands:
            _remote(run, operands[0].text, "POST" if subcommand.text == "push" else "GET")
            if subcommand.text == "clone":
                run.write(operands[1:2] or [Value(SOME)])
        case "rebase":
            for command in own.values("-x --exec"):
                run.run_script(command)
        case "bisect" if operands[:1] == [Value("run")]:
            run.run(rest[1:])
        case "submodule" if Value("foreach") in operands:
            command_words = parse(rest[rest.index(Value("foreach")) + 1 :], Syntax(stops=True)).operands
            run.run_script(joined(command_words))


def _changes_the_tree(subcommand: str, own: Arguments) -> bool:
    """Whether it may rewrite files that the line does not name."""
    if subcommand == "stash":
        return own.operands[:1] not in ([Value("list")], [Value("show")], [Value("drop")], [Value("clear")])
    if subcommand == "reset":
        return own.has("--hard --merge --keep")
    if subcommand == "clean":
        return own.has("--no-dry-run") or not own.has("-n --dry-run")
    return subcommand in ("switch", "pull", "merge", "rebase", "revert", "cherry-pick", "am")


def _checkout(run: Invocation, own: Arguments, words: list[Value]) -> None:
    """A lone operand may be a branch or a file. Its form decides which, or else the disk."""
    if Value("--") in words:
        paths = words[words.index(Value("--")) + 1 :]
    elif own.has("-b -B --orphan") or not own.operands:
        paths = []
    else:
        first = own.operands[0]
        disk = run.state.files.disk
        # No branch's name starts with a dot or a slash, ends with a slash, or holds a glob.
        is_path = (
            re.search("^[./]|/$|[*?]", first.text)
            or is_glob(first.text)
            or (disk and disk.is_file(f"{run.scope.cwd}/{first.text}"))
        )
        paths = own.operands if is_path else own.operands[1:]
    if paths:
        run.arguments.flags.add("--")
    run.write(paths or [Value(SOME)])


def _remote(run: Invocation, remote: str, method: str) -> None:
    if "://" in remote:
        run.fetch(remote, method)
    elif found := re.fullmatch(r"([^/:]+):(.*)", remote):
        run.fetch(f"ssh://{found[1]}/{found[2]}", method)


PROGRAMS = named("git", _GLOBAL, _git)
