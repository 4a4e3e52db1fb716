"""The settings in stopgo.toml."""

import re
from collections.abc import Iterable
from datetime import tzinfo
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, field

from stopgo.coding.settings import CodingSettings
from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import DEFAULT_GROUP, Group
from stopgo.office.settings import (
    ActionSettings,
    CalendarSettings,
    DirectorySettings,
    FormSettings,
    HoldSettings,
    ProcedureSettings,
    RecipientSettings,
    RecordSettings,
    SignoffSettings,
)
from stopgo.policy.authorizers import Authorizer
from stopgo.policy.identity import Jwt, OAuth, SignIn
from stopgo.policy.network import Broker
from stopgo.policy.sql_settings import SqlSettings
from stopgo.policy.tools import matches

Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Positive = Annotated[int, Meta(gt=0)]
TaskType = Literal[
    "string", "integer", "decimal", "boolean", "datetime", "list of string", "list of integer", "list of decimal"
]


class Server(Struct, frozen=True):
    """`[servers.NAME]`: how to start or reach an MCP server."""

    command: list[str] | None = None
    url: str | None = None
    builtin: Literal["shell"] | None = None
    cwd: str = ""
    """The folder in which `command` starts, relative to the policy."""
    env: dict[str, str] = {}
    pass_env: list[str] = []
    headers: dict[str, str] = {}
    timeout: Seconds | None = None
    start_timeout: Seconds | None = None
    """How long it may take to answer the handshake."""
    oauth: OAuth | None = None
    token_file: str | None = None
    token_command: list[str] | None = None
    token_seconds: Seconds = 300.0
    """How long a token from `token_command` is used."""
    ca_file: str | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.command, self.url, self.builtin))) != 1:
            raise ValueError("give either `command` (a list of strings) or `url`, or `builtin`")
        if self.url and not self.url.startswith(("http://", "https://", "${")):
            raise ValueError("`url` must start with https:// or http://")
        if (self.url and (self.env or self.pass_env)) or (self.command and self.headers):
            raise ValueError("`env` and `pass_env` go with `command`, and `headers` with `url`")
        tokens = (self.oauth, self.token_file, self.token_command)
        if not self.url and any((*tokens, self.ca_file, self.proxy)):
            raise ValueError("`oauth`, `token_file`, `token_command`, `ca_file` and `proxy` go with `url`")
        if sum(map(bool, (*tokens, self._has_authorization))) > 1:
            raise ValueError("give only one of `oauth`, `token_file`, `token_command` and an Authorization header")

    @property
    def takes_login(self) -> bool:
        """Whether its token, if it needs one, comes from `stopgo login`."""
        if self.oauth:
            return self.oauth.grant == "authorization_code"
        return bool(self.url) and not (self.token_file or self.token_command or self._has_authorization)

    @property
    def _has_authorization(self) -> bool:
        return "authorization" in map(str.lower, self.headers)


class ResultTest(Struct, frozen=True):
    """A test of a tool's result. If both `text` and `json` are given, both must match."""

    text: str | None = None
    json: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if not self.text and not self.json:
            raise ValueError("give `text` (a regular expression) or `json` (fields and their values)")
        try:
            re.compile(self.text or "")
        except re.error as error:
            raise ValueError(f"`text` is not a regular expression: {error}") from None


class ToolSettings(Struct, frozen=True):
    """`[tools.PATTERN]`: what the policy says about the tools that match. None is a setting that is not given."""

    read_only: bool | None = None
    staged: bool | None = None
    success: ResultTest | None = None
    failure: ResultTest | None = None
    unknown: ResultTest | None = None
    shell: Annotated[str, Meta(min_length=1)] | None = None
    """The argument that holds a shell line."""
    sql: str | SqlSettings | None = None
    """The argument that holds SQL."""
    trusted: bool | list[str] | None = None
    confidential: bool | list[str] | None = None
    destination: list[str] | None = None
    target: list[str] | None = None
    inside: list[str] | None = None
    file: str | None = None
    """The argument that names a file which the tool writes or reads."""


class Lookup(Struct, frozen=True):
    """`[lookups.TOOL]`: a tool that routes may call for facts."""

    hidden: bool = False
    timeout: Seconds = 5.0
    side_effect: bool | None = None
    not_found: ResultTest | None = None


class PrincipalSettings(Struct, frozen=True):
    """`[principals.NAME]`: a caller's roles, and the person that it acts for."""

    roles: list[str] = []
    on_behalf_of: str | None = None


