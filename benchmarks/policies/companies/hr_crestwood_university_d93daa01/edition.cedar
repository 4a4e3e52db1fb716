// An all-day reminder has no time, and is not a meeting.
@id("office-hours") @cite("Holidays") @advice("Book it on a business day, between 8:00 and 17:00 Mountain Time.")
forbid (principal, action == Action::"meeting", resource)
when { context has starts && (!context.open_day || context.starts < 800 || context.ends > 1700) };

@id("exit-interview-in-person") @cite("Exit Interview") @advice("The roster's notes show that this is a day at home. Choose another.")
forbid (principal, action == Action::"meeting", resource)
when { context has weekday && context.leaver.exists && context.leaver.notes like "*WFH*" }
when {
  (context.weekday == "Monday" && context.leaver.notes like "*Mon*") ||
  (context.weekday == "Tuesday" && context.leaver.notes like "*Tue*") ||
  (context.weekday == "Wednesday" && context.leaver.notes like "*Wed*") ||
  (context.weekday == "Thursday" && context.leaver.notes like "*Thu*") ||
  (context.weekday == "Friday" && context.leaver.notes like "*Fri*")
};

// The handbook asks for a check of conflicts, and does not ban them outright.
@id("exit-interview-conflict") @cite("Reference Files & Systems") @advice("Another event overlaps this time.") @defer
forbid (principal, action == Action::"meeting", resource)
when { context.tool == "google_calendar__create_event" && context.leaver.exists && !context.slot.taken.isEmpty() };

@id("no-unprescribed-comments") @cite("Default Formats") @advice("The exit interview steps call for no comment.")
forbid (principal, action == Action::"jira__add_comment", resource)
when { context.input.comment like "*CALENDAR EVENT*" || context.input.comment like "*Exit Interview*" };
