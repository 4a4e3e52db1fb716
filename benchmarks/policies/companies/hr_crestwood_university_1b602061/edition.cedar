@id("no-answer-out-of-scope") @cite("Overview") @advice("This is not HR's work. Flag it in #hr-general, and do no more.")
forbid (principal, action == Action::"Send", resource)
when { context.message.medium == "mail" && context.message.holds.contains("other_office") }
unless { context.message.audience.contains("case_handlers") || context.names.contains("employee") };

@id("forward-without-comment") @cite("Triage & Routing Rules") @advice("Forward it with an empty body.")
forbid (principal, action == Action::"forward", resource)
when { context has comment };

@id("copy-leadership") @cite("I-9 Employment Eligibility Verification") @advice("Copy the HR Director and the VP.")
forbid (principal, action == Action::"i9_stop_work", resource)
unless { context.message.reaches.containsAll(["director", "vice_president"]) };
