"""The rules that the settings under `[coding]` switch on."""

from msgspec.structs import replace

from stopgo.core.rules import Rule
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.config import Config
from stopgo.policy.toml import Keys, TomlFile

_RULES = {
    "protected_branches": """
@id("protected-branch")
@advice("Work on a branch of your own: `git switch -c NAME && git commit ...`.")
forbid (principal, action == Action::"Exec", resource)
unless { context.protected_branches.isEmpty() };

@id("unknown-branch")
@defer
@advice("Name the branch in the command, or check it out by name first.")
forbid (principal, action == Action::"Exec", resource)
when { context.branches.contains("*") };
""",
    "allowed_packages": """
@id("unlisted-package")
@advice("Use a package that the project already has, or ask the user to allow this one.")
forbid (principal, action in [Action::"Exec", Action::"WriteFile"], resource)
unless { context.unlisted_packages.isEmpty() };

@id("unknown-package")
@defer
@advice("Name each package to the installer, or change the manifest with your editing tool.")
forbid (principal, action in [Action::"Exec", Action::"WriteFile"], resource)
when { context.packages.contains("*") };
""",
    "protect_tests": """
@id("remove-test")
@advice("Mend the code and keep the check. If the check itself is wrong, tell the user.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.test_changes.containsAny(["deleted", "skipped"]) };

@id("weaken-test")
@defer
@advice("Add to the checks with your editing tool, and leave what they already assert.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.test_changes.containsAny(["weakened", "unknown"]) }
unless { context.test_changes.containsAny(["deleted", "skipped"]) };
""",
}


def team_rules(config: Config, toml: TomlFile) -> list[Rule]:
    """Each has the file and the line of its setting."""
    return [rule for rule, _ in _switched_on(config, toml)]


def team_rules_at(config: Config, toml: TomlFile) -> dict[str, Keys]:
    """For each rule's id, the keys of its setting."""
    return {rule.id: keys for rule, keys in _switched_on(config, toml)}


def _switched_on(config: Config, toml: TomlFile) -> list[tuple[Rule, Keys]]:
    coding = config.coding
    is_on = {
        "protected_branches": bool(coding.protected_branches),
        "allowed_packages": coding.allowed_packages is not None,  # An empty list allows nothing new.
        "protect_tests": coding.protect_tests,
    }
    found: list[tuple[Rule, Keys]] = []
    for setting in (name for name in _RULES if is_on[name]):
        keys = ("coding", setting)
        place = toml.problem(keys, "")
        rules, _ = parse_rules(place.file, _RULES[setting])
        found += [(replace(rule, line=place.line), keys) for rule in rules]
    return found
