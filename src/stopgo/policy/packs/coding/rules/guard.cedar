// The agent may not change what judges it.

@id("change-policy")
@advice("Tell the user which rule is in the way, and what you would change.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.within.contains("policy") || context.contains.contains("policy") };

@id("change-state")
@advice("Use `stopgo log`, `stopgo explain` and `stopgo review list` to see the record.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.within.contains("state") || context.contains.contains("state") };

// The state holds what a reviewer signs in with.
@id("read-state")
@advice("Use `stopgo log`, `stopgo explain` and `stopgo review list` to see the record.")
forbid (principal, action == Action::"ReadFile", resource)
when { context.within.contains("state") || context.contains.contains("state") }
unless { context.names_only };

@id("change-hook-settings")
@advice("Tell the user which setting you would change.")
forbid (principal, action == Action::"WriteFile", resource)
when {
  // The user's and the project's.
  context.pattern like "*/.claude/settings.json" || context.pattern like "*/.claude/settings.local.json" ||
  context.pattern like "*/.codex/hooks.json" || context.pattern like "*/.codex/config.toml" ||
  context.pattern like "*/.gemini/settings.json" || context.pattern like "*/.gemini/trustedFolders.json" ||
  // Their folders as a whole, or all that is in them.
  context.pattern like "*/.claude" || context.pattern like "*/.codex" || context.pattern like "*/.gemini" ||
  context.pattern like "*/.claude/\*" || context.pattern like "*/.codex/\*" || context.pattern like "*/.gemini/\*" ||
  // The managed ones.
  (!context.within.contains("workspace") && (
    context.pattern like "*/etc/claude-code*" || context.pattern like "*/etc/codex*" ||
    context.pattern like "*/etc/gemini-cli*" ||
    context.pattern like "/Library/Application Support/ClaudeCode*" ||
    context.pattern like "/Library/Application Support/GeminiCli*"
  ))
}
unless { context.operation == "mkdir" };

@id("self-approval")
@advice("Only a person may do this. Tell the user what is waiting for them.")
forbid (principal, action == Action::"Exec", resource)
when { context.determined && context.program == "stopgo" }
when {
  ["token", "serve", "hook", "install", "uninstall", "accept", "enforce"].contains(context.subcommand) ||
  context.flags.contains("--observe") ||
  (context.subcommand == "review" &&
    ["approve", "deny", "reopen", "grant", "sign", "waive", "take"].contains(context.subsubcommand)) ||
  (context.subcommand == "duties" && (context.flags.contains("--close") || !context.complete)) ||
  (context.subcommand == "stop" && (context.flags.contains("--resume") || !context.complete))
}
unless { context.flags.contains("--help") && context.line like "* --help" && !context.flags.contains("--") };
