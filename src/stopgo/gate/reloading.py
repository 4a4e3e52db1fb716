"""The policy in force. An edit takes effect at the next call, and a bad edit changes nothing."""

import logging
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import DEFAULT_GROUP
from stopgo.ledger.records import Body, PolicyReloaded, ReloadFailed
from stopgo.ledger.rule_versions import RuleText, RuleVersion
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.folder import Stamp, Watch
from stopgo.policy.observing import enforced_names
from stopgo.policy.source import Source, read_source
from stopgo.policy.tools import Tool
from stopgo.review.roster import fingerprint_of

log = logging.getLogger("stopgo")
_NAMES_SHOWN = 10


def observing_warning(source: Source, *, by_flag: bool) -> str | None:
    """The line that tells an operator that rules do not bind."""
    if not (by_flag or source.is_observing):
        return None
    which = "The rules" if by_flag else "The rules under `observe = true` in stopgo.toml"
    binding = [] if by_flag else enforced_names(source.toml)
    more = f" and {len(binding) - _NAMES_SHOWN:,} more" if len(binding) > _NAMES_SHOWN else ""
    but = f", apart from those under `enforce`: {', '.join(binding[:_NAMES_SHOWN])}{more}" if binding else ""
    return f"OBSERVING. {which} are NOT enforced{but}. `stopgo log --would deny` lists what they would have denied."


class LivePolicy:
    """Holds the compiled policy, and reloads it when its files change. With no ledger, it never reloads."""

    def __init__(self, source: Source, ledger: Ledger | None = None) -> None:
        self.source = source
        self.on_change: Callable[[], None] = lambda: None
        self.broken: str | None = None
        """The error, while the current files do not load."""
        self._ledger = ledger
        self._stamp: Stamp | None = self.source.folder.stamp
        self._watch = Watch(source.folder.path)
        self._offer: dict[str, Tool] | None = None
        self._functions: dict[str, Tool] = {}
        self._down: Collection[str] = ()
        self._policy: Policy | None = None
        self._noted: Source | None = None
        self._lock = threading.RLock()

    @property
    def state_folder(self) -> Path | None:
        return self._ledger.db.folder if self._ledger else None

    def current(self) -> Policy:
        """The policy in force, after any edit. Raises PolicyError only if no version has ever loaded."""
        with self._lock:
            changed = self._ledger is not None and self._reload()
            if self._policy is None:
                self._policy = Policy(self.source, self._offer, self._functions, self._down)
            policy = self._policy
        if changed:
            self.on_change()
        return policy

    def last_good(self) -> Policy:
        """The policy in force, without looking for edits."""
        return self._policy or self.current()

    def note_rules(self) -> None:
        """Keep the text of this version's rules in the ledger, for those who audit its calls later."""
        source = self.source
        if source is self._noted or self._ledger is None or self._ledger.db.folder is None:
            return
        self._noted = source
        try:
            self._ledger.rule_versions.add(_version_of(source))
        except StopgoError as error:
            log.warning("The text of this version's rules was not stored. %s", error)

    def offer(self, tools: Mapping[str, Tool], down: Collection[str] = ()) -> None:
        """Take what the servers list now. A tool that has gone stays known, since it may come back.

        `down` names the servers that have never given a list.
        """
        with self._lock:
            merged = {**(self._offer or {}), **tools}
            if merged == self._offer and down == self._down:
                return
            self._offer = merged
            self._down = down
            if self._policy is not None and self.source.lock is None:
                try:
                    self._policy = Policy(self.source, merged, self._functions, down)
                except StopgoError as error:
                    self._announce(
                        ReloadFailed(), f"The rules no longer fit the tools. Changed tools are refused.\n{error}"
                    )

    def add_function(self, name: str, tool: Tool) -> None:
        with self._lock:
            self._functions[name] = tool
            self._policy = None

    @property
    def functions(self) -> Mapping[str, Tool]:
        return dict(self._functions)

    def is_accepted(self, policy: Policy, tool: str) -> bool:
        """False when the server's definition of a tool is not the one that the rules were checked against."""
        offered = (self._offer or {}).get(tool)
        return offered is None or (tool in policy.tools and policy.tools[tool].digest == offered.digest)

    def _stamp_now(self) -> Stamp:
        return self._watch.stamp()

    def _read(self) -> tuple[Source, Stamp]:
        source = read_source(self.source.folder.path, settle=True)
        return source, source.folder.stamp

    def _reload(self) -> bool:
        try:
            stamp = self._stamp_now()
        except (OSError, StopgoError):
            stamp = None
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        try:
            source, self._stamp = self._read()
            self.broken = None
            if source.folder.digest == self.source.folder.digest:
                return False
            if source.lock is None and self.source.lock is not None:
                raise StopgoError("stopgo.lock is gone. Run `stopgo accept`, or restart to go on without it.")
            policy = Policy(source, self._offer, self._functions, self._down)
        except Exception as error:
            self.broken = str(error)
            kept = self.source.folder.digest[:12]
            self._announce(
                ReloadFailed(), f"The edited policy does not load. The last good one ({kept}) stays in force.\n{error}"
            )
            return False
        servers_changed = source.config.servers != self.source.config.servers
        restart = " A gateway needs a restart for [servers]." if servers_changed else ""
        warning = observing_warning(source, by_flag=False)
        if warning and warning != observing_warning(self.source, by_flag=False):
            log.warning("%s", warning)
        self.source = source
        self._policy = policy
        self.note_rules()
        self._announce(PolicyReloaded(), f"The policy was reloaded ({policy.digest[:12]}).{restart}")
        return True

    def _announce(self, event: Body, text: str) -> None:
        log.warning("%s", text)
        if self._ledger:
            with suppress(StopgoError):
                self._ledger.note(event, text)


def _version_of(source: Source) -> RuleVersion:
    rules = {}
    for rule in (rule for rule in source.rules if rule.forbids):
        fingerprint = fingerprint_of(rule, (rule.group or DEFAULT_GROUP,)) if rule.defers else None
        rules[rule.id] = RuleText(rule.text, rule.cite, rule.quote, rule.observed, fingerprint)
    totals = {
        action: [name for name, running in kind.running.items() if not running.after]
        for action, kind in source.declared.actions.items()
        if kind.running
    }
    return RuleVersion(str(source.folder.path), source.folder.digest, source.config.timezone, rules, totals)
