"""The names of a policy's files, and how one is read."""

from pathlib import Path

from stopgo.core.text import decode
from stopgo.policy.problems import PolicyError, Problem

CONFIG = "stopgo.toml"
LOCK = "stopgo.lock"
MAX_FILE_BYTES = 8 * 1024 * 1024


def read_limited(folder: Path, name: str, prefix: str = "") -> bytes:
    with open(folder / name, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise PolicyError(Problem(prefix + name, 1, "The file is over the limit of 8 MiB. Split it."))
    return data


def text_of(name: str, data: bytes) -> str:
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PolicyError(Problem(name, line, "The file is not UTF-8. Save it as UTF-8.")) from None
