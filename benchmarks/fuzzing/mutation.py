"""Changes that keep JSON well formed, so that an input gets past the first check."""

import json
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

Scramble = Callable[[bytes], bytes]
"""A mutation of raw bytes: libFuzzer's, or `scrambler`."""
Mutator = Callable[[bytes, Random, Scramble], bytes]

_AWKWARD = (
    *("null", "true", "false", "0", "-1", "-0", "1.0", "0.1", "1E2", "1e-400", "1e400", "1e-99999999999", "NaN"),
    *("9223372036854775808", "18446744073709551616", "9" * 305, "9" * 5000, "-0.0", "0e999999999"),
    *('""', '" "', r'"\u0000"', r'"\ud800"', r'"a\udfffb"', r'"/\ud800"', r'"\u2028\r\n"', r'"\u202e"', '"stopgo:x"'),
    *(f'"{"a" * 300}"', f'"{"a__" * 1500}"', '"0001-01-01T00:00:00+14:00"', '"9999-12-31T23:59:59-12:00"'),
    *("[]", "{}", "[null]", "[[]]", "[{}]", '{"":{}}', '{"a":1,"a":2}', r'{"\ud800":1}', "[1.5]"),
    *("[" * depth + "]" * depth for depth in (61, 63, 65, 600, 2000)),
)


class Pairs(list):
    """A JSON object as a list of pairs, so that a key can appear twice."""


class _Raw(str):
    """JSON text that is written as it is."""


def encoded(value: Any) -> bytes:
    return json.dumps(value).encode()


def scrambler(rng: Random) -> Scramble:
    def scramble(data: bytes) -> bytes:
        start = rng.randint(0, len(data))
        end = start + rng.choice((0, 1, 1, 8, len(data)))
        return data[:start] + rng.choice((b"", rng.randbytes(1), data[start:end] * 2)) + data[end:]

    return scramble


def json_mutator(seeds: Sequence[bytes]) -> Mutator:
    """For one JSON value a line. Keys and values of the seeds are spliced in."""
    donors = []
    for line in b"\n".join(seeds).splitlines():
        donors += [holder[at] for holder, at in _slots([_read(line)])]
    keys = sorted({key for donor in donors if isinstance(donor, Pairs) for key, _ in donor})
    values = sorted({_write(donor) for donor in donors})

    def change(line: bytes, rng: Random, scramble: Scramble) -> bytes:
        root = [_read(line)]
        holder, at = rng.choice(list(_slots(root)))
        old = holder[at]
        new = _Raw(rng.choice(rng.choice((_AWKWARD, values))))
        if type(old) is str and rng.random() < 0.5:
            changed = mutate(old.encode(errors="replace"), rng, scramble)  # It may hold JSON itself.
            holder[at] = changed.decode(errors="surrogateescape" if rng.random() < 0.1 else "ignore")
        elif isinstance(old, list) and rng.random() < 0.8:
            _rearrange(old, [rng.choice(keys), new] if isinstance(old, Pairs) else new, rng)
        else:
            holder[at] = new
        return _write(root[0]).encode()

    def mutate(data: bytes, rng: Random, scramble: Scramble) -> bytes:
        if rng.random() < 0.15:
            return scramble(data)
        lines = data.split(b"\n")
        at = rng.randrange(len(lines))
        if len(lines) > 1 and rng.random() < 0.1:
            _rearrange(lines, lines[at], rng)
            return b"\n".join(lines)
        try:
            lines[at] = change(lines[at], rng, scramble)
        except (ValueError, RecursionError):
            return scramble(data)
        return b"\n".join(lines)

    return mutate


def _rearrange(items: list, new: Any, rng: Random) -> None:
    """Adds, drops, repeats or moves one."""
    if items and (choice := rng.randrange(4)):
        at = rng.randrange(len(items))
        new = items[at] if choice == 1 else items.pop(at)
        if choice == 2:
            return
    items.insert(rng.randint(0, len(items)), new)


def _read(line: bytes) -> Any:
    return json.loads(
        line,
        object_pairs_hook=lambda pairs: Pairs(map(list, pairs)),
        parse_int=_Raw,
        parse_float=_Raw,
        parse_constant=_Raw,
    )


def _write(value: Any) -> str:
    if isinstance(value, Pairs):
        return "{" + ",".join(f"{json.dumps(key)}:{_write(item)}" for key, item in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_write, value)) + "]"
    return value if isinstance(value, _Raw) else json.dumps(value)


def _slots(parent: list, depth: int = 8) -> Iterator[tuple[list, int]]:
    """Each place where a value can be replaced, as a list and an index."""
    for index, item in enumerate(parent):
        holder, at = (item, 1) if isinstance(parent, Pairs) else (parent, index)
        yield holder, at
        if depth and isinstance(holder[at], list):
            yield from _slots(holder[at], depth - 1)
