"""Package managers that run a program from a project's environment. Both they and the program are judged."""

import re
from collections.abc import Callable
from dataclasses import replace

from stopgo.coding.shell.invocation import Invocation, Program
from stopgo.coding.shell.options import Syntax, parse
from stopgo.coding.shell.scope import UNKNOWN, Value

_FOLDER = "--directory --dir --cwd"
_NODE = (
    f"{_FOLDER} -C --prefix -w --workspace --filter -F -p --package -c --call --registry --tag --loglevel "
    "--userconfig --cache --otp --access"
)
_UV = (
    f"{_FOLDER} --project --with -w --with-editable --with-requirements --from -p --python --extra --group "
    "--only-group --no-group --package --env-file --index --index-url --default-index --extra-index-url "
    "--config-file --cache-dir --color"
)
_TOOLS = {
    # The flags that take a value, and the subcommands after which a command follows.
    "npx pnpx bunx": (_NODE, ""),
    "npm": (_NODE, "exec|x"),
    "pnpm": (_NODE.replace(" -w ", " "), "exec|dlx"),
    "yarn bun": (_NODE, "exec|dlx|x"),
    "uvx": (_UV, ""),
    "uv": (_UV, "run|tool run"),
    "pipx": ("--spec --python --index-url", "run"),
    "poetry pdm pipenv hatch rye pixi": (f"{_FOLDER} -C -P --project -p -e --env", "run"),
    "conda mamba micromamba": (f"{_FOLDER} -n --name -p --prefix", "run"),
    "bundle rbenv pyenv asdf": ("--gemfile", "exec"),
    "dotenv": ("-e -f --file", "run|"),
}


def _runner(valued: str, subcommands: str) -> Callable[[Invocation], None]:
    syntax = Syntax(valued, abbreviates=False, stops=True)

    def effects(run: Invocation) -> None:
        for choice in subcommands.split("|"):
            steps = [parse(run.words, syntax)]
            for expected in choice.split():
                if [word.text for word in steps[-1].operands[:1]] != [expected]:
                    break
                steps.append(parse(steps[-1].operands[1:], syntax))
            else:
                inner = replace(run)
                for step in steps:
                    inner.enter(step.values(_FOLDER))
                    for script in step.values("-c --call"):
                        inner.run_script(script)
                _run_from_environment(inner, steps[-1].operands)
                run.script_from = inner.script_from
                return

    return effects


def _run_from_environment(run: Invocation, command: list[Value]) -> None:
    if command:
        run.scope = run.scope.with_variables({"PATH": UNKNOWN})
        name = re.sub(r"(?<=\w)(@|==)[^/]*$", "", command[0].text)
        run.run([command[0].having("python"), *command] if name == "-" else [command[0].having(name), *command[1:]])


def _after_dashes(run: Invocation) -> None:
    if run.operands[:1] in ([Value("exec")], [Value("x")], [Value("run")]) and Value("--") in run.words:
        is_task = run.program == "mise" and run.operands[0].text == "run"
        if not is_task:
            _run_from_environment(replace(run), run.words[run.words.index(Value("--")) + 1 :])


PROGRAMS = {
    name: Program(Syntax(valued, abbreviates=False), _runner(valued, subcommands))
    for names, (valued, subcommands) in _TOOLS.items()
    for name in names.split()
}
PROGRAMS |= dict.fromkeys(("mise", "aws-vault", "op", "doppler"), Program(effects=_after_dashes))
