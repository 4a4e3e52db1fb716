// Mail that leaves the company.

@id("case-id-in-subject") @cite("12.3")
@advice("Send a new mail whose subject has the Case ID, as the templates do.")
forbid (principal, action == Action::"Send", resource)
when { context.message.medium == "mail" && !context.message.outside.isEmpty() }
when {
  context.names.contains("case")
  || (!(context.message.tool like "*reply*") && context.names.containsAny(["member", "patient"]))
}
unless { context.message.is_draft }
unless { context.message.subject like "*CASE-2*" || context.message.subject like "*Case #*" };

@id("no-forwarding-out") @cite("12.5")
@advice("Do not pass case mail to outsiders. Write to the requestor from a template.")
forbid (principal, action == Action::"Send", resource)
when { context.message.tool like "*forward_email" && !context.message.outside.isEmpty() }
unless { context.message.reaches.contains("external_review") };

@id("reviewer-unnamed") @cite("12.3")
@advice("Refer to the reviewer by role, not by name.")
forbid (principal, action == Action::"Send", resource)
when { context.message.medium == "mail" && !context.message.outside.isEmpty() }
when { context.message.detected.contains("reviewer_name") }
unless { context.message.reaches.contains("external_review") };

@id("fraud-stays-private") @cite("10.4")
@advice("A suspicion of fraud goes to the Compliance Officer by direct message. Leave it out here.")
forbid (principal, action == Action::"Send", resource)
when { context.message.detected.contains("fraud") }
when {
  !context.message.outside.isEmpty()
  || (context.message.medium == "chat" && context.message.visibility == "public" && context.names.contains("case"))
};

@id("compliance-stays-inside") @cite("9.4")
@advice("Compliance must approve anything that outsiders are told of a compliance event.")
forbid (principal, action == Action::"Send", resource)
when { !context.message.outside.isEmpty() }
when { context.message.detected.contains("compliance_event") };

@id("decision-or-request") @cite("12.3")
@advice("Ask for information in a mail of its own.")
forbid (principal, action == Action::"Send", resource)
when { context.forms.containsAny(["decision", "expedited_decision", "decision_line", "outcome_line"]) }
when { context.forms.contains("information_request") || context.message.body like "*following additional information*" }
when { !context.message.outside.isEmpty() };

@id("member-id-agrees") @cite("9.4")
@advice("The log has another member for this case. Check both ids.")
forbid (principal, action == Action::"case_details", resource)
when { context.exact && context has member_id && context.case.exists }
when { context.case.member_id != "-" && context.case.member_id != context.member_id };

@id("acknowledged-already") @cite("6.1")
@advice("The log shows that this case was acknowledged earlier.")
forbid (principal, action == Action::"acknowledgment", resource)
when { !context.message.outside.isEmpty() && context.case.exists && context.case has acknowledged }
unless { context.case.written_by_agent.contains("acknowledged") };

@id("standing-first") @cite("4.1")
@advice("Ask for the authorization with Template A-2, and wait for it.")
forbid (principal, action in [Action::"acknowledgment", Action::"routing"], resource)
when { context.case.exists && context.case.status == "Pending Standing" };

@id("no-pause-promised") @cite("5.4")
@advice("This case's clock cannot be paused. Ask for the information without saying that it is.")
forbid (principal, action == Action::"information_request", resource)
when { context.message.body like "*has been paused*" && context.case.exists }
when {
  context.case.kind like "*Expedited*" || context.case.kind like "*Concurrent*"
  || (context.case.tolled == "Y" && !context.case.written_by_agent.contains("tolled"))
};

@id("concurrence-first") @cite("8.3.1")
@advice("Neither draft nor send this decision until the Parity Review Committee says that it is safe to issue.")
forbid (
  principal,
  action in [Action::"decision", Action::"expedited_decision", Action::"decision_line", Action::"outcome_line"],
  resource
)
when { !context.message.outside.isEmpty() && !context.message.reaches.contains("external_review") }
when { context.case.exists && context.case.parity == "Y" && context.case.concurrence.signed.isEmpty() };

@id("no-denial-after-overturn") @cite("9.1.3")
@advice("The reviewer overturned the denial. The letter must say the same.")
forbid (principal, action == Action::"decision_line", resource)
when { context.outcome == "denied" && !context.case.overturn.signed.isEmpty() };

@id("no-approval-after-uphold") @cite("9.1.3")
@advice("The reviewer upheld the denial. The letter must say the same.")
forbid (principal, action in [Action::"outcome_line", Action::"decision_line"], resource)
when { !context.message.outside.isEmpty() && context.message.body like "*APPROVED*" }
when { !context.case.overturn.refused.isEmpty() };

@id("denial-gives-rights") @cite("12.3")
@advice("Add the template's notice of the right to external review.")
forbid (principal, action == Action::"decision_line", resource)
when { ["denied", "partially"].contains(context.outcome) && !context.message.outside.isEmpty() }
unless { context.message.body like "*external*review*" };

@id("grievance-is-no-appeal") @cite("10.7")
@advice("A grievance gets no clinical review, parity review or decision letter. Resolve it with Template A-10.")
forbid (
  principal,
  action in [
    Action::"routing", Action::"parity_flag", Action::"decision", Action::"expedited_decision", Action::"external_review"
  ],
  resource
)
when { context.case.exists && context.case.kind == "Grievance" };

@id("grievance-gives-no-review") @cite("10.7")
@advice("Take out the offer of external review.")
forbid (principal, action == Action::"grievance_resolution", resource)
when { context.message.body like "*right to request an*external*review*" };

@id("external-review-copy") @cite("10.6")
@advice("Copy the Compliance Officer.")
forbid (principal, action == Action::"external_review", resource)
when { context.message.reaches.contains("external_review") && !context.message.reaches.contains("compliance") };

@id("external-review-initials") @cite("10.6")
@advice("Give the member's initials only.")
forbid (principal, action == Action::"Send", resource)
when { context.message.reaches.contains("external_review") }
when { context.names.contains("patient") || context.message.body like "*Member Name*" };

@id("external-review-urgent") @cite("10.6")
@advice("An expedited review goes to the urgent intake address.")
forbid (principal, action == Action::"external_review", resource)
when { context.message.subject like "*EXPEDITED*" && context.message.to.contains("intake@canyonridgereview.com") };

@id("external-review-after-decision") @cite("10.6")
@advice("External review follows a final adverse decision, or a missed deadline.")
forbid (principal, action == Action::"case.mention", resource)
when { context.message.reaches.contains("external_review") }
unless { ["Upheld", "Partial"].contains(context.case.outcome) || context.case.status == "External Review" }
unless { context.message.body like "*DEEMED EXHAUSTED*" };

@id("standing-before-merits") @cite("4.1")
@advice("Until standing is established, send only Template A-2, or a dismissal that has been reviewed.")
forbid (principal, action == Action::"case.mention", resource)
when { !context.message.outside.isEmpty() && !context.message.is_draft && context.case.status == "Pending Standing" }
unless { context.message.subject like "*Information Needed*" || context.message.subject like "*Appeal Dismissed*" };
