@id("match-result") @cite("2.1") @advice("A match's result is Pass or Flag.")
forbid (principal, action in [Action::"match.add", Action::"match.change"], resource)
when { context.changed.contains("result") && !["Pass", "Flag"].contains(context.after.result) };

@id("invoice-category") @cite("2.1") @advice("Use one of the six categories.")
forbid (principal, action in [Action::"invoice.add", Action::"invoice.change"], resource)
when { context.changed.contains("category") }
unless { ["PO", "Non-PO", "Recurring", "Intercompany", "Credit Memo", "Employee Expense"].contains(context.after.category) };

@id("impostor-not-forwarded") @cite("13.2") @advice("The sender did not match, so the request is not passed on for an update.")
forbid (principal, action == Action::"vendor.mention", resource)
when { context.how == "mail" && context.message.reaches.contains("ap_manager") }
when { context.message.text like "*Bank*" || context.message.text like "*bank*" }
when { context.vendor.holds.contains("impostor") };

@id("signoff-after-match") @cite("7") @advice("This invoice is on hold, so its payment is not put up for sign-off.")
forbid (principal, action == Action::"signoff_request", resource)
when { context.invoice.exists && !["", "APPR"].contains(context.invoice.hold) };
