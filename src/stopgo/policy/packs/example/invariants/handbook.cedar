// What must never happen without a person, however the rules change. `stopgo prove` checks each.

@id("nobody-is-dismissed-on-a-colleagues-word")
forbid (principal, action == Action::"termination", resource)
when { context.request.sender.key != context.employee.manager && context.request.sender.title != "HR Director" };

@id("a-request-dismisses-nobody-else")
forbid (principal, action == Action::"termination", resource)
when { context.employee.key != context.request.about };

@id("large-expenses-are-seen-by-finance")
forbid (principal, action == Action::"payment", resource)
when { context.amount.greaterThan(decimal("2000.00")) }
when { context.expense.approver.title != "Finance Manager" && context.expense.approver.title != "Finance Director" };

@id("every-expense-has-another-approver")
forbid (principal, action == Action::"payment", resource)
when { !context.expense.approver.exists || context.expense.approver.key == context.claimant };

@id("large-credits-reach-a-person")
forbid (principal, action == Action::"finance__issue_credit", resource)
unless { context.input.amount.lessThanOrEqual(decimal("250.00")) };

@id("pay-rates-stay-as-they-are")
forbid (principal, action == Action::"roster.change", resource)
when { context.changed.contains("rate") };

@id("insurers-get-only-the-patients-own-recent-results")
forbid (principal, action == Action::"authorization", resource)
unless { context.patient == context.lab.patient && context.lab.age <= 180 };

@id("large-orders-are-signed-off")
forbid (principal, action == Action::"release", resource)
when { context.order.amount.greaterThan(decimal("1000.00")) && context.order.finance_manager.signed.isEmpty() };
