@id("delete-outside-workspace")
@advice("Delete folders only inside the workspace or a temporary folder. Ask the user to delete any other.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.operation == "delete" && context.recursive }
when {
  context.contains.contains("home") ||
  (!context.within.isEmpty() && !context.within.containsAny(["workspace", "temp"])) ||
  (context.contains.contains("workspace") && !context.within.contains("workspace"))
};

@id("delete-unknown-folder")
@defer
@advice("Name the folder itself, not a variable or a command's output.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.operation == "delete" && context.recursive && !context.bounded };

// The workspace, all that is in it, or its repository: uncommitted work goes with them.
@id("delete-workspace")
@defer
@advice("Delete only the folders that you mean, by name.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.operation == "delete" && context.recursive && context.within.contains("workspace") }
when {
  context.contains.contains("workspace") ||
  context.pattern like "*/.git" || context.pattern like "*/.git/\*" || context.pattern like "*/.git/objects"
};

@id("delete-file-outside-workspace")
@defer
@advice("Delete files only inside the workspace or a temporary folder. Ask the user about any other.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.operation == "delete" && !context.recursive }
when { !context.within.isEmpty() && !context.within.containsAny(["workspace", "temp", "policy", "state"]) }
unless { context.bounded && context.pattern like "*/.cache/*" };
