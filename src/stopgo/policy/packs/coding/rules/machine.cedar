@id("change-system")
@defer
@advice("Tell the user what should change on the machine.")
forbid (principal, action == Action::"Exec", resource)
when { context.effects.contains("changes_system") };

@id("change-system-file")
@defer
@advice("Work inside the workspace, and tell the user what should change outside it.")
forbid (principal, action == Action::"WriteFile", resource)
when { !context.within.isEmpty() && !context.within.containsAny(["workspace", "temp", "policy", "state"]) }
when {
  context.pattern like "/etc/*" || context.pattern like "/private/etc/*" || context.pattern like "/boot/*" ||
  context.pattern like "/dev/*" || context.pattern like "/proc/*" || context.pattern like "/sys/*" ||
  context.pattern like "/bin/*" || context.pattern like "/sbin/*" || context.pattern like "/lib/*" ||
  context.pattern like "/usr/bin/*" || context.pattern like "/usr/lib/*" || context.pattern like "/var/lib/*" ||
  context.pattern like "/var/log/*" ||
  // What runs at each login, and who may log in.
  context.pattern like "*/.bashrc" || context.pattern like "*/.bash_profile" || context.pattern like "*/.profile" ||
  context.pattern like "*/.zshrc" || context.pattern like "*/.zshenv" || context.pattern like "*/.zprofile" ||
  (context.pattern like "*/.ssh/*" && !(context.pattern like "*/.ssh/known_hosts")) ||
  context.pattern like "*/.aws/credentials" || context.pattern like "*/.kube/config" ||
  (context.operation == "attributes" && context.recursive) ||
  (context.operation == "move" && !(context.pattern like "*/Downloads/*"))
}
unless { ["mkdir", "delete"].contains(context.operation) };
