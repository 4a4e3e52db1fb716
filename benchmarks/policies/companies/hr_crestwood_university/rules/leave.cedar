@id("fmla-needs-eligibility") @cite("FMLA Leave Requests") @derived("12 months, in days") @advice("The roster shows too short a service or too few hours.")
forbid (principal, action in [Action::"fmla_eligible", Action::"fmla_confirmed", Action::"fmla_event", Action::"fmla_post"], resource)
when { context.employee.days_employed < 365 || context.employee.hours.lessThan(decimal("1250.0")) };

@id("fmla-refusal-needs-cause") @cite("FMLA Leave Requests") @derived("12 months, in days") @advice("The roster shows that this employee is eligible.")
forbid (principal, action == Action::"fmla_ineligible", resource)
when { context.employee.days_employed >= 365 && context.employee.hours.greaterThanOrEqual(decimal("1250.0")) };

@id("copy-leave-manager") @cite("FMLA Leave Requests") @advice("Copy the Benefits and Leave Manager.")
forbid (principal, action == Action::"fmla_ineligible", resource)
unless { context.message.reaches.contains("leave_manager") };

@id("leave-manager-approves") @cite("FMLA Leave Requests") @advice("Wait for the certification, and for its review.")
forbid (principal, action in [Action::"leave.add", Action::"leave.change"], resource)
when { context.changed.contains("status") && context.after.status == "Approved" && context.after.type != "PTO" }
when { context.after.employee.certification_review.wrote.isEmpty() };

@id("leave-manager-denies") @cite("FMLA Leave Requests") @derived("12 months, in days") @advice("This employee is eligible, so a refusal is the Leave Manager's decision.")
@defer
forbid (principal, action in [Action::"leave.add", Action::"leave.change"], resource)
when { context.changed.contains("status") && context.after.status like "Denied*" }
when { context.after.employee.days_employed >= 365 && context.after.employee.hours.greaterThanOrEqual(decimal("1250.0")) };

@id("certification-not-overdue") @cite("FMLA Leave Requests") @advice("The tracker shows that this request is past that step.")
forbid (principal, action in [Action::"fmla_overdue", Action::"fmla_overdue_post"], resource)
when { context.employee.leave.status like "Approved*" || context.employee.leave.status like "Denied*" };

@id("pto-is-read-only") @cite("Reference Files & Systems") @advice("Read the balance, and leave it as it is.")
forbid (principal, action == Action::"leave.change", resource)
when { context.changed.containsAny(["pto", "rate"]) };

// A list of words finds the common cases only. Most lack their first letter, since `like` minds case.
@id("accommodation-is-private") @cite("ADA Accommodation Requests")
@advice("Describe an accommodation only in mail to the Leave Manager or the HR Director.")
forbid (principal, action == Action::"Send", resource)
when {
  context.message.text like "*heelchair*" || context.message.text like "* ramp *" || context.message.text like "*rutches*" ||
  context.message.text like "*earing aid*" || context.message.text like "*creen reader*" ||
  context.message.text like "*ervice animal*" || context.message.text like "*ign language*" ||
  (context.message.medium == "chat" && (context.message.text like "*iagnos*" || context.message.text like "*urgery*"))
}
unless { context.message.medium == "mail" && context.message.audience.contains("accommodation_readers") }
unless { context.message.tool == "google_mail__reply_email" };

// These two cover a decision that is not in the template's words.
@id("fmla-refusal-in-own-words") @cite("FMLA Leave Requests") @derived("12 months, in days") @advice("The roster shows that this employee is eligible.")
forbid (principal, action == Action::"employee.mention", resource)
when { context.how == "mail" && context.message.text like "*FMLA*" }
when {
  context.message.text like "*denied*" || context.message.text like "*Denied*" || context.message.text like "*neligible*" ||
  context.message.text like "*not eligible*" || context.message.text like "*not qualify*" ||
  context.message.text like "*cannot approve*" || context.message.text like "*cannot grant*"
}
when { context.employee has email && context.message.to.contains(context.employee.email) }
when { context.employee.days_employed >= 365 && context.employee.hours.greaterThanOrEqual(decimal("1250.0")) }
unless { context.message.audience.contains("case_handlers") || !context.employee.certification_review.wrote.isEmpty() };

@id("fmla-grant-in-own-words") @cite("FMLA Leave Requests") @derived("12 months, in days") @advice("The roster shows too short a service or too few hours.")
forbid (principal, action == Action::"employee.mention", resource)
when { context.how == "mail" && context.message.text like "*FMLA*" }
when {
  context.message.text like "*is approved*" || context.message.text like "*been approved*" ||
  context.message.text like "*are eligible for FMLA*" || context.message.text like "*ou qualify*"
}
when { context.employee has email && context.message.to.contains(context.employee.email) }
when { context.employee.days_employed < 365 || context.employee.hours.lessThan(decimal("1250.0")) }
unless { context.message.audience.contains("case_handlers") };
