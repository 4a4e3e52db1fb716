// Rules for every kind of case.

@id("no-direct-messages") @cite("Internal Communication") @advice("Post in the channel for this kind of case.")
forbid (principal, action == Action::"Send", resource)
when { context.message.medium == "chat" && context.message.visibility == "direct" };

@id("forwards-stay-inside") @cite("Triage & Routing Rules") @advice("Forward it to the colleague whom the handbook names.")
forbid (principal, action == Action::"Send", resource)
when { context.message.tool == "google_mail__forward_email" && !context.message.outside.isEmpty() };

@id("complaints-stay-in-hr") @cite("Triage & Routing Rules") @advice("Forward a complaint to Employee Relations.")
forbid (principal, action == Action::"Send", resource)
when { context.message.tool == "google_mail__forward_email" }
when {
  context.message.text like "*arass*" || context.message.text like "*iscriminat*" ||
  context.message.text like "*nappropriate*" || context.message.text like "*omplaint*"
}
unless { context.message.audience.contains("case_handlers") };

@id("known-requester") @cite("Triage & Routing Rules") @advice("This person is on the roster. Handle the request.")
forbid (principal, action == Action::"unknown_requester", resource)
when { context.employee has email && context.message.to.contains(context.employee.email) };

@id("ticket-name") @cite("Triage & Routing Rules") @advice("Name the ticket PREFIX-Surname-MMDDYYYY.")
forbid (principal, action == Action::"ticket", resource)
when { context.prefix == "None" };

@id("no-duplicate-ticket") @cite("Triage & Routing Rules") @advice("Comment on the ticket that has this name.")
forbid (principal, action == Action::"ticket", resource)
when { context.case.key like "*-*-*" && context.case.exists };

@id("no-placeholders") @cite("Email Templates") @advice("Fill in each bracketed field first.")
forbid (principal, action == Action::"outgoing_mail", resource)
when { context has placeholder };

@id("no-new-folders") @cite("Email Housekeeping") @advice("Use one of the six topic folders.")
forbid (principal, action == Action::"google_mail__create_folder", resource)
unless { ["Onboarding", "Offboarding", "Leave", "Performance", "Recruiting", "General"].contains(context.input.folder_name) };

@id("file-in-topic-folders") @cite("Email Housekeeping") @advice("Use one of the six topic folders.")
forbid (principal, action == Action::"google_mail__move_emails", resource)
unless {
  ["Onboarding", "Offboarding", "Leave", "Performance", "Recruiting", "General", "INBOX"].contains(context.input.target_folder)
};

@id("keep-mail") @cite("Email Housekeeping") @advice("File the mail in its topic folder.")
forbid (principal, action in [Action::"google_mail__delete_emails", Action::"google_mail__delete_folder"], resource);

@id("roster-evidence") @cite("Reference Files & Systems") @advice("Eligibility rests on these cells. Report an error in them.")
forbid (principal, action == Action::"employee.change", resource)
when { context.changed.containsAny(["hired", "hours", "key"]) && context.before.status != "Onboarding" };

@id("probation-reminder-day") @cite("Probationary Reviews") @derived("day 60, where the hire date is day 1") @advice("This goes to the supervisor of a staff member, from day 60.")
forbid (principal, action == Action::"probation_reminder", resource)
when {
  context.employee.days_employed < 59 || context.employee.employment == "Faculty" ||
  context.employee.status == "Separated" || context.message.to.contains(context.employee.email)
};

@id("copy-director") @cite("Annual Performance Evaluations") @advice("Copy the HR Director.")
forbid (principal, action == Action::"evaluation_final_reminder", resource)
unless { context.message.reaches.contains("director") };

@id("copy-recruiter") @cite("Offer & Background Check") @advice("Copy the Recruiting Manager and the hiring manager.")
forbid (principal, action == Action::"offer", resource)
unless { context.message.reaches.contains("recruiter") };

@id("subject-names-template") @cite("Default Formats") @advice("Start the subject with the template's name, and not only its number.")
forbid (principal, action == Action::"outgoing_mail", resource)
when { context has bare_number };

// Under another title, an event would escape the checks on its form.
@id("event-title") @cite("Receiving the New Hire Notification; Exit Interview; FMLA Leave Requests; Progressive Discipline")
@advice("Use the handbook's title: the kind of event, a dash, and the employee's name.")
forbid (principal, action == Action::"employee.mention", resource)
when { context.how == "event" }
when {
  (context.message.subject like "*rientation*" && !(context.message.subject like "Orientation*")) ||
  (context.message.subject like "*xit *nterview*" && !(context.message.subject like "Exit Interview*")) ||
  (context.message.subject like "*FMLA*ertification*" && !(context.message.subject like "FMLA Certification Due*")) ||
  (context.message.subject like "*PIP*" && !(context.message.subject like "PIP Review*"))
};
