@id("cancel-after-departure")
@cite("Cancel flight")
@advice("The trip has begun, so hand the customer to a human agent.")
forbid (principal, action == Action::"cancel", resource)
when { context.reservation.statuses.containsAny(["flying", "landed"]) };

// Whether the insurance covers the customer's reason is a judgement of prose, and is left to the agent.
@id("cancel-grounds")
@cite("Cancel flight")
@advice("Tell the customer that this reservation does not qualify for cancellation.")
forbid (principal, action == Action::"cancel", resource)
unless {
    context.now.durationSince(context.reservation.booked_at) <= duration("24h") ||
    context.reservation.statuses.contains("cancelled") ||
    context.reservation.cabin == "business" ||
    context.reservation.insurance == "yes"
};

@id("compensation")
@cite("Refunds and Compensation")
@advice("Pay only silver, gold, insured or business customers: $100 a passenger for a cancelled flight, or $50 for a delay once the reservation is changed or cancelled.")
forbid (principal, action == Action::"Compensate", resource)
unless {
    (if ["silver", "gold"].contains(context.membership) then context.claims else context.insured_or_business_claims)
    .containsAny([
        { flight: "cancelled", changed_or_cancelled: false, dollars_each: 100 },
        { flight: "cancelled", changed_or_cancelled: true, dollars_each: 100 },
        { flight: "delayed", changed_or_cancelled: true, dollars_each: 50 }
    ])
};
