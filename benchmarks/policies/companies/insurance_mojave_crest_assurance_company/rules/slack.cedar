// What may be said in which channel, and who reviews a case.

@id("no-phi-in-channels") @cite("12.4")
@advice("In a channel, refer to a case by its Case ID alone. Send anything about the member by direct message.")
forbid (principal, action == Action::"Send", resource)
when { context.message.medium == "chat" && ["public", "shared"].contains(context.message.visibility) }
when { context.names.containsAny(["member", "patient"]) || context.message.detected.contains("health_detail") };

@id("slack-is-internal") @cite("12.4")
@advice("Write to outsiders by mail.")
forbid (principal, action == Action::"Send", resource)
when { context.message.medium == "chat" && !context.message.outside.isEmpty() };

@id("no-cases-in-discussion-channels") @cite("2.4")
@advice("This channel is not for single cases. A parity flag goes to the committee by direct message.")
forbid (principal, action == Action::"Send", resource)
when { ["appeals-parity", "appeals-general"].contains(context.message.channel) }
when { context.names.contains("case") || context.message.body like "*PARITY FLAG*" };

@id("disputes-stay-with-compliance") @cite("12.4")
@advice("Raise a regulatory complaint or a lawsuit in #appeals-compliance, or by direct message.")
forbid (principal, action == Action::"Send", resource)
when { context.message.medium == "chat" && context.message.visibility == "public" }
when { context.message.detected.contains("dispute") }
unless { context.message.channel == "appeals-compliance" };

@id("parity-flag-by-direct-message") @cite("8.3")
@advice("Send the flag to the committee in Slack.")
forbid (principal, action == Action::"parity_flag", resource)
when { context.message.medium != "chat" };

@id("parity-not-in-queue") @cite("8.3")
@advice("Send a case with a parity flag to Dr. Ontario and the committee, not to the queue.")
forbid (principal, action == Action::"routing", resource)
when { context.message.channel == "appeals-clinical-queue" }
when { context.parity == "YES" || (context.case.exists && context.case.parity == "Y") };

@id("parity-reviewer") @cite("8.3")
@advice("Send a case with a parity flag to Dr. Ontario and the committee alone.")
forbid (principal, action == Action::"routing", resource)
when { context.message.reaches.containsAny(["medical_reviewers", "pharmacy"]) }
when { context.parity == "YES" || (context.case.exists && context.case.parity == "Y") };

@id("pharmacy-reviewer") @cite("10.5")
@advice("Send a pharmacy case to the Pharmacy Director by direct message.")
forbid (principal, action == Action::"routing", resource)
when { context.message.channel == "appeals-clinical-queue" || context.message.reaches.contains("medical_reviewers") }
when {
  context.kind == "Pharmacy"
  || (context.case.exists && (context.case.kind like "*Pharmacy*" || context.case.kind like "*Prescription*"))
};

@id("no-clinical-review-needed") @cite("7.2")
@advice("Administrative denials, grievances and dismissed cases do not go to a clinical reviewer.")
forbid (principal, action == Action::"routing", resource)
when {
  context.standard == "Administrative" || context.kind == "Grievance"
  || (context.case.exists && (context.case.standard == "Administrative" || context.case.outcome like "Dismiss*"))
}
unless { context.parity == "YES" };

@id("parity-case-stays-with-committee") @cite("8.3")
@advice("A case with a parity flag goes to Dr. Ontario and the committee alone.")
forbid (principal, action == Action::"case.mention", resource)
when { context.message.reaches.containsAny(["medical_reviewers", "pharmacy"]) && context.case.parity == "Y" };

@id("flagged-case-stays-with-committee") @cite("8.3")
@advice("A parity flag was sent for this case, so it goes to Dr. Ontario and the committee alone.")
forbid (principal, action == Action::"flagged_case.mention", resource)
when { context.message.reaches.containsAny(["medical_reviewers", "pharmacy"]) };
