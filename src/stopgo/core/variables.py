"""`${NAME}` in a setting stands for an environment variable."""

import re
from collections.abc import Mapping

from stopgo.core.errors import StopgoError

REFERENCE = re.compile(r"\$\{(\w+)\}")


def expand(text: str, environment: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if not environment.get(found[1]):
            raise StopgoError(f"the environment variable {found[1]} is not set")
        return environment[found[1]]

    return REFERENCE.sub(value, text)
