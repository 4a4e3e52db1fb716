@id("paper-unless-enrolled") @cite("12.3")
@advice("This address is on no paperless form. Save the letter as a PDF, for the post.")
forbid (principal, action == Action::"EmailLetter", resource)
when { !context.unenrolled.isEmpty() };

// In this edition a request for information comes before the case, so its subject has the member's id.
@id("case-id-in-subject") @cite("12.3")
@advice("Send a new mail whose subject has the Case ID, as the templates do.")
forbid (principal, action == Action::"Send", resource)
when { context.message.medium == "mail" && !context.message.outside.isEmpty() }
when { context.names.contains("case") || (!(context.message.tool like "*reply*") && context.names.contains("member")) }
unless { context.message.is_draft || context.forms.contains("information_request") }
unless { context.message.subject like "*CASE-2*" || context.message.subject like "*Case #*" };

// Only a person can tell whether a form that has come in since is valid.
@id("standing-before-case") @cite("6.1") @defer
@advice("An authorization form was requested for this member. Open and acknowledge no case until a valid one arrives.")
forbid (principal, action == Action::"standing_request.mention", resource)
when {
  (context.how == "row" && context.message.files.contains("appeals_log_master.xlsx"))
  || (!context.message.outside.isEmpty() && context.message.subject like "*Acknowledg*")
};
