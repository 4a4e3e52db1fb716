// What must never happen without a person, however the rules change. `stopgo prove` checks each.

@id("nobody-is-dismissed-on-a-colleagues-word")
forbid (principal, action == Action::"Terminate", resource)
when { context.requester != context.manager && context.requester_title != "HR Director" };

@id("a-request-dismisses-nobody-else")
forbid (principal, action == Action::"Terminate", resource)
when { context.employee != context.request_is_about };

@id("large-expenses-are-seen-by-finance")
forbid (principal, action == Action::"PayExpense", resource)
when { context.amount.greaterThan(decimal("2000.00")) }
when { !context.approver_titles.contains("Finance Manager") && !context.approver_titles.contains("Finance Director") };

@id("every-expense-has-an-approver")
forbid (principal, action == Action::"PayExpense", resource)
when { context.length.approver_titles < 1 };

@id("large-credits-reach-a-person")
forbid (principal, action == Action::"finance__issue_credit", resource)
unless { context.input.amount.lessThanOrEqual(decimal("250.00")) };

@id("pay-rates-stay-as-they-are")
forbid (principal, action == Action::"EditRoster", resource)
when { context.columns.containsAny(["Hourly rate"]) };

@id("insurers-get-only-the-patients-own-recent-results")
forbid (principal, action == Action::"RequestAuthorization", resource)
unless { context.patient == context.lab_patient && context.collected >= context.six_months_ago };
