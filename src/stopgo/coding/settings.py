"""`[coding]` in stopgo.toml: a team's rules."""

from typing import Annotated

from msgspec import Meta, Struct

Name = Annotated[str, Meta(pattern=r"^\S+$")]


class CodingSettings(Struct, frozen=True):
    """`[coding]`. Each of the first three settings switches a rule on."""

    protected_branches: list[Name] = []
    allowed_packages: list[Name] | None = None
    protect_tests: bool = False
