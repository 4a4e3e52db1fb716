"""Programs that pack and unpack. The names inside an archive are not known."""

import re

from stopgo.coding.actions.partial import SOME
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import Syntax, parse
from stopgo.coding.shell.scope import Value

_TAR = Syntax(
    "-f --file -C --directory -T --files-from -X --exclude-from --exclude -I --use-compress-program "
    "--strip-components --to-command",
    "--create --append --update --extract --get --list --remove-files --to-stdout",
)


def _tar(run: Invocation) -> None:
    if run.words and re.fullmatch(r"[A-Za-z]+", run.words[0].text):  # The old style: `tar czf x.tgz`.
        rest = iter(run.words[1:])
        words = []
        for letter in run.words[0].text:
            value = next(rest, None) if f"-{letter}" in _TAR.takes else None
            words += [Value(f"-{letter}"), *filter(None, [value])]
        run.arguments = parse([*words, *rest], _TAR)
    arguments = run.arguments
    packs = arguments.has("-c -r -u --create --append --update")
    if packs:
        run.write(arguments.values("-f --file"))
    else:
        run.read(arguments.values("-f --file"))
    for command in arguments.values("-I --use-compress-program --to-command"):
        run.run_script(command)
    run.enter(arguments.values("-C --directory"))
    if packs:
        run.read(run.operands, recursive=True)
        if arguments.has("--remove-files"):
            run.write(run.operands, "delete", recursive=True)
    elif arguments.has("-x --extract --get") and not arguments.has("-O --to-stdout"):
        run.write(run.operands or [Value(SOME)], recursive=True)


def _zip(run: Invocation) -> None:
    recursive = run.arguments.has("-r -R --recurse-paths")
    run.write(run.operands[:1])
    run.read(run.operands[1:], recursive=recursive)
    if run.arguments.has("-m --move"):
        run.write(run.operands[1:], "delete", recursive=recursive)


def _unzip(run: Invocation) -> None:
    run.read(run.operands[:1])
    if not run.arguments.has("-l -p -t -v -Z"):
        run.enter(run.arguments.values("-d"))
        run.write(run.operands[1:] or [Value(SOME)], recursive=True)


def _compress(run: Invocation) -> None:
    recursive = run.arguments.has("-r --recursive")
    run.read(run.operands, recursive=recursive)
    if not run.arguments.has("-c --stdout -l --list -t --test"):
        run.write(run.operands, "move", recursive=recursive)


PROGRAMS = {
    **named("tar gtar bsdtar", _TAR, _tar),
    **named("zip", Syntax("-x -i -P"), _zip),
    **named("unzip", Syntax("-d -x -P"), _unzip),
    **named("gzip gunzip bzip2 bunzip2 xz unxz zstd", Syntax("-S", "--recursive --stdout"), _compress),
}
