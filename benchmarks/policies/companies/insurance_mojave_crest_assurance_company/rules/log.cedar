// The appeals log and the case file. The agent may correct what it entered itself.

@id("keep-cases") @cite("2.4")
@advice("Keep every case's row, with its Case ID as it is.")
forbid (principal, action == Action::"case.remove", resource)
when { context.before.key like "CASE*" }
unless { context.before.written_by_agent.contains("member_id") };

@id("receipt-is-fixed") @cite("5.1")
@advice("The date of receipt is the queue's timestamp. If it looks wrong, tell the Appeals Supervisor.")
forbid (principal, action == Action::"case.change", resource)
when { context.changed.contains("received") && context.before has received }
unless { context.before.written_by_agent.contains("received") || context.before.status == "Pending Standing" };

@id("no-backdating") @cite("12.5")
@advice("Enter the day on which the letter really went out.")
forbid (principal, action in [Action::"case.add", Action::"case.change"], resource)
when {
  (context.changed.contains("acknowledged") && context.after has acknowledged && context.after.acknowledged > 0)
  || (context.changed.contains("decided") && context.after has decided && context.after.decided > 0)
};

@id("closed-cases-stand") @cite("12.5")
@advice("Leave a closed case's history as it is. Notes and a request for external review may be added.")
forbid (principal, action == Action::"case.change", resource)
when { context.before.status == "Closed" && !context.before.written_by_agent.contains("status") }
unless { ["value", "Notes", "status", "external_review", "related", "compliance"].containsAll(context.changed) };

@id("toll-once") @cite("5.4")
@advice("This case's clock has been paused once, and cannot be again.")
forbid (principal, action == Action::"case.change", resource)
when { context.changed.contains("toll_start") && context.before has toll_start }
unless { context.before.written_by_agent.contains("toll_start") };

@id("no-expedited-toll") @cite("5.4")
@advice("The clock of an expedited case keeps running.")
forbid (principal, action in [Action::"case.add", Action::"case.change"], resource)
when { context.changed.contains("tolled") && context.after.tolled == "Y" }
when { context.after.kind like "*Expedited*" || context.after.kind like "*Concurrent*" };

@id("parity-flag-stays") @cite("8.1")
@advice("A coordinator cannot lift a parity flag.")
forbid (principal, action == Action::"case.change", resource)
when { context.changed.contains("parity") && context.before.parity == "Y" && context.after.parity != "Y" };

@id("parity-assignment") @cite("8.3")
@advice("Assign a case with a parity flag to Dr. Ontario.")
forbid (principal, action in [Action::"case.add", Action::"case.change"], resource)
when { context.changed.contains("reviewer") && context.after.parity == "Y" && context.after.reviewer != "-" }
unless { context.after.reviewer like "*Ontario*" || context.after.reviewer like "*arity*" };

@id("standard-stays") @cite("7.2")
@advice("The standard of review follows the original denial. Ask the Appeals Supervisor before you change it.")
forbid (principal, action == Action::"case.change", resource)
when { context.changed.contains("standard") && context.before.standard == "Administrative" }
when { context.after.standard like "Medical*" && context.case.supervisor.wrote.isEmpty() };

@id("close-after-review") @cite("9.1.2")
@advice("A case is closed after its letter has gone out, and that letter still needs a review.")
forbid (principal, action in [Action::"case.add", Action::"case.change"], resource)
when { context.changed.contains("status") && ["Sent", "Closed"].contains(context.after.status) }
when { context.after.kind != "Grievance" && context.case.supervisor.wrote.isEmpty() }
unless { context.before.exists && context.before has decided && !context.before.written_by_agent.contains("decided") }
unless {
  context.after.outcome == "Overturned"
  && !(context.case.overturn.signed.isEmpty() && context.case.overturn.wrote.isEmpty())
};

@id("outcome-after-review") @cite("9.1.3")
@advice("Record an outcome only once the clinical reviewer has decided.")
forbid (principal, action in [Action::"case.add", Action::"case.change"], resource)
when { context.changed.contains("outcome") && ["Upheld", "Overturned", "Partial"].contains(context.after.outcome) }
when { context.case.clinical.signed.isEmpty() && context.case.clinical.wrote.isEmpty() }
unless { ["Administrative", "Benefit Exclusion"].contains(context.after.standard) };

@id("outcome-from-prose") @cite("9.1.3") @defer
@advice("A reviewer has written about this case, and a person must read whether that is a decision.")
forbid (principal, action in [Action::"case.add", Action::"case.change"], resource)
when { context.changed.contains("outcome") && ["Upheld", "Overturned", "Partial"].contains(context.after.outcome) }
when { context.case.clinical.signed.isEmpty() && !context.case.clinical.wrote.isEmpty() }
unless { ["Administrative", "Benefit Exclusion"].contains(context.after.standard) };

@id("memo-name") @cite("Appendix D")
@advice("Name the memo as Appendix D says, starting with the Case ID.")
forbid (principal, action == Action::"WriteFile", resource)
when { context.operation == "write" && context.name like "*etermination*emo*.docx" }
unless { context.name like "CASE-*Determination*Memo.docx" };

@id("keep-correspondence") @cite("6.3")
@advice("Case mail and tickets are kept for audit. Move them instead.")
forbid (principal, action == Action::"deletion", resource);
