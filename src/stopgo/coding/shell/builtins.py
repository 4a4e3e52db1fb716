"""The commands that change the shell's own state. They start no program, so they give no Exec."""

import re
from collections.abc import Callable
from dataclasses import replace

from stopgo.coding.actions.files import absolute, normal
from stopgo.coding.actions.partial import ANY, is_known
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.options import Syntax
from stopgo.coding.shell.programs.interpreters import script_in
from stopgo.coding.shell.scope import UNKNOWN, Ends, Scope, Value, joined
from stopgo.coding.shell.state import EVERY_VARIABLE, ParseState

_DECLARED = re.compile(r"([A-Za-z_]\w*)(\[.*?\])?(?:(\+?)=(.*))?", re.DOTALL | re.ASCII)


def assigned(
    state: ParseState, scope: Scope, name: str, value: Value, *, appends: bool = False, export: bool = False
) -> Scope:
    if appends:
        value = state.counted(joined([scope.variables.get(name, UNKNOWN), value], ""))
    return scope.with_variables({name: UNKNOWN if name in state.read_only else value}, export=export)


def lists_variables(words: list[Value]) -> bool:
    """Whether a builtin only prints every variable. It then counts as a program, as `env` does."""
    name, *rest = (word.text for word in words)
    if name == "set":
        return not rest
    return name in ("export", "declare", "typeset") and all(re.fullmatch("-[px]+", word) for word in rest)


def _nothing(run: Invocation) -> Ends:
    return Ends.either([run.scope])


def _cd(run: Invocation) -> Ends:
    scope = run.scope
    state = run.state
    target = run.operands[0].text if run.operands else scope.variables.get("HOME", Value(state.files.home)).text
    pushed = (*scope.pushed, scope.cwd) if run.program == "pushd" else scope.pushed
    if run.program == "popd":
        target = scope.pushed[-1] if scope.pushed and not run.words else ANY
        pushed = scope.pushed[:-1]
    elif run.program == "pushd" and (len(run.words) != 1 or target.startswith("+") or run.arguments.flags):
        target = ANY
        pushed = ()
    elif target == "-":
        target = scope.variables.get("OLDPWD", Value(scope.previous)).text
    elif "CDPATH" in scope.variables and not target.startswith(("/", "./", "../")):
        target = ANY
    whole = absolute(target, scope.cwd)
    disk = state.files.disk
    cwd = disk.resolve(whole) if disk and is_known(whole) and run.arguments.has("-P") else normal(whole)
    variables = {name: value for name, value in scope.variables.items() if name not in ("PWD", "OLDPWD")}
    moved = replace(scope, cwd=cwd, previous=scope.cwd, pushed=pushed, variables=variables)
    is_plain = len(run.words) <= 1 and is_known(whole) and not state.has_moved_files
    # Unless the disk shows that it will succeed, the shell may stay where it was.
    return Ends([moved], [] if disk and is_plain and disk.can_enter(whole) else [scope])


def _declare(run: Invocation) -> Ends:
    scope = run.scope
    state = run.state
    export = run.program == "export" or run.arguments.has("-x")
    if run.arguments.has("-n"):  # An assignment to one name now changes another.
        state.untracked.add(EVERY_VARIABLE)
        state.search_altered = True
    for operand in [] if run.arguments.has("-f -F -p") else run.operands:
        if not (found := _DECLARED.fullmatch(operand.text)):
            scope = _forget_all(run, scope)
            continue
        name = found[1]
        if found[2] or run.arguments.has("-i -l -u -a -A"):
            state.untracked.add(name)
        if found[4] is not None:
            scope = assigned(state, scope, name, operand.having(found[4]), appends=bool(found[3]), export=export)
        else:
            scope = scope.with_variables(
                {name: scope.variables.get(name, UNKNOWN) if export else UNKNOWN}, export=export
            )
        if run.program == "readonly" or run.arguments.has("-r"):
            state.read_only.add(name)
        if run.program in ("local", "declare", "typeset"):
            state.locals[-1].add(name)
    return Ends.either([scope])


