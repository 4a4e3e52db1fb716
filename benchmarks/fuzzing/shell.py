"""Shell lines, which are read and never run. No path is looked up on the disk."""

import re
from collections.abc import Iterator
from pathlib import Path
from random import Random

from shell import spellings

from fuzzing import Target
from fuzzing.mutation import Scramble
from stopgo.coding.actions.files import Files
from stopgo.coding.actions.types import Exec, WriteFile
from stopgo.coding.shell.builtins import BUILTINS
from stopgo.coding.shell.line import actions_of
from stopgo.coding.shell.programs import PROGRAMS
from stopgo.core import jsonio
from stopgo.facts.actions import Missing
from stopgo.facts.place import Place

_PLACE = Place("/home/dev/app", "/home/dev", "/home/dev/policy", "/home/dev/state")
_FIRST = "/etc/first"
_TOKEN = re.compile(rb"[\w-]+|.", re.DOTALL)
_AWKWARD = (
    *("$(", "${x:-", "${x//", "${#", "$((", "))", "<(", "<<E\n", "\nE\n", "<<<", "[[ ", " ]]", "{1..9}", "{a..Z..0}"),
    *("$'\\U7fffffff'", "$'\\ud800'", "$'\\0'", "\\c", "%99999999999s", "%.*s", "9" * 5000, "²", "٣", "~+", "[z-a]"),
    *("http://[", ":99999", "--", "=", "$@", "$9", "2>&", "\0", "f(){ f;f; };f;", "while :; do ", "; done"),
)


def target(scratch: Path) -> Iterator[Target]:
    seeds = [line.encode() for _, line in spellings()]
    words = sorted({word for seed in seeds for word in _TOKEN.findall(seed)})
    names = [f"{name} ".encode() for name in sorted({*PROGRAMS, *BUILTINS})]
    awkward = [each.encode() for each in _AWKWARD]

    def mutate(data: bytes, rng: Random, scramble: Scramble) -> bytes:
        if rng.random() < 0.3:
            return scramble(data)
        tokens = _TOKEN.findall(data)
        start = rng.randint(0, len(tokens))
        end = start + rng.choice((0, 0, 1, 3))
        repeated = [b"".join(tokens[start:end]) * rng.choice((2, 2, 40, 400))]
        tokens[start:end] = [rng.choice(rng.choice((words, names, awkward, seeds, repeated)))]
        return b"".join(tokens)

    yield Target(seeds, mutate, _check)


def _check(data: bytes) -> bool:
    files = Files(_PLACE)
    actions = actions_of(f"rm {_FIRST}\n{data.decode(errors='surrogateescape')}", files.cwd, files)
    for action in actions:
        for name, fact in vars(action).items():
            for item in fact if isinstance(fact, set | frozenset) else [fact]:
                assert isinstance(item, str | int | Missing), f"`{name}` is a {type(item).__name__}"
                assert not (isinstance(item, str) and jsonio.has_surrogate(item)), (
                    f"`{name}` shows the placeholder for an unknown word"
                )
    understood = all(action.determined for action in actions if isinstance(action, Exec))
    deletes = any(isinstance(action, WriteFile) and action.pattern == _FIRST for action in actions)
    assert deletes or not understood, "what follows a command hid it"
    return understood