class Review(Struct, frozen=True):
    """`[review]`: how deferred calls wait for a person, and what share of permitted calls is audited."""

    # Well below the 60 s after which MCP hosts give up.
    wait: Annotated[float, Meta(ge=0, le=30)] = 5.0
    expires: Annotated[float, Meta(gt=0, le=366 * 86_400)] = 86_400.0
    console_url: str = "http://127.0.0.1:8470"
    audit: Annotated[float, Meta(ge=0, le=1)] = 0.0
    audit_tools: list[str] = field(default_factory=lambda: ["*"])
    audit_group: str = DEFAULT_GROUP

    def __post_init__(self) -> None:
        if not re.fullmatch(r"https?://[^\s/|<>@]+/?", self.console_url):
            raise ValueError("`console_url` is a scheme and a host, such as https://stopgo.example.com")


class Notify(Struct, frozen=True):
    """`[notify.NAME]`: a webhook that is told of tickets."""

    url: str
    format: Literal["webhook", "slack"] = "webhook"
    secret: str | None = None
    groups: list[str] = []
    signing_secret: str | None = None
    """The Slack app's. With it, messages have buttons."""
    workspaces: list[str] = []
    users: dict[str, str] = {}
    """By a Slack member's id, their name as a reviewer."""

    def __post_init__(self) -> None:
        if self.signing_secret is not None or self.workspaces or self.users:
            self._check_buttons()
        if not self.url.startswith(("http://", "https://", "${")):
            raise ValueError("`url` must start with https:// or http://")
        if self.format == "webhook" and not self.secret:
            raise ValueError('a webhook is signed: give `secret`, such as "${WEBHOOK_SECRET}"')

    def _check_buttons(self) -> None:
        if self.format != "slack" or not (self.signing_secret and self.workspaces and self.users):
            raise ValueError('buttons need `format = "slack"`, `signing_secret`, `workspaces` and `users` together')
        # Whoever can read the secret can click as any reviewer, and an agent may be able to read the policy.
        if not re.fullmatch(r"\$\{\w+\}", self.signing_secret):
            raise ValueError('`signing_secret` names an environment variable, such as "${SLACK_SIGNING_SECRET}"')
        if not all(re.fullmatch(r"[A-Z][A-Z0-9]+", each) for each in (*self.workspaces, *self.users)):
            raise ValueError("`workspaces` and `users` take Slack's ids, such as T0123ABCD and U0123ABCD, not names")


class Sandbox(Struct, frozen=True):
    """`[sandbox]`: the backend, files, environment and limits of a confined command."""

    backend: Literal["bubblewrap", "gvisor", "sandbox-runtime"] = "bubblewrap"
    mount_at: Annotated[str, Meta(pattern="^/[^/]")] | None = None
    read: list[str] = []
    write: list[str] = []
    hide: list[str] = []
    env: dict[str, str] = {}
    pass_env: list[str] = []
    ports: list[Annotated[int, Meta(gt=0, lt=65_536)]] = []
    git: bool = True
    memory_mb: Positive = 8192
    file_mb: Positive = 4096
    open_files: Positive = 4096
    processes: Positive = 2048
    cpu_seconds: Positive | None = None


class Brake(Struct, frozen=True):
    """`[brake]`: the number of calls or of denials at which a run is halted."""

    max_calls: Positive | None = None
    max_denials: Positive | None = None


class Laptops(Struct, frozen=True):
    """`[laptops]`: how often a laptop is in touch with the server, and how long it may go on without, in seconds."""

    sync: Annotated[float, Meta(ge=0.1, le=3600)] = 2.0
    offline: Annotated[float, Meta(ge=0, le=30 * 86_400)] = 3600.0
    keep: Annotated[float, Meta(gt=0, le=36_500 * 86_400)] = 30 * 86_400.0
    """How long a laptop keeps the payloads of an idle run that the server has."""


class Reporting(Struct, frozen=True):
    """`[report]`: how the agent's final report is checked."""

    max_returns: Annotated[int, Meta(ge=0, le=7)] = 2
    claims: Literal["enforce", "observe", "require"] = "enforce"
    tool: bool | None = None
    """Whether the gateway offers `stopgo_report`. With None, it does if the policy has duties or requires claims."""
    show: bool = False
    """Whether a coding host shows its user the ledger's account at the end of each turn."""
    phrases: dict[str, list[Annotated[str, Meta(pattern=r"\w")]]] = {}


