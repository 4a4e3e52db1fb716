"""`[coding]` in stopgo.toml: a team's rules, and what its own programs do."""

from typing import Annotated

from msgspec import Meta, Struct

Name = Annotated[str, Meta(pattern=r"^\S+$")]
Patterns = list[Annotated[str, Meta(max_length=1000)]]


class ProgramSettings(Struct, frozen=True):
    """`[coding.programs.NAMES]`: what a program's subcommands do. docs/coding.md gives the form of a pattern."""

    publishes: Patterns = []
    deploys: Patterns = []
    destroys_data: Patterns = []
    destroys_infrastructure: Patterns = []
    discards_work: Patterns = []
    prints_secrets: Patterns = []
    skips_hooks: Patterns = []
    changes_system: Patterns = []
    harmless: Patterns = []
    """These have no effect, whatever else matches."""
    guess: Patterns | None = None
    """The words after which a subcommand that is not listed is judged by its name. None is from the start."""
    sets_up_shell: Patterns = []
    """These print lines for `eval` that only set variables and functions."""

    valued: list[Name] = []
    """The flags that take a value."""
    runs: Patterns = []
    """The words after which a command follows."""
    runs_known: Patterns = []
    """The words after which a command may follow. It counts as one if its program is known."""
    script_flags: list[Name] = []
    """The flags whose value is a shell line."""
    remote: bool = False
    """What it runs is on another machine or in a container."""

    registry: Name | None = None
    installs: Patterns = []
    """The words after which packages follow."""
    installs_first: Patterns = []
    """The words after which one package follows, and then its arguments."""
    package_flags: list[Name] = []

    def __post_init__(self) -> None:
        if any(not flag.startswith("-") for flag in (*self.valued, *self.script_flags, *self.package_flags)):
            raise ValueError("each of `valued`, `script_flags` and `package_flags` must start with `-`")
        if (self.installs or self.installs_first or self.package_flags) and not self.registry:
            raise ValueError('say where its packages come from, such as `registry = "pypi"`')


class CodingSettings(Struct, frozen=True):
    """`[coding]`. Each of the first three settings switches a team rule on."""

    protected_branches: list[Name] = []
    allowed_packages: list[Name] | None = None
    protect_tests: bool = False
    programs: dict[str, ProgramSettings] = {}
    """By their names, with spaces between."""
