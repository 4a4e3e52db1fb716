"""The command that a runner such as `npx`, `direnv exec` or `heroku run` carries. Both are judged."""

import re
from collections.abc import Callable
from dataclasses import replace

from stopgo.coding.settings import ProgramSettings
from stopgo.coding.shell.elsewhere import elsewhere
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.options import Arguments, Syntax, parse
from stopgo.coding.shell.scope import UNKNOWN, Value
from stopgo.coding.shell.table.patterns import steps_after

_FOLDER = "--directory --dir --cwd"


def run_carried(run: Invocation, entries: list[ProgramSettings], syntax: Syntax, knows: Callable[[str], bool]) -> bool:
    """Judge the command, and return whether there is one."""
    for entry in entries:
        steps = _steps(run.words, entry, syntax, knows)
        if steps is None and entry.script_flags and not entry.registry:
            steps = [replace(parse(run.words, syntax), operands=[])]
        if steps is None:
            continue
        scripts = [script for step in steps for script in step.values(" ".join(entry.script_flags))]
        command = steps[-1].operands
        if not scripts and not command:
            continue
        if entry.remote:
            with elsewhere(run) as inner:
                _run(inner, scripts, command)
        else:
            inner = replace(run)
            inner.enter(folder for step in steps for folder in step.values(_FOLDER))
            _run(inner, scripts, command)
        return True
    return False


def _steps(
    words: list[Value], entry: ProgramSettings, syntax: Syntax, knows: Callable[[str], bool]
) -> list[Arguments] | None:
    for pattern in entry.runs:
        if steps := steps_after(words, syntax, pattern):
            return steps
    for pattern in entry.runs_known:
        if (steps := steps_after(words, syntax, pattern)) and any(knows(each.text) for each in steps[-1].operands[:1]):
            return steps
    return None


def _run(run: Invocation, scripts: list[Value], command: list[Value]) -> None:
    for script in scripts:
        run.run_script(script)
    if not command:
        return
    run.scope = run.scope.with_variables({"PATH": UNKNOWN})
    first = command[0]
    name = re.sub(r"(?<=\w)(@|==)[^/]*$", "", first.text)
    if len(command) == 1 and " " in name and not name.startswith(("/", ".")):  # A whole line, in quotes.
        run.run_script(first)
    elif name == "-":
        run.run([first.having("python"), *command])
    else:
        run.run([first.having(name), *command[1:]])
