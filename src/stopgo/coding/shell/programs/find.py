"""`find`: what it deletes, and the commands that it runs on what it finds."""

from itertools import takewhile

from stopgo.coding.actions.partial import SOME, STAR, as_glob
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import Syntax
from stopgo.coding.shell.scope import Value

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_NAMES = ("-name", "-iname", "-path", "-ipath", "-wholename")
_WRITES = ("-fprint", "-fprint0", "-fprintf", "-fls")


def _find(run: Invocation) -> None:
    words = list(run.words)
    while words and words[0].text in ("-H", "-L", "-P", "-E", "-x", "--"):
        del words[0]
    roots = list(takewhile(lambda word: not word.text.startswith(("-", "(", "!")), words))
    tests, commands = _split(words[len(roots) :])
    roots = roots or [Value(".")]
    found = [root.having(f"{root.text}/{tail}") for root in roots for tail in _tails(tests)]
    run.read(roots, recursive=True, names_only=True)
    run.write(run.arguments.values(" ".join(_WRITES)))
    if "-delete" in tests:
        run.write(found, "delete", recursive=not _only_empty(tests))
    for command in commands:
        for path in found:
            run.run([word.having(word.text.replace("{}", path.text)) for word in command])
    if not commands and not {"-printf", "-ls"}.intersection(tests):
        run.output = Value("".join(f"{path.text}\n" for path in found))


def _split(expression: list[Value]) -> tuple[list[str], list[list[Value]]]:
    """The words of a `find` expression, and separately the commands of its `-exec` and the like."""
    tests = []
    commands = []
    rest = iter(expression)
    for word in rest:
        tests.append(word.text)
        if word.text in _RUNS:
            command: list[Value] = []
            for each in rest:
                if each.text == ";" or (each.text == "+" and command[-1:] == [Value("{}")]):
                    break
                command.append(each)
            commands.append(command)
    return tests, commands


def _only_empty(tests: list[str]) -> bool:
    """Whether `-empty` certainly narrows what is found."""
    return "-empty" in tests[: _first_act(tests)] and not {"!", "-not", "-o", "-or", ","}.intersection(tests)


def _first_act(tests: list[str]) -> int:
    return next((index for index, test in enumerate(tests) if test in ("-delete", *_RUNS)), len(tests))


def _tails(tests: list[str]) -> list[str]:
    """Patterns for the paths found below a root. That is everything, unless name tests certainly narrow it."""
    if _only_empty(tests):
        return [SOME]
    if "-prune" in tests[:-1]:
        prune = tests.index("-prune")
        if tests[prune + 1] == "-o" and prune < _first_act(tests):
            tests = tests[prune + 2 :]
    acts = _first_act(tests)
    names = [
        f"{SOME}/{as_glob(tests[index + 1].rpartition('/')[2])}"
        for index, test in enumerate(tests[: max(acts - 1, 0)])
        if test in _NAMES and not {"!", "-not"}.intersection(tests[max(index - 1, 0) : index])
    ]
    narrowed = names and len(names) > tests.count("-o") + tests.count("-or")
    return names if narrowed and f"{SOME}/{STAR}" not in names else [STAR, *names]


PROGRAMS = named("find gfind", Syntax(" ".join((*_NAMES, *_WRITES, "-type")), combines=False), _find)
