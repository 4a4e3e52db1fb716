"""Turns a command's words into an Exec, and into whatever else its program is known to do."""

import posixpath
import re
from dataclasses import replace
from fnmatch import fnmatchcase

from stopgo.coding.actions.packages import unlisted
from stopgo.coding.actions.partial import ANY, exactly, is_known, shown, unknown
from stopgo.coding.actions.programs import undetermined
from stopgo.coding.actions.types import Effect, Exec, FoundBy
from stopgo.coding.shell.builtins import BUILTINS, lists_variables
from stopgo.coding.shell.invocation import Invocation, Program
from stopgo.coding.shell.options import UNFAMILIAR, parse
from stopgo.coding.shell.programs import program_named
from stopgo.coding.shell.scope import Ends, Scope, Value, joined, sources_of
from stopgo.coding.shell.secrets import is_kept_from_sight
from stopgo.coding.shell.state import ParseState, Streams
from stopgo.coding.shell.table.carried import run_carried
from stopgo.coding.shell.table.effects import note_effects
from stopgo.coding.shell.table.entries import entries_of, syntax_with
from stopgo.coding.shell.table.installs import declared_near, note_packages
from stopgo.coding.shell.table.manifest_keys import note_manifest_keys

_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
_LIST_VARIABLES = ("env", "printenv", "set", "export", "declare", "typeset")
_FROM_PACKAGES = ("rimraf", "del-cli", "trash", "cross-env", "node", "tsx", "ts-node", "stopgo")
_LOADER_VARIABLE = re.compile(r"PATH|ENV|BASH_ENV|ZDOTDIR|SHELLOPTS|GCONV_PATH|(LD|DYLD|BASH_FUNC)_.*")


def run_command(state: ParseState, words: list[Value], scope: Scope, streams: Streams) -> Ends:
    return Ends.of(
        [
            state.call(function, words, scope, streams) if function else _in_shell(state, words, scope, streams)
            for function in scope.functions.get(words[0].text, (None,))
        ]
    )


def _in_shell(state: ParseState, words: list[Value], scope: Scope, streams: Streams) -> Ends:
    while words[0].text in ("command", "builtin") and words[1:] and not words[1].text.startswith("-"):
        streams = replace(streams, wrappers=streams.wrappers | {words[0].text})
        words = words[1:]
    if (builtin := BUILTINS.get(words[0].text)) and not lists_variables(words):
        syntax, effects = builtin
        return effects(Invocation(state, words[0].text, words[1:], parse(words[1:], syntax), scope, streams, _start))
    return _start(state, words, scope, streams)


def _start(state: ParseState, words: list[Value], scope: Scope, streams: Streams) -> Ends:
    state.step()
    first = words[0]
    name = posixpath.basename(first.text)
    fed = sources_of([*words, *filter(None, [streams.input])])
    if not name or not is_known(name) or first.splits:
        why = f"the call gives only `{shown(first.text)[:200]}`"
        state.add([undetermined(why, script_from=streams.script_from | first.sources, wrappers=streams.wrappers)])
        streams.output.append(Value(ANY, fed))
        return Ends.either([scope])
    program = program_named(name)
    run = Invocation(state, name, words[1:], parse(words[1:], program.syntax), scope, streams, _start)
    with state.budget.nested():
        if program.effects:
            program.effects(run)
        _consult_table(run, program)
    found_by = _found_by(first.text, state, scope)
    is_genuine = found_by == "name" or (found_by == "path" and posixpath.dirname(first.text) in _SYSTEM_FOLDERS)
    if not (run.is_transparent and is_genuine):
        state.add([_exec(run, found_by)])
        output = run.output if run.output and (is_genuine or run.sets_up_shell) else Value(ANY)
        streams.output.append(replace(output, sources=fed | {name}))
    return run.ends or Ends.either([scope])


def _consult_table(run: Invocation, program: Program) -> None:
    settings = run.state.files.settings
    entries = entries_of(run.program, settings)
    if program.effects and not entries:
        return

    def knows(name: str) -> bool:
        """Whether it can be a project's own program. `install`, `link` and `patch` are a package manager's words."""
        return name in _FROM_PACKAGES or (
            not program_named(name).effects and name not in BUILTINS and bool(entries_of(name, settings))
        )

    syntax = syntax_with(entries, program.syntax)
    carries = run_carried(run, entries, syntax, knows)
    # The operands of a program with a handler are files, patterns or commands, and not subcommands.
    note_effects(run, entries, syntax, guesses=not program.effects and not carries)
    note_packages(run, entries, syntax)
    note_manifest_keys(run, syntax)


def _found_by(spelt: str, state: ParseState, scope: Scope) -> FoundBy:
    if state.search_altered or any(map(_LOADER_VARIABLE.fullmatch, scope.variables)):
        return "altered"
    return "path" if "/" in spelt else "name"


def _exec(run: Invocation, found_by: FoundBy) -> Exec:
    arguments = run.arguments
    scope = run.scope
    streams = run.streams
    settings = run.state.files.settings
    branches = {shown(branch) for branch in run.branches}
    protected = {name for name in branches - {"*"} for each in settings.protected_branches if fnmatchcase(name, each)}
    not_listed = unlisted(run.packages, settings.allowed_packages)
    first, second, *_ = (*_subcommands(run), Value(""), Value(""))
    return Exec(
        determined=True,
        program=run.program,
        found_by=found_by,
        subcommand=exactly(first.text),
        subsubcommand=exactly(ANY if first.splits else second.text),
        flags=set(map(shown, arguments.flags)),
        options={shown(f"{flag}={value.text}") for flag, value in arguments.options},
        operands={shown(operand.text) for operand in arguments.operands},
        operand_text=shown(joined(arguments.operands).text),
        line=shown(joined([Value(run.program), *run.words]).text),
        complete=all(is_known(word.text) for word in run.words),
        directory=exactly(scope.cwd),
        # A variable in capitals may have been exported before this line.
        variables={shown(name) for name in scope.variables if name in scope.exported or name.isupper()},
        wrappers=set(streams.wrappers),
        input_from=set(streams.input.sources if streams.input else ()),
        script_from=set(streams.script_from | run.script_from),
        sql=unknown("the statements are made as the line runs") if run.sql is None else run.sql,
        effects=_effects(run),
        remote=streams.remote,
        branches=branches if all(map(is_known, run.branches)) else branches | {"*"},
        protected_branches=protected,
        packages=set(map(shown, run.packages)),
        unlisted_packages=not_listed - declared_near(run) if not_listed else set(),
    )


def _subcommands(run: Invocation) -> list[Value]:
    """The operands, without the values of the flags that the table lists as `valued`."""
    program = program_named(run.program)
    flags = [flag for entry in entries_of(run.program, run.state.files.settings) for flag in entry.valued]
    if not flags or program.effects or program.syntax != UNFAMILIAR:
        return run.operands
    return parse(run.words, replace(UNFAMILIAR, valued=" ".join(flags))).operands


def _effects(run: Invocation) -> set[Effect]:
    effects = set(run.effects)
    if run.streams.given_secret and run.program in ("echo", "printf"):
        effects.add("prints_secrets")
    if is_kept_from_sight(run.streams.readers, lists_variables=run.program in _LIST_VARIABLES):
        effects.discard("prints_secrets")
    return effects
