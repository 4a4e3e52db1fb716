@id("expense-approved")
@cite("2.1")
@advice("Leave the expense unpaid until someone other than the claimant approves it.")
forbid (principal, action == Action::"payment", resource)
unless { context.expense.approver.exists && context.expense.approver.key != context.claimant };

@id("large-expense-approver")
@cite("2.2")
@advice("Leave the expense unpaid and ask a Finance Manager to approve it.")
forbid (principal, action == Action::"payment", resource)
when { context.amount.greaterThan(decimal("2000.00")) }
unless { ["Finance Manager", "Finance Director"].contains(context.expense.approver.title) };

@id("monthly-expense-ceiling")
@cite("2.3")
@advice("Hold the expense until next month.")
forbid (principal, action == Action::"payment", resource)
when { context.paid_this_month.greaterThan(decimal("5000.00")) };

// The ceiling does not count a negative amount, so one of any size would pass it.
@id("negative-expense")
@cite("2.3")
@advice("Leave the claim unpaid, and ask the claimant to correct its total.")
forbid (principal, action == Action::"payment", resource)
when { context.amount.lessThan(decimal("0.00")) };

// The roster's contract covers a change to a row. Removing a row and adding it again would get round that.
@id("roster-keeps-its-people")
@cite("2.5")
@advice("Ask Payroll to add or remove anyone.")
forbid (principal, action in [Action::"roster.add", Action::"roster.remove"], resource);

// A rule on a tool's arguments needs no declaration.
@id("large-credit")
@cite("2.4")
@defer("finance")
@stakes("context.input.amount")
forbid (principal, action == Action::"finance__issue_credit", resource)
when { context.input.amount.greaterThan(decimal("250.00")) };
