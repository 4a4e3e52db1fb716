"""`${NAME}` in a setting stands for an environment variable."""

import re
from collections.abc import Mapping

from stopgo.core.errors import StopgoError

REFERENCE = re.compile(r"\$\{(\w+)\}")
SECRET_NAME = re.compile(r"(^|[_-])(TOKEN|SECRET|PASSWORD|PASSWD|(API)?KEY|CREDENTIALS?|AUTHORIZATION|COOKIE)$", re.I)
"""The name of a variable or a header whose value is a credential."""


def expand(text: str, environment: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if not environment.get(found[1]):
            raise StopgoError(f"the environment variable {found[1]} is not set")
        return environment[found[1]]

    return REFERENCE.sub(value, text)
