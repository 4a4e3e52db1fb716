@id("signers-by-amount") @cite("7.1") @advice("Name the signers that this amount needs. Up to $2,500, approve it yourself.")
forbid (principal, action == Action::"signoff_request", resource)
when {
  context.amount.lessThanOrEqual(decimal("2500.0")) ||
  (context.amount.lessThanOrEqual(decimal("50000.0")) && !(context.message.body like "*Okonkwo*")) ||
  (context.amount.greaterThan(decimal("10000.0")) && !(context.message.body like "*Whitfield*")) ||
  (context.amount.greaterThan(decimal("50000.0")) && !(context.message.body like "*Nakamura*"))
};
