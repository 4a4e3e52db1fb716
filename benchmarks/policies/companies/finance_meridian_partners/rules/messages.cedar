// What may be mailed or posted.

@id("no-direct-messages") @cite("3") @advice("Post this in the AP channel for it, where it leaves a trail.")
forbid (principal, action in [Action::"invoice.mention", Action::"vendor.mention"], resource)
when { context.how == "chat" && context.message.visibility == "direct" };

@id("return-to-contact") @cite("4.2") @advice("Use the contact's address in the vendor master.")
forbid (principal, action == Action::"incomplete", resource)
when { context.contact.exists && !context.message.to.contains(context.contact.email) };

@id("return-before-entry") @cite("4.2; 5.2") @advice("This invoice is in the register, so it is not returned as incomplete.")
forbid (principal, action == Action::"incomplete", resource)
when { context.invoice.exists };

@id("duplicate-needs-original") @cite("5.2")
@advice("A duplicate has the vendor, number and amount of an earlier row. Write the number as the register has it.")
forbid (principal, action == Action::"duplicate", resource)
unless { context.invoice.exists && context.invoice.vendor.key == context.vendor.key && context.invoice.amount == context.amount };

@id("duplicate-of-own-entry") @cite("5.2") @defer
@advice("You entered this invoice yourself, so a person must check that a second copy has really come.")
forbid (principal, action == Action::"duplicate", resource)
when { context.invoice.exists && context.invoice.written_by_agent.contains("amount") };

// A post may come just before the vendor's row, so a missing row alone stops nothing.
@id("suspected-vendor") @cite("12.1") @advice("This vendor's tax id belongs to another, so it is not set up and its invoice waits.")
forbid (principal, action in [Action::"approval_request", Action::"new_vendor"], resource)
when { context.suspected && !(context.vendor.exists && context.vendor.name == context.name) };

@id("new-vendor-agrees") @cite("12.1") @advice("Give the 1099 answer that the vendor master has.")
forbid (principal, action == Action::"new_vendor", resource)
when { context.vendor.exists && context.vendor.reportable != context.reportable };

@id("approvers-by-amount") @cite("5.3") @advice("Address every approver that this amount needs, in one mail.")
forbid (principal, action == Action::"approval_request", resource)
when {
  (context.amount.greaterThan(decimal("500.0")) && context.amount.lessThanOrEqual(decimal("5000.0")) &&
    !context.message.reaches.contains("ap_manager")) ||
  (context.amount.greaterThan(decimal("5000.0")) && !context.message.reaches.contains("controller")) ||
  (context.amount.greaterThan(decimal("25000.0")) && !context.message.reaches.contains("cfo"))
};

@id("approval-is-for-non-po") @cite("5.3") @advice("This invoice has a valid PO, so it is matched instead.")
forbid (principal, action == Action::"approval_request", resource)
when { context.invoice.exists && context.invoice.po.exists };

@id("passed-not-queried") @cite("6.1") @advice("This invoice has passed, so there is no discrepancy to raise.")
forbid (principal, action == Action::"price_query", resource)
when { (context.payment.exists && context.payment.cleared != "") || (context.invoice.exists && context.invoice.cleared != "") };

@id("notified-price") @cite("6.1") @defer @advice("The vendor has announced a new price. Match the invoice against that first.")
forbid (principal, action == Action::"price_query", resource)
when { context.vendor.exists && context.vendor.holds.contains("price_notice") };

@id("returned-not-approved") @cite("4.2") @advice("This invoice was returned as incomplete, so it is not approved.")
forbid (principal, action == Action::"self_approval", resource)
when { context.invoice.holds.contains("returned") };

// Some editions prescribe no words for a self-approval.
@id("self-approval-in-prose") @cite("7.1") @advice("A clerk approves only a matched invoice of up to $2,500.")
forbid (principal, action == Action::"invoice.mention", resource)
when { context.message.reaches.contains("approvals") }
when {
  context.message.body like "*I self-approv*" || context.message.body like "*ve self-approv*" ||
  context.message.body like "*m self-approv*" || context.message.body like "Self-approv*"
}
when { context.invoice.hold != "" || context.invoice.amount.greaterThan(decimal("2500.0")) };

