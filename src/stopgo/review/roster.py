"""Who may review a ticket."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.core.values import Reason
from stopgo.policy.config import DEFAULT_GROUP, Config, Group
from stopgo.policy.folder import CONFIG, read_limited, text_of
from stopgo.policy.toml import TomlFile


class Roster(Struct, frozen=True):
    """The groups that must each approve, and the people who may not, since the call is made for them."""

    groups: dict[str, Group]
    barred: tuple[str, ...]

    def groups_of(self, reviewer: str) -> list[str]:
        """A group with no members is open to whoever can reach the state."""
        return [name for name, group in self.groups.items() if not group.members or reviewer in group.members]

    def check_member(self, reviewer: str) -> None:
        if not self.groups_of(reviewer):
            raise StopgoError(
                f"`{reviewer}` is not in the group {' or '.join(self.groups)}. "
                "Members are listed under [reviewers] in stopgo.toml, and sign in with a token."
            )

    def check_approver(self, reviewer: str) -> None:
        self.check_member(reviewer)
        if self.is_barred(reviewer):
            raise StopgoError(f"The call is made on behalf of `{reviewer}`, so someone else must approve it.")

    def is_barred(self, reviewer: str) -> bool:
        return reviewer.casefold() in map(str.casefold, self.barred)

    def lacking(self, approvers: Iterable[str]) -> dict[str, int]:
        """How many more approvals each group needs."""
        counted = [self.groups_of(name) for name in set(approvers) if not self.is_barred(name)]
        needs = {name: group.quorum - sum(name in mine for mine in counted) for name, group in self.groups.items()}
        return {name: need for name, need in needs.items() if need > 0}


def roster_for(config: Config, groups: Iterable[str], principal: str) -> Roster:
    declared = config.principals.get(principal)
    barred = (principal, declared.on_behalf_of) if declared and declared.on_behalf_of else (principal,)
    # A group that lists nobody is everyone who reviews at all.
    everyone = Group(sorted({member for group in config.reviewers.values() for member in group.members}))
    named = {name: config.reviewers.get(name, everyone) for name in sorted(set(groups))}
    return Roster(
        {name: replace(group, members=group.members or everyone.members) for name, group in named.items()}, barred
    )


def groups_for(reason: Reason, group_of_rule: Mapping[str, str | None]) -> set[str]:
    """An unclear case goes to those who would have had the deferring rules that could not be checked."""
    named = [group_of_rule[rule] for rule in reason.unchecked if rule in group_of_rule] or [reason.group]
    return {group or DEFAULT_GROUP for group in named}


def config_at(folder: str) -> Config | None:
    """A policy's settings as they are now, without running its Python. None if they cannot be read."""
    try:
        return TomlFile(CONFIG, text_of(CONFIG, read_limited(Path(folder), CONFIG))).read(Config)
    except (OSError, StopgoError):
        return None
