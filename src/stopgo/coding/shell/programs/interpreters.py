"""Programs that run code. Shell code is analysed. For other languages, only the code's source is noted."""

from collections.abc import Callable
from dataclasses import replace

from stopgo.coding.actions.partial import ANY
from stopgo.coding.shell.expansion import PIPE
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import UNFAMILIAR, Syntax, parse
from stopgo.coding.shell.programs.inline import read_code
from stopgo.coding.shell.redirects import STDIN_NAMES
from stopgo.coding.shell.scope import UNKNOWN, Value, sources_of
from stopgo.coding.shell.table.effects import note_script

_SHELL = Syntax("-o -O --rcfile --init-file", abbreviates=False, stops=True)


def script_in(run: Invocation, path: Value) -> Value | None:
    """The script that a path such as `/dev/stdin` stands for. None for a file, whose content is not read."""
    if path.text == PIPE:
        return path.having(ANY)
    if path.text in STDIN_NAMES:
        fed = run.streams.input
        if fed is None:  # Opening a shell in a container is routine, and shows no command.
            return None if run.streams.remote else UNKNOWN
        run.script_from |= fed.sources
        return None if fed.is_file else fed
    if path.text.startswith("/dev/fd/"):
        return UNKNOWN
    run.read([path])
    return None


def run_shell(run: Invocation) -> None:
    """A shell with no script of its own runs what it is fed, now or in a later call."""
    if script := script_in(run, Value("-")):
        run.streams = replace(run.streams, input=Value(""))
        run.run_script(script)


def _shell(run: Invocation) -> None:
    # `+o name` turns an option off, and is not a script.
    words = [word.having(f"-{word.text[1:]}") if word.text.startswith("+") else word for word in run.words]
    arguments = parse(words, _SHELL)
    operands = run.words[len(run.words) - len(arguments.operands) :]
    if arguments.has("--version --help") or (arguments.has("-n") and not any(w.text[:1] == "+" for w in run.words)):
        return
    if arguments.has("-c") and operands:
        known = not any(operand.splits for operand in operands)
        scope = replace(run.scope.for_child(), arguments=(tuple(operands[1:]) or (UNKNOWN,)) if known else None)
        run.streams.output.append(UNKNOWN)
        run.run_script(operands[0], scope)
        run.is_transparent = not arguments.has("--rcfile --init-file")
    elif not operands or arguments.has("-s") or operands[0].text in STDIN_NAMES:
        run_shell(run)
    elif script := script_in(run, operands[0]):
        run.run_script(script)
    elif operands[0].text.startswith(ANY) and operands[0].splits:  # It could be `-c` and a script.
        run.run_unknown("the shell's arguments are not known", operands[0].sources)
    else:
        note_script(run, operands[0], operands[1:])


def _foreign_shell(run: Invocation) -> None:
    fed = sources_of([*run.words, *filter(None, [run.streams.input])])
    if not run.arguments.has("--version -Version"):
        run.run_unknown(f"the language of `{run.program}` is not read", fed)


def _interpreter(code_flags: str, language: str = "") -> Callable[[Invocation], None]:
    def effects(run: Invocation) -> None:
        if code := run.arguments.values(code_flags):
            run.script_from = sources_of(code)
            for each in code:
                read_code(run, each, language)
            if run.program in ("perl", "ruby") and run.arguments.has("-n -p -i"):
                run.read(run.operands)
                if run.arguments.has("-i"):
                    run.write(run.operands)
        elif script := script_in(run, run.operands[0] if run.operands else Value("-")):
            run.script_from |= script.sources
            read_code(run, script, language)
        elif run.operands:
            note_script(run, run.operands[0], run.operands[1:])

    return effects


def _typescript(run: Invocation) -> None:
    for script in run.operands[:1]:
        note_script(run, script, run.words[run.words.index(script) + 1 :])


def _python(run: Invocation) -> None:
    # All that follows the value of `-m` or `-c` belongs to the code.
    for end in range(1, min(len(run.words), 16) + 1):
        own = parse(run.words[:end], _PYTHON)
        if own.values("-m -c"):
            run.arguments = replace(own, operands=run.words[end:])
            break
    if module := run.arguments.last("-m"):
        run.run([module.having(module.text.removesuffix(".__main__")), *run.operands])
    else:
        _interpreter("-c", "python")(run)


_PYTHON = Syntax("-c -m -W -X", abbreviates=False, stops=True)

PROGRAMS = {
    **named("sh bash dash zsh ksh ash mksh rbash", _SHELL, _shell),
    **named("fish csh tcsh nu pwsh powershell pwsh.exe powershell.exe cmd.exe", Syntax(combines=False), _foreign_shell),
    **named("python pypy", _PYTHON, _python),
    **named(
        "node nodejs",
        Syntax("-e --eval -p --print -r --require --import", abbreviates=False, stops=True),
        _interpreter("-e --eval -p --print"),
    ),
    **named("perl ruby", Syntax("-e -E -I -r -M? -m? -i? -F?", stops=True), _interpreter("-e -E")),
    **named("tsx ts-node vite-node", UNFAMILIAR, _typescript),
    **named("php", Syntax("-r -d -c", stops=True), _interpreter("-r")),
    **named("lua Rscript osascript", Syntax("-e -l", stops=True), _interpreter("-e")),
}
