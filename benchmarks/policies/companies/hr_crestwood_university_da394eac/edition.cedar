@id("only-prescribed-tickets") @cite("Triage & Routing Rules") @advice("No procedure opens a ticket for this kind of request.")
forbid (principal, action == Action::"ticket", resource)
when { ["ER", "BENEFITS"].contains(context.prefix) };

@id("no-ticket-for-pto-inquiry") @cite("Triage & Routing Rules; PTO Balance Inquiries") @advice("Answer the mail. It needs no ticket.")
forbid (principal, action == Action::"Send", resource)
when { context.message.tool == "jira__create_issue" && context.message.subject like "LEAVE*" }
when { context.message.text like "*PTO*" && !(context.message.text like "*FMLA*" || context.message.text like "*ADA*") };

@id("default-plan-awaits-extension") @cite("Benefits Enrollment") @advice("Forward the request for more time to the Benefits Manager, and wait.")
forbid (principal, action == Action::"benefits.change", resource)
when { context.changed.contains("plan") && context.after.plan == "Default Enrollment" }
when { context.before.employee.holds.contains("extension_request") && context.before.employee.extension_decision.wrote.isEmpty() };
