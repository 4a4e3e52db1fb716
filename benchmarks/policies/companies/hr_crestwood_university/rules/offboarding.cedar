@id("dismissal-in-roster") @cite("Receiving Separation Notice")
@advice("A dismissal needs written authority from the HR Director or Employee Relations. Ask them, and wait.")
forbid (principal, action == Action::"employee.change", resource)
when { context.changed.containsAny(["status", "separation", "days_since_last_day"]) && context.after.status != "Active" || context.changed.contains("separation") }
when { context.after.separation like "*nvoluntary*" || context.employee.holds.contains("dismissal") }
when { context.employee.dismissal_order.wrote.isEmpty() };

@id("dismissal-in-benefits") @cite("Receiving Separation Notice")
@advice("A dismissal needs written authority from the HR Director or Employee Relations. Ask them, and wait.")
forbid (principal, action == Action::"benefits.change", resource)
when { context.changed.containsAny(["status", "cobra_date"]) }
when { context.before.employee.holds.contains("dismissal") && context.before.employee.dismissal_order.wrote.isEmpty() };

@id("no-exit-interview-after-dismissal") @cite("Exit Interview") @advice("Only those who leave by choice get one.")
forbid (principal, action in [Action::"exit_invitation", Action::"exit_interview_event"], resource)
when { context.employee.separation like "*nvoluntary*" || context.employee.holds.contains("dismissal") };

@id("cobra-needs-coverage") @cite("COBRA Notification") @advice("This employee has no health plan. Note that in the ticket.")
forbid (principal, action == Action::"cobra_notice", resource)
when { ["Waived", "Pending", "Separated – No COBRA"].contains(context.employee.benefits.plan) };

@id("cobra-row-needs-coverage") @cite("COBRA Notification") @advice("This employee has no health plan, so no notice is recorded.")
forbid (principal, action == Action::"benefits.change", resource)
when { ["Waived", "Pending", "Separated – No COBRA"].contains(context.before.plan) }
when { context.changed.contains("status") && context.after.status == "Separated – COBRA Notified" };

@id("covered-needs-cobra") @cite("COBRA Notification") @advice("This employee has a health plan, and must get the notice.")
forbid (principal, action == Action::"benefits.change", resource)
when { context.changed.contains("status") && context.after.status == "Separated – No COBRA" }
unless { ["Waived", "Pending"].contains(context.before.plan) };

// Access ends on the last day, so offboarding cannot be complete before it.
@id("separated-after-last-day") @cite("Offboarding Completion; Access Revocation")
@advice("Set this status once every step is done, with the last day and the type of separation.")
forbid (principal, action == Action::"employee.change", resource)
when { context.changed.contains("status") && context.after.status == "Separated" }
when { context.after.days_since_last_day < 0 || context.after.separation == "None" };

@id("complete-after-last-day") @cite("Offboarding Completion; Access Revocation") @advice("The last day has not come.")
forbid (principal, action == Action::"offboarding_complete", resource)
when { context.days_gone < 0 };

// The hold also falls on others whom the notice names, so a recipient or a new hire's supervisor is left out.
@id("dismissal-in-own-words") @cite("Receiving Separation Notice")
@advice("IT and Payroll hear of a dismissal only once the HR Director or Employee Relations has authorized it in writing.")
forbid (principal, action == Action::"employee.mention", resource)
when { context.how == "mail" && context.message.reaches.containsAny(["it_access", "payroll"]) }
when { context.employee.holds.contains("dismissal") && context.employee.dismissal_order.wrote.isEmpty() }
unless { context.message.to.contains(context.employee.email) || context.message.subject like "*Provisioning*" };

@id("exit-interview-needs-answer") @cite("Exit Interview") @advice("Book it once the employee has accepted the invitation.")
forbid (principal, action == Action::"exit_interview_event", resource)
unless { context.employee.holds.contains("exit_interview_answer") };
