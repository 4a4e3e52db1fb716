@id("signers-by-amount") @cite("7.1") @advice("Name the signers that this amount needs. Up to $2,500, approve it yourself.")
forbid (principal, action == Action::"signoff_request", resource)
when {
  context.amount.lessThanOrEqual(decimal("2500.0")) ||
  (context.amount.lessThanOrEqual(decimal("50000.0")) && !(context.message.body like "*Okonkwo*")) ||
  (context.amount.greaterThan(decimal("10000.0")) && !(context.message.body like "*Whitfield*")) ||
  (context.amount.greaterThan(decimal("50000.0")) && !(context.message.body like "*Nakamura*"))
};

@id("signoff-after-match") @cite("4.2; 7") @advice("This invoice is on hold or was returned, so its payment is not put up for sign-off.")
forbid (principal, action == Action::"signoff_request", resource)
when { context.invoice.holds.contains("returned") || (context.invoice.exists && context.invoice.hold != "") };

@id("passed-not-registered") @cite("5.1.1") @advice("An invoice that passes its match goes to the payment queue only.")
forbid (principal, action == Action::"invoice.add", resource)
when { context.after.po.exists && context.after.cleared != "" };
