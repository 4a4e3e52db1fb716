"""Who may decide a ticket."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from stopgo.core.errors import StopgoError

DEFAULT_GROUP = "default"


class Requester(Struct, frozen=True):
    """Who is asking for approval, and in what situation."""

    principal: str
    circumstances: object
    """What must be the same, besides the call, for an approval to apply."""
    host_can_ask: bool
    """The host can ask its own user, and obeys the answer."""


class Group(Struct, frozen=True):
    """A group of reviewers, as `[reviewers.NAME]` in stopgo.toml declares it."""

    members: list[str] = []
    quorum: Annotated[int, Meta(gt=0)] = 1
    budget: Annotated[int, Meta(ge=0)] | None = None
    per: Literal["day", "week", "month", "year"] = "day"
    over_budget: Literal["wait", "deny"] = "wait"
    provider_groups: list[str] = []
    """The identity provider's groups whose people are members too."""

    def __post_init__(self) -> None:
        if self.quorum > max(len(set(self.members)), 1) and not self.provider_groups:
            raise ValueError(f"a quorum of {self.quorum} needs at least that many `members`")

    @property
    def is_open(self) -> bool:
        """Whether it names nobody."""
        return not (self.members or self.provider_groups)


class Person(Struct, frozen=True):
    """What an identity provider said about a reviewer at their last sign-in."""

    name: str
    issuer: str
    subject: str
    groups: tuple[str, ...]
    until: float
    """When that sign-in ends."""


class Roster(Struct, frozen=True, omit_defaults=True):
    """Who decides a ticket: the groups that must each approve, and the people barred since the call is theirs."""

    groups: dict[str, Group]
    barred: tuple[str, ...]
    lapsed: tuple[str, ...] = ()
    """Members by a provider's word whose sign-in has ended. Their approvals stand, but they can decide no more."""

    def including(self, people: Iterable[Person], now: float) -> "Roster":
        """The roster with each person in the groups that their provider groups give."""
        members = {name: list(group.members) for name, group in self.groups.items()}
        lapsed = []
        for person in people:
            for name, group in self.groups.items():
                if person.name not in group.members and set(person.groups).intersection(group.provider_groups):
                    members[name].append(person.name)
                    if person.until <= now:
                        lapsed.append(person.name)
        groups = {name: replace(group, members=members[name]) for name, group in self.groups.items()}
        return Roster(groups, self.barred, tuple(lapsed))

    def groups_of(self, reviewer: str) -> list[str]:
        """The reviewer's groups. A group with no members is open to anyone who can reach the ledger."""
        return [name for name, group in self.groups.items() if group.is_open or reviewer in group.members]

    def check_member(self, reviewer: str) -> None:
        if not self.groups_of(reviewer):
            raise StopgoError(
                f"`{reviewer}` is not in the group {' or '.join(self.groups)}. "
                "Members are listed under [reviewers] in stopgo.toml, and sign in with a token."
            )
        if reviewer in self.lapsed:
            raise StopgoError(f"The groups of `{reviewer}` are from a sign-in that has ended. Sign in again.")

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
