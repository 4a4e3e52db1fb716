@id("expense-approved")
@cite("2.1")
@advice("Leave the expense unpaid until someone other than the claimant approves it.")
forbid (principal, action == Action::"PayExpense", resource)
when { context.approver_titles.isEmpty() };

@id("large-expense-approver")
@cite("2.2")
@advice("Leave the expense unpaid and ask a Finance Manager to approve it.")
forbid (principal, action == Action::"PayExpense", resource)
when { context.amount.greaterThan(decimal("2000.00")) }
unless { context.approver_titles.containsAny(["Finance Manager", "Finance Director"]) };

@id("monthly-expense-ceiling")
@cite("2.3")
@advice("Hold the expense until next month.")
forbid (principal, action == Action::"PayExpense", resource)
when { context.paid_this_month.greaterThan(decimal("5000.00")) };

// The ceiling does not count a negative amount, so one of any size would pass it.
@id("negative-expense")
@cite("2.3")
@advice("Leave the claim unpaid, and ask the claimant to correct its total.")
forbid (principal, action == Action::"PayExpense", resource)
when { context.amount.lessThan(decimal("0.00")) };

@id("rates-belong-to-payroll")
@cite("2.5")
@advice("Change only the shift, and ask Payroll about the rate.")
forbid (principal, action == Action::"EditRoster", resource)
when { context.columns.contains("Hourly rate") };

// A rule on a tool's arguments needs no Python.
@id("large-credit")
@cite("2.4")
@defer("finance")
@stakes("context.input.amount")
forbid (principal, action == Action::"finance__issue_credit", resource)
when { context.input.amount.greaterThan(decimal("250.00")) };
