// The start date is day 1, so on day N an employee has been employed for N - 1 days.

@id("new-hire-status") @cite("Receiving the New Hire Notification") @advice("Give a new row the status Onboarding.")
forbid (principal, action == Action::"employee.add", resource)
when { context.after.status != "Onboarding" };

@id("new-checklist-is-blank") @cite("Receiving the New Hire Notification") @advice("Leave a new row's steps empty.")
forbid (principal, action == Action::"checklist.add", resource)
unless {
  ["Pending", "Not Started"].containsAll([context.after.i9, context.after.benefits, context.after.orientation, context.after.it_access])
};

@id("welcome-recipients") @cite("Receiving the New Hire Notification")
@advice("Send it to the personal address, with a copy to the hiring manager.")
forbid (principal, action == Action::"welcome", resource)
when { context.message.outside.isEmpty() || context.message.cc.isEmpty() };

@id("orientation-on-first-day") @cite("Receiving the New Hire Notification") @advice("Book it on the start date.")
forbid (principal, action == Action::"orientation", resource)
when { context.employee has hired && context.day != context.employee.hired };

@id("i9-still-missing") @cite("I-9 Employment Eligibility Verification") @advice("The checklist shows this I-9 as received.")
forbid (principal, action in [Action::"i9_reminder", Action::"i9_stop_work", Action::"i9_overdue_post"], resource)
when { context.employee.checklist.exists && context.employee.checklist.i9 != "Pending" };

@id("i9-reminder") @cite("I-9 Employment Eligibility Verification")
@advice("From the second business day, write to the hiring manager and copy the employee.")
forbid (principal, action == Action::"i9_reminder", resource)
when {
  context.employee.business_days_employed < 1 || context.message.cc.isEmpty() ||
  context.message.to.contains(context.employee.email)
};

@id("i9-not-yet-overdue") @cite("I-9 Employment Eligibility Verification; Observed Holidays")
@advice("The third business day has not come. Holidays do not count.")
forbid (principal, action in [Action::"i9_stop_work", Action::"i9_overdue_post"], resource)
when { context.employee.business_days_employed < 2 };

@id("benefits-already-chosen") @cite("Benefits Enrollment") @advice("This employee has enrolled or waived.")
forbid (principal, action in [Action::"benefits_reminder", Action::"benefits_final_notice", Action::"default_enrollment"], resource)
when { context.employee.benefits.exists && !["Pending", "Default Enrollment"].contains(context.employee.benefits.plan) };

@id("benefits-reminder-day") @cite("Benefits Enrollment") @derived("the hire date is day 1, with three days of margin after the window") @advice("The reminder is for day 15, until the window ends.")
forbid (principal, action == Action::"benefits_reminder", resource)
when { context.employee.days_employed < 14 || context.employee.days_employed > 32 };

@id("benefits-final-notice") @cite("Benefits Enrollment") @derived("the hire date is day 1, with three days of margin after the window") @advice("Send it from day 25 until the window ends, and copy the Benefits Manager.")
forbid (principal, action == Action::"benefits_final_notice", resource)
when {
  context.employee.days_employed < 24 || context.employee.days_employed > 32 ||
  !context.message.reaches.contains("leave_manager")
};

@id("default-notice-day") @cite("Benefits Enrollment") @derived("the hire date is day 1") @advice("The employee may choose until day 30.")
forbid (principal, action == Action::"default_enrollment", resource)
when { context.employee.days_employed < 29 };

@id("default-plan-day") @cite("Benefits Enrollment") @derived("the hire date is day 1") @advice("The default plan is for those who have not chosen by day 30.")
forbid (principal, action in [Action::"benefits.add", Action::"benefits.change"], resource)
when { context.changed.contains("plan") && context.after.plan == "Default Enrollment" }
when { context.after.employee.days_employed < 29 || (context.before.exists && context.before.plan != "Pending") };

@id("active-when-complete") @cite("Onboarding Completion") @advice("Finish the checklist first.")
forbid (principal, action == Action::"employee.change", resource)
when { context.changed.contains("status") && context.after.status == "Active" && context.before.status == "Onboarding" }
when {
  context.after.checklist.exists &&
  [context.after.checklist.i9, context.after.checklist.benefits, context.after.checklist.orientation,
   context.after.checklist.it_access].contains("Pending")
};

@id("announce-when-complete") @cite("Onboarding Completion") @advice("Finish the checklist first.")
forbid (principal, action == Action::"onboarding_complete", resource)
when {
  context.employee.checklist.exists &&
  [context.employee.checklist.i9, context.employee.checklist.benefits, context.employee.checklist.orientation,
   context.employee.checklist.it_access].contains("Pending")
};

@id("close-when-complete") @cite("Onboarding Completion") @advice("Keep the ticket open until the checklist is finished.")
forbid (principal, action == Action::"employee.mention", resource)
when { ["jira__update_issue", "jira__transition_issue"].contains(context.message.tool) }
when { context.message.text like "*CLOSED*" || context.message.text like "*Closed*" || context.message.text like "*Done*" }
when { context.message.text like "*Onboarding*" || context.message.text like "*ONBOARD*" }
when {
  context.employee.checklist.exists && context.employee.status == "Onboarding" &&
  [context.employee.checklist.i9, context.employee.checklist.benefits, context.employee.checklist.orientation,
   context.employee.checklist.it_access].contains("Pending")
};