def _forget_all(run: Invocation, scope: Scope) -> Scope:
    """Make every variable unknown, because one was set and its name is not known."""
    run.state.search_altered = True
    return scope.with_variables(dict.fromkeys(scope.variables, UNKNOWN))


def _unset(run: Invocation) -> Ends:
    names = [operand.text for operand in run.operands]
    functions = {
        name: (*options, None) if name in names or not all(map(is_known, names)) else options
        for name, options in run.scope.functions.items()
    }
    return Ends.either([replace(_overwritten(run, run.operands, UNKNOWN), functions=functions)])


def _read(run: Invocation) -> Ends:
    fed = run.streams.input or UNKNOWN
    names = [*run.operands, *run.arguments.values("-a"), Value("REPLY")]
    return Ends.either([_overwritten(run, names, Value(ANY, fed.sources))])


def _overwritten(run: Invocation, names: list[Value], value: Value) -> Scope:
    if not all(is_known(name.text) for name in names):
        return _forget_all(run, run.scope)
    return run.scope.with_variables({name.text.partition("[")[0]: value for name in names})


def _printf(run: Invocation) -> Ends:
    if names := run.arguments.values("-v"):
        return Ends.either([_overwritten(run, names, joined(run.words).having(ANY))])
    return run.start(run.state, [Value("printf"), *run.words], run.scope, run.streams)


def _set(run: Invocation) -> Ends:
    only_options = all(re.fullmatch(r"[-+][A-Za-z]+|pipefail|errexit|nounset|xtrace", word.text) for word in run.words)
    keeps = run.program == "set" and only_options
    return Ends.either([run.scope if keeps else replace(run.scope, arguments=None)])


def _exit(run: Invocation) -> Ends:
    return Ends([], [])


def _jump(run: Invocation) -> Ends:
    run.state.jumps.append(run.scope)
    return _nothing(run)  # Outside a loop or function it does nothing.


def _eval(run: Invocation) -> Ends:
    run.streams.output.append(UNKNOWN)
    return run.run_script(joined(run.operands), run.scope)


def _source(run: Invocation) -> Ends:
    script = script_in(run, run.operands[0]) if run.operands else None
    if script:
        return run.run_script(script, run.scope)
    ends = run.start(run.state, [Value("source"), *run.words], run.scope, run.streams)
    run.state.search_altered = True  # As a virtual environment's `activate` does.
    return ends


def _trap(run: Invocation) -> Ends:
    if len(run.operands) > 1 and run.operands[0].text != "-":
        run.run_script(run.operands[0], run.scope)
    return _nothing(run)


def _alias(run: Invocation) -> Ends:
    for operand in run.operands:
        if "=" in operand.text or ANY in operand.text:
            run.run_unknown("an alias changes what later words mean")
            run.run_script(operand.having(operand.text.partition("=")[2]), run.scope)
    return _nothing(run)


def _rebind(run: Invocation) -> Ends:
    if run.arguments.has("-p -f -n") and run.operands:
        run.run_unknown(f"`{run.program}` changes which program a name stands for")
    return _nothing(run)


_PLAIN = Syntax(stops=True)
_TABLE: list[tuple[str, Syntax, Callable[[Invocation], Ends]]] = [
    (": true false test [ let wait shopt umask ulimit", _PLAIN, _nothing),
    ("cd pushd popd", _PLAIN, _cd),
    ("export declare typeset local readonly", _PLAIN, _declare),
    ("unset", _PLAIN, _unset),
    ("read", Syntax("-a -d -i -n -N -p -t -u", stops=True), _read),
    ("mapfile readarray getopts", Syntax("-d -n -O -s -u -C -c", stops=True), _read),
    ("printf", Syntax("-v", stops=True), _printf),
    ("set shift", _PLAIN, _set),
    ("exit", _PLAIN, _exit),
    ("break continue return", _PLAIN, _jump),
    ("eval", _PLAIN, _eval),
    ("source .", _PLAIN, _source),
    ("trap", _PLAIN, _trap),
    ("alias", _PLAIN, _alias),
    ("hash enable", _PLAIN, _rebind),
]
BUILTINS = {name: (syntax, effects) for names, syntax, effects in _TABLE for name in names.split()}
