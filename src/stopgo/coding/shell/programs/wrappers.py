"""Programs that run the command that follows them."""

import re
from collections.abc import Callable
from dataclasses import replace

from stopgo.coding.actions.partial import ANY, SOME
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import Syntax, parse
from stopgo.coding.shell.programs.interpreters import run_shell
from stopgo.coding.shell.scope import UNKNOWN, Value, joined
from stopgo.coding.shell.secrets import is_secret_name

MAX_ITEMS = 64


def _wraps(skipped: int = 0, *, transparent: bool = True) -> Callable[[Invocation], None]:
    """A handler for a wrapper. The first `skipped` operands are its own, and the rest are the command."""

    def effects(run: Invocation) -> None:
        own = run.operands[:skipped]
        command = run.operands[skipped:]
        if any(word.splits for word in own) and not command:
            command = own
        if run.program == "time":
            run.write(run.arguments.values("-o --output"))
        run.run(command)
        run.is_transparent = transparent and bool(command)

    return effects


def _after_assignments(run: Invocation, words: list[Value]) -> list[Value]:
    for index, word in enumerate(words):
        name, equals, value = word.text.partition("=")
        if equals and ANY not in name:
            run.scope = run.scope.with_variables({name: word.having(value)}, export=True)
        elif word.text != "-":
            return words[index:]
    return []


def _env(run: Invocation) -> None:
    arguments = run.arguments
    run.enter(arguments.values("-C --chdir"))
    dropped = [name.text for name in arguments.values("-u --unset")]
    if arguments.has("-P"):
        dropped.append("PATH")
    if arguments.has("-i --ignore-environment"):
        dropped += [*run.scope.variables, "HOME"]
    run.scope = run.scope.with_variables(dict.fromkeys(dropped, UNKNOWN))
    if split := arguments.last("-S --split-string"):
        words = [ANY] if re.search(r"""[\\$'"#]""", split.text) else split.text.split()
        run.run([Value("env"), *map(split.having, words), *run.operands])
    elif command := _after_assignments(run, run.operands):
        run.run(command)
        run.is_transparent = True
    elif not arguments.has("-i --ignore-environment --help --version"):
        run.effects.add("prints_secrets")


def _printenv(run: Invocation) -> None:
    names = [name.text for name in run.operands]
    if not names or any(is_secret_name(name) or ANY in name for name in names):
        run.effects.add("prints_secrets")


def _sudo(run: Invocation) -> None:
    run.enter(run.arguments.values("-D --chdir"))
    command = _after_assignments(run, run.operands)
    if run.arguments.has("-e --edit") or run.program == "sudoedit":
        run.write(command)
    elif command:
        run.run(command)
    elif run.arguments.has("-s -i --shell --login"):
        run_shell(run)


def _with_script(skipped: int) -> Callable[[Invocation], None]:
    """A handler for a wrapper that takes either `-c SCRIPT` or a command."""

    def effects(run: Invocation) -> None:
        command = run.operands[skipped:]
        scripts = run.arguments.values("-c --command")
        if not scripts and command and command[0].text in ("-c", "--command"):
            scripts = command[1:2]
        for script in scripts:
            run.run_script(script)
        if not scripts and command:
            run.run(command)
        elif not scripts and run.program != "flock":
            run_shell(run)

    return effects


def _command(run: Invocation) -> None:
    if not run.arguments.has("-v -V"):
        _wraps()(run)
    elif len(run.operands) == 1:
        run.output = Value(f"/{SOME}/{run.operands[0].text}\n")


def _watch(run: Invocation) -> None:
    if run.arguments.has("-x --exec"):
        run.run(run.operands)
    else:
        run.run_script(joined(run.operands))


def _xargs(run: Invocation) -> None:
    arguments = run.arguments
    command = run.operands or [Value("echo")]
    run.read(arguments.values("-a --arg-file"))
    fed = run.streams.input or UNKNOWN
    marker = arguments.last("-I -J -i --replace") or (Value("{}") if arguments.has("-i --replace") else None)
    whole_lines = marker or arguments.has("-0 --null")
    texts = [item for item in re.split(r"\n" if whole_lines else r"[ \t\n]", fed.text) if item]
    if arguments.has("-a --arg-file -d --delimiter") or re.search(r"""['"\\]""", fed.text) or len(texts) > MAX_ITEMS:
        texts = [ANY]
    items = [Value(text, fed.sources) for text in texts]
    run.streams = replace(run.streams, input=None)
    run.streams.output.append(Value(ANY, fed.sources))
    if marker and marker.text:
        for item in items or [UNKNOWN]:
            run.run([_filled(run, word, marker.text, item) for word in command])
    else:
        run.run([*command, *items])
        if arguments.has("-n --max-args -L"):
            for item in items:
                run.run([*command, item])
    run.is_transparent = True


def _filled(run: Invocation, word: Value, marker: str, item: Value) -> Value:
    if marker not in word.text:
        return word
    for _ in range(word.text.count(marker)):
        run.state.counted(item)
    return Value(word.text.replace(marker, item.text), word.sources | item.sources)


def _parallel(run: Invocation) -> None:
    """GNU parallel passes its command to a shell, with each argument quoted."""
    words = parse(run.words, _PARALLEL).operands
    end = next((index for index, word in enumerate(words) if word.text.startswith(":::")), len(words))
    template = joined(words[:end])
    script, count = re.subn(r"\{[0-9./#]*\}", '"${stopgo_item}"', template.text)
    run.run_script(template.having(script if count else f'{script} "${{stopgo_item}}"'))


def _stops(valued: str = "") -> Syntax:
    return Syntax(valued, stops=True)


_PARALLEL = _stops("-j --jobs -n -N -S -a --colsep")

PROGRAMS = {
    **named("nohup setsid builtin busybox unbuffer chronic noglob", _stops(), _wraps()),
    **named("command", _stops(), _command),
    **named("exec", _stops("-a"), _wraps()),
    **named("time", _stops("-f --format -o --output"), _wraps()),
    **named("nice ionice", _stops("-n --adjustment -c --class --classdata"), _wraps()),
    **named("stdbuf", _stops("-i -o -e --input --output --error"), _wraps()),
    **named("caffeinate", _stops("-t -w"), _wraps()),
    **named("timeout gtimeout", _stops("-s --signal -k --kill-after"), _wraps(1)),
    **named("taskset chrt", _stops(), _wraps(1)),
    **named("chroot", _stops(), _wraps(1, transparent=False)),
    **named("strace ltrace xvfb-run unshare nsenter", _stops("-e -o -p -s -t -S -G"), _wraps(transparent=False)),
    **named("env cross-env", Syntax("-u --unset -C --chdir -S --split-string -P -a", stops=True), _env),
    **named(
        "sudo sudoedit doas pkexec run0",
        _stops("-u --user -g --group -h --host -p --prompt -C -D --chdir -R -r -t -T -U"),
        _sudo,
    ),
    **named("su runuser", Syntax("-c --command -s --shell -g -G"), _with_script(1)),
    **named("flock script", _stops("-c --command -w --timeout -E"), _with_script(1)),
    **named("printenv", Syntax(), _printenv),
    **named("watch", _stops("-n --interval"), _watch),
    **named(
        "xargs gxargs",
        _stops("-I -J -i? --replace? -n --max-args -P --max-procs -L -l? -s -d --delimiter -E -e? -a --arg-file"),
        _xargs,
    ),
    **named("parallel", _PARALLEL, _parallel),
}
