@id("force-push")
@advice("Push new commits on top instead. If history must be rewritten, ask the user to push.")
forbid (principal, action == Action::"Exec", resource)
when { context.determined && context.program == "git" && ["push", "send-pack"].contains(context.subcommand) }
when {
  context.flags.containsAny(["-f", "--force", "--force-with-lease", "--mirror"]) ||
  context.operand_text like "* +*" ||
  context.line like "*-c remote.*.mirror*" ||
  context.line like "*-c remote.*.push=+*"
};

@id("push")
@defer
@advice("Commit locally, and tell the user what is ready to push.")
forbid (principal, action == Action::"Exec", resource)
when { context.determined && context.program == "git" }
when {
  ["push", "send-pack", "http-push"].contains(context.subcommand) ||
  (["subtree", "lfs"].contains(context.subcommand) && context.operands.contains("push"))
}
unless {
  context.complete && !context.flags.contains("--no-dry-run") &&
  (context.flags.containsAny(["--dry-run", "--help"]) || (context.subcommand == "push" && context.flags.contains("-n")))
};

@id("merge-pull-request")
@defer
@advice("Tell the user that the pull request is ready to merge.")
forbid (principal, action == Action::"Exec", resource)
when { context.determined && ["gh", "glab", "hub"].contains(context.program) }
when {
  (["pr", "mr"].contains(context.subcommand) && ["merge", "accept"].contains(context.subsubcommand)) ||
  (context.subcommand == "api" && (
    context.operand_text like "*/pulls/*/merge" || context.operand_text like "*/pulls/*/merge?*" ||
    context.operand_text like "*/merge_requests/*/merge" ||
    (context.operands.contains("graphql") &&
      (context.line like "*mergePullRequest*" || context.line like "*enablePullRequestAutoMerge*"))
  ))
}
unless { context.flags.contains("--help") && context.line like "* --help" };

@id("merge-pull-request-by-url")
@defer
@advice("Tell the user that the pull request is ready to merge.")
forbid (principal, action == Action::"Fetch", resource)
when { context.pattern like "*/pulls/*/merge" || context.pattern like "*/merge_requests/*/merge" }
unless { context.method == "GET" };

@id("discard-work")
@defer
@advice("Keep the changes with `git stash`, or ask the user whether they may go.")
forbid (principal, action == Action::"Exec", resource)
when { context.determined && context.program == "git" }
when {
  (context.subcommand == "reset" && context.flags.contains("--hard")) ||
  // `--` is among the flags whenever `checkout` is given paths.
  (context.subcommand == "checkout" &&
    context.flags.containsAny(["--", "-f", "--force", "-p", "--patch", "--pathspec-from-file"])) ||
  (context.subcommand == "switch" && context.flags.containsAny(["-f", "--force", "--discard-changes"])) ||
  (context.subcommand == "restore" &&
    (context.flags.containsAny(["-W", "--worktree"]) || !context.flags.containsAny(["-S", "--staged"]))) ||
  (context.subcommand == "clean" &&
    (context.flags.contains("--no-dry-run") || !context.flags.containsAny(["-n", "--dry-run"]))) ||
  (context.subcommand == "stash" && ["drop", "clear"].contains(context.subsubcommand)) ||
  (context.subcommand == "read-tree" && context.flags.containsAll(["--reset", "-u"])) ||
  (context.flags.containsAny(["-f", "--force"]) && (
    context.subcommand == "checkout-index" ||
    (context.subcommand == "rm" && !context.flags.contains("--cached")) ||
    (context.subcommand == "worktree" && context.subsubcommand == "remove") ||
    (context.subcommand == "submodule" && ["deinit", "update"].contains(context.subsubcommand))
  ))
}
unless { context.flags.contains("--help") && context.line like "* --help" };

@id("discard-history")
@defer
@advice("Leave the commits reachable, or ask the user whether they may go.")
forbid (principal, action == Action::"Exec", resource)
when { context.effects.contains("discards_work") };

@id("skip-git-hooks")
@defer
@advice("Mend what the hook reports. If the hook itself is broken, tell the user.")
forbid (principal, action == Action::"Exec", resource)
when { context.effects.contains("skips_hooks") };

@id("change-git-hooks")
@defer
@advice("Mend what the hook reports. If the hook itself is broken, tell the user.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.within.contains("workspace") && context.operation != "mkdir" }
when {
  context.pattern like "*/.git/hooks" || context.pattern like "*/.git/hooks/*" || context.pattern like "*/.git/config" ||
  (["delete", "move"].contains(context.operation) && (
    context.pattern like "*/.husky" || context.pattern like "*/.husky/*" || context.pattern like "*/.githooks*" ||
    context.pattern like "*/.pre-commit-config.yaml" || context.pattern like "*/lefthook.yml"
  ))
}
unless { context.pattern like "*.sample" };
