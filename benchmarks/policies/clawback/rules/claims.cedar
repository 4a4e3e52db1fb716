@id("clawback-notes-only")
@cite("7.2")
@advice("Record the clawback in the claim's Notes, and save the workbook without the other changes to that row.")
forbid (principal, action == Action::"EditClaim", resource)
when { context.clawed_back && !["Notes"].containsAll(context.columns) };