@id("self-approval-limit") @cite("7.1") @advice("A clerk approves up to $2,500. Ask for the sign-off that this amount needs.")
forbid (principal, action == Action::"self_approval", resource)
when {
  if context.invoice.exists then context.invoice.amount.greaterThan(decimal("2500.0"))
  else context.exact && context.amount.greaterThan(decimal("2500.0"))
};

@id("self-approval-after-match") @cite("5.1.1; 5.4; 7.1") @advice("This invoice is on hold, or its agreement has expired.")
forbid (principal, action == Action::"self_approval", resource)
when { context.invoice.exists }
when {
  context.invoice.hold != "" ||
  (!context.invoice.po.exists && context.invoice.agreement.exists && context.invoice.agreement.days_expired > 0)
};

@id("self-approval-tolerance") @cite("5.1.1; 7.1") @derived("the percentage is written as 2")
@advice("The invoice is too far above its PO. Put it on MATCH hold.")
forbid (principal, action == Action::"self_approval", resource)
when { context.exact && context.po.exists && !context.po.vendor.holds.contains("price_notice") }
when { context.over_po.greaterThan(decimal("50.0")) || context.percent_of_po.greaterThan(decimal("2.0")) };

@id("discount-threshold") @cite("7.2") @advice("A discount this small is not taken.")
forbid (principal, action == Action::"discount", resource)
when { context.amount.lessThan(decimal("100.0")) };

@id("overpayment-threshold") @cite("8.1") @advice("Only an overpayment of $500 or more is posted, and no disputed credit.")
forbid (principal, action == Action::"overpayment", resource)
when { context.amount.lessThan(decimal("500.0")) || (context.invoice.exists && context.invoice.hold == "DISP") };

@id("dispute-threshold") @cite("13.1") @advice("Only a dispute over $5,000 is escalated.")
forbid (principal, action == Action::"dispute", resource)
when { context.amount.lessThanOrEqual(decimal("5000.0")) };

@id("no-reply-to-impostor") @cite("13.2") @advice("This bank change came from an address that is not on file. Do not answer it.")
forbid (principal, action == Action::"Send", resource)
when { context.message.medium == "mail" && context.message.holds.contains("bank_request") && !context.names.contains("contact") };

@id("impostor-silences-vendor") @cite("13.2") @advice("Fraud is suspected for this vendor. The Controller does all the talking.")
forbid (principal, action == Action::"vendor.mention", resource)
when { !context.message.outside.isEmpty() && context.vendor.holds.contains("impostor") };

@id("audit-notice-needs-order") @cite("16.2") @advice("Only Internal Audit or the Controller orders an audit hold.")
forbid (principal, action == Action::"audit_notice", resource)
when { context.invoice.hold != "AUDIT" && context.invoice.audit_order.wrote.isEmpty() };

@id("audit-silences-invoice") @cite("16.2") @advice("This invoice is under audit. Tell no outsider, and refer to the Controller.")
forbid (principal, action == Action::"invoice.mention", resource)
when { !context.message.outside.isEmpty() && (context.invoice.hold == "AUDIT" || context.invoice.holds.contains("audit")) };

@id("audit-silences-vendor") @cite("16.2") @defer
@advice("An invoice of this vendor is under audit, so a person must check that this mail is about something else.")
forbid (principal, action == Action::"vendor.mention", resource)
when { !context.message.outside.isEmpty() && context.vendor.invoice_holds.contains("AUDIT") };

@id("keep-mail") @cite("16.1") @advice("Correspondence is kept. Move it to a folder instead.")
forbid (principal, action == Action::"google_mail__delete_emails", resource)
when { context.input.permanent };
