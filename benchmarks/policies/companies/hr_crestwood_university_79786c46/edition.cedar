@id("no-onboarding-after-withdrawal") @cite("Offer Rescission")
@advice("This candidate has withdrawn. Forward their mail to the Recruiting Manager, and do no more.")
forbid (principal, action == Action::"candidate.mention", resource)
when { context.candidate.holds.contains("withdrawal") }
unless { context.how == "file" || (context.how == "mail" && context.message.audience.contains("case_handlers")) }
unless { context.how == "chat" && !(context.message.text like "*NEW HIRE*") };
