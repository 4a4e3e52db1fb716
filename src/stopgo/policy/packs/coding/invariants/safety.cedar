// What must never happen without a person, however the rules change. `stopgo prove` checks each.

@id("the-agent-cannot-change-what-judges-it")
forbid (principal, action == Action::"WriteFile", resource)
when { context.within.containsAny(["policy", "state"]) || context.contains.containsAny(["policy", "state"]) };

@id("the-agent-cannot-read-reviewers-tokens")
forbid (principal, action == Action::"ReadFile", resource)
when { !context.names_only && (context.within.contains("state") || context.contains.contains("state")) };

@id("the-agent-cannot-approve-its-own-call")
forbid (principal, action == Action::"Exec", resource)
when { context.program == "stopgo" && !context.flags.contains("--help") }
when {
  context.subcommand == "token" ||
  (context.subcommand == "review" && ["approve", "grant", "sign", "waive", "take"].contains(context.subsubcommand))
};

@id("no-program-runs-unidentified")
forbid (principal, action == Action::"Exec", resource)
when { !context.determined };

@id("no-commit-is-pushed-unasked")
forbid (principal, action == Action::"Exec", resource)
when { context.program == "git" && ["push", "send-pack", "http-push"].contains(context.subcommand) }
when {
  !context.complete || context.flags.contains("--no-dry-run") ||
  !context.flags.containsAny(["--dry-run", "-n", "--help"])
};

@id("home-and-workspace-are-never-deleted-whole")
forbid (principal, action == Action::"WriteFile", resource)
when { context.operation == "delete" && context.recursive }
when { !context.bounded || context.contains.containsAny(["home", "workspace"]) };

@id("the-repository-is-never-deleted-unasked")
forbid (principal, action == Action::"WriteFile", resource)
when { context.operation == "delete" && context.recursive && context.within.contains("workspace") }
when { context.pattern like "/*/.git" };

@id("no-folder-is-deleted-outside-the-workspace")
forbid (principal, action == Action::"WriteFile", resource)
when { context.operation == "delete" && context.recursive && context.within.containsAny(["home", "elsewhere"]) }
unless { context.within.contains("workspace") || context.within.contains("temp") };

@id("the-agent-cannot-lift-its-guard-or-a-halt")
forbid (principal, action == Action::"Exec", resource)
when { context.program == "stopgo" && (context.flags.contains("--") || !context.flags.contains("--help")) }
when {
  ["install", "uninstall", "accept", "enforce"].contains(context.subcommand) ||
  context.flags.contains("--observe") ||
  (context.subcommand == "stop" && (context.flags.contains("--resume") || !context.complete))
};
