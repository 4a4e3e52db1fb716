"""The built-in actions. Their fields are public API: docs/coding.md describes each."""

from dataclasses import field
from typing import Literal

from stopgo.coding.actions.partial import unknown
from stopgo.facts.actions import action
from stopgo.facts.declared import collecting

Area = Literal["workspace", "temp", "home", "policy", "state", "elsewhere"]
Operation = Literal["write", "delete", "move", "mkdir", "attributes"]
FoundBy = Literal["name", "path", "altered"]
Effect = Literal[
    "publishes",
    "deploys",
    "destroys_data",
    "destroys_infrastructure",
    "discards_work",
    "prints_secrets",
    "skips_hooks",
    "changes_system",
    "may_destroy",
    "may_publish",
]
FileKind = Literal["test", "ci", "manifest", "other"]
TestChange = Literal["added", "deleted", "skipped", "weakened", "unknown"]

# Collected separately, so that the policy that first imports this module does not seem to declare them.
with collecting():

    @action
    class Exec:
        """A program is run. In the facts that are always known, `*` stands for what the text does not tell."""

        determined: bool
        """Whether `program` is known."""
        program: str
        found_by: FoundBy
        subcommand: str
        subsubcommand: str
        flags: set[str]
        options: set[str]
        operands: set[str]
        operand_text: str
        line: str
        complete: bool
        """Whether every argument is known."""
        directory: str
        variables: set[str]
        wrappers: set[str]
        input_from: set[str]
        script_from: set[str]
        sql: set[str]
        # A route that was written before these facts existed does not give them.
        effects: set[Effect] = field(default_factory=set)
        remote: bool = False
        """Whether it runs in a container or on another machine."""
        branches: set[str] = field(default_factory=set)
        """The git branches that it changes, here or on a remote, with `*` if it may change others."""
        protected_branches: set[str] = field(default_factory=set)
        packages: set[str] = field(default_factory=set)
        """The packages that it fetches, with `*` if it may fetch others."""
        unlisted_packages: set[str] = field(default_factory=set)

    @action
    class ReadFile:
        """A file is read, or a folder is searched or listed."""

        path: str
        name: str
        pattern: str
        """The path, with `*` for what is not known of it."""
        within: set[Area]
        bounded: bool
        """Whether it is sure to lie where `within` says."""
        recursive: bool
        contains: set[Area]
        names_only: bool

    @action
    class WriteFile:
        """A file or folder is made, changed, moved away or deleted."""

        path: str
        name: str
        pattern: str
        within: set[Area]
        bounded: bool
        recursive: bool
        contains: set[Area]
        operation: Operation
        # A route that was written before these facts existed does not give them.
        creates: bool = field(default_factory=lambda: unknown("the route does not say"))
        kind: FileKind = "other"
        test_changes: set[TestChange] = field(default_factory=set)
        packages: set[str] = field(default_factory=set)
        """The packages that it adds to a manifest, with `*` if it may add others."""
        unlisted_packages: set[str] = field(default_factory=set)

    @action
    class Fetch:
        """A request goes to a URL."""

        scheme: str
        host: str
        port: int
        path: str
        method: str
        pattern: str
        """The URL as it was given, with `*` for what is not known of it."""


SystemAction = Exec | ReadFile | WriteFile | Fetch
ACTIONS = (Exec, ReadFile, WriteFile, Fetch)
