"""The reviewers and the terms of a ticket, from the policy."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import DEFAULT_GROUP, Group, Roster
from stopgo.core.rules import Rule
from stopgo.core.values import Reason
from stopgo.ledger import tickets
from stopgo.ledger.sign_ins import SignIns
from stopgo.ledger.tickets import RuleCopy, Terms
from stopgo.policy.compiled import Policy
from stopgo.policy.config import Config
from stopgo.policy.settings import settings_at


def roster_for(config: Config, groups: Iterable[str], principal: str) -> Roster:
    declared = config.principals.get(principal)
    barred = (principal, declared.on_behalf_of) if declared and declared.on_behalf_of else (principal,)
    # A group with no members stands for every reviewer whom any group lists.
    everyone = {
        "members": sorted({name for group in config.reviewers.values() for name in group.members}),
        "provider_groups": sorted({name for group in config.reviewers.values() for name in group.provider_groups}),
    }
    named = {name: config.reviewers.get(name, Group()) for name in sorted(set(groups))}
    return Roster(
        {name: replace(group, **everyone) if group.is_open else group for name, group in named.items()}, barred
    )


def current_roster(config: Config, groups: Iterable[str], principal: str, sign_ins: SignIns) -> Roster:
    """The roster, with the people who are members because the identity provider said so."""
    roster = roster_for(config, groups, principal)
    if config.sign_in is None or not any(group.provider_groups for group in roster.groups.values()):
        return roster
    people = [person for person in sign_ins.people() if person.issuer == config.sign_in.issuer]
    return roster.including(people, tickets.now())


def groups_for(reason: Reason, group_of_rule: Mapping[str, str | None]) -> set[str]:
    """The groups that review a reason. An unclear call goes to the groups of the rules that could not be checked."""
    named = [group_of_rule[rule] for rule in reason.unchecked if rule in group_of_rule] or [reason.group]
    return {group or DEFAULT_GROUP for group in named}


def terms_for(policy: Policy, principal: str, reasons: Sequence[Reason]) -> Terms:
    """What a ticket records about its rules and its reviewers, so that a later change to either can be seen."""
    group_of_rule = {rule.id: rule.group for rule in policy.source.rules if rule.defers}
    rules: dict[str, RuleCopy] = {}
    for reason in reasons:
        rule = policy.rule_by_id.get(reason.rule)
        earlier = rules[reason.rule].groups if reason.rule in rules else ()
        groups = tuple(sorted({*earlier, *groups_for(reason, group_of_rule)}))
        if rule:
            rules[reason.rule] = RuleCopy(fingerprint_of(rule, groups), rule.text, groups)
        else:
            unchecked = sorted({name for each in reasons for name in each.unchecked})
            rules[reason.rule] = RuleCopy(jsonio.digest([unchecked, groups]), "", groups)
    groups_needed = [group for rule in rules.values() for group in rule.groups]
    return Terms(rules, roster_for(policy.config, groups_needed or [DEFAULT_GROUP], principal))


def fingerprint_of(rule: Rule, groups: Sequence[str]) -> str:
    """Rewording a rule's advice keeps its approvals. Changing what it says, or who decides, does not."""
    return jsonio.digest([{**rule.tree, "annotations": {"per": rule.per} if rule.per else None}, groups])


def config_at(folder: str) -> Config | None:
    """A policy's settings as they are now, without running its Python. None if they cannot be read."""
    try:
        return settings_at(Path(folder))
    except (OSError, StopgoError):
        return None