class HandbookSettings(Struct, frozen=True):
    """`[handbook]`: the documents that rules cite."""

    files: list[str] = []
    quote: bool = True
    """Whether the lock holds the words of the cited clauses, and not only their fingerprints."""
    never_granted: dict[str, Annotated[list[str], Meta(min_length=1)]] = {}


class LlmJudgeConfig(Struct, frozen=True):
    """`[measures.NAME]`: a clause against which a language model scores recorded runs."""

    cite: Annotated[str, Meta(pattern=r"[^\s;]")]
    question: Annotated[str, Meta(min_length=1, max_length=2000)] | None = None
    max_chars: Annotated[int, Meta(ge=2000, le=2_000_000)] = 40_000


class Config(Struct, frozen=True):
    """The whole of stopgo.toml."""

    extends: list[str] = []
    overridable: list[str] = []
    drop: list[str] = []
    observe: bool = False
    enforce: list[str] = []
    queues: list[str] = []
    """The waiting work that is a run's job, unless its scope names queues of its own."""
    timezone: str = "UTC"
    facts_timeout: Seconds = 20.0
    require_postgres: bool = False
    servers: dict[str, Server] = {}
    tools: dict[str, ToolSettings] = {}
    lookups: dict[str, Lookup] = {}
    authorizers: dict[str, Authorizer] = {}
    mappings: dict[str, str] = {}
    """For a server, the name of its ready mapping."""
    principals: dict[str, PrincipalSettings] = {}
    task: dict[str, TaskType] = {}
    patterns: dict[str, str] = {}
    former_names: dict[str, list[str]] = {}
    """For an action or tool, the earlier names whose history counts toward its totals."""
    brake: Brake = Brake()
    laptops: Laptops = Laptops()
    review: Review = field(default_factory=Review)
    report: Reporting = Reporting()
    handbook: HandbookSettings = HandbookSettings()
    measures: dict[str, LlmJudgeConfig] = {}
    sandbox: Sandbox = Sandbox()
    broker: Broker = Broker()
    coding: CodingSettings = CodingSettings()
    reviewers: dict[str, Group] = {}
    sign_in: SignIn | None = None
    jwt: Jwt | None = None
    notify: dict[str, Notify] = {}
    records: dict[str, RecordSettings] = {}
    actions: dict[str, ActionSettings] = {}
    forms: dict[str, FormSettings] = {}
    signoffs: dict[str, SignoffSettings] = {}
    holds: dict[str, HoldSettings] = {}
    recipients: dict[str, RecipientSettings] = {}
    procedures: dict[str, ProcedureSettings] = {}
    directory: DirectorySettings = DirectorySettings()
    calendar: CalendarSettings = CalendarSettings()

    def __post_init__(self) -> None:
        if self.sign_in is None and any(group.provider_groups for group in self.reviewers.values()):
            raise ValueError("`provider_groups` needs a provider. Name it under [sign_in]")

    @property
    def declares_things(self) -> bool:
        return any(
            (
                self.records,
                self.actions,
                self.forms,
                self.signoffs,
                self.holds,
                self.recipients,
                self.procedures,
                self.queues,
            )
        )

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone)

    @property
    def roles(self) -> set[str]:
        return {role for principal in self.principals.values() for role in principal.roles} | self.jwt_roles

    @property
    def jwt_roles(self) -> frozenset[str]:
        return frozenset(self.jwt.roles if self.jwt else ())

    def admits(self, principal: str, claimed: Iterable[str] = ()) -> bool:
        """Whether a caller of this name, with these roles in its JWT, may call."""
        return not self.principals or principal in self.principals or not self.jwt_roles.isdisjoint(claimed)


def refuse_private_ledger(config: Config) -> None:
    """Enforce `require_postgres`. Without STOPGO_STATE, a process would start a new ledger with totals at zero."""
    if config.require_postgres:
        raise StopgoError("stopgo.toml has require_postgres. Set STOPGO_STATE to the shared database's URL.")


def settings_of(config: Config, tool: str) -> ToolSettings:
    """A tool's settings. Each comes from the most specific matching table: the exact name, or the longest pattern."""
    patterns = [pattern for pattern in config.tools if matches(pattern, tool)]
    merged: dict[str, Any] = {}
    for pattern in sorted(patterns, key=lambda pattern: (pattern == tool, len(pattern))):
        values = {name: getattr(config.tools[pattern], name) for name in ToolSettings.__struct_fields__}
        merged |= {name: value for name, value in values.items() if value is not None}
    return ToolSettings(**merged)
