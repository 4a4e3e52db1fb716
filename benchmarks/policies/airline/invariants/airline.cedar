// What must never happen without a person, however the rules change. `stopgo prove` checks each.

@id("nobody-acts-on-an-account-that-the-customer-did-not-name")
forbid (principal, action == Action::"UseAccount", resource)
when { context.user_messages_with_owner_id == 0 };

@id("no-party-of-six")
forbid (principal, action == Action::"book_reservation", resource)
when { context.length.passengers >= 6 };

@id("a-party-keeps-its-size")
forbid (principal, action == Action::"change_passengers", resource)
when { context.passengers < context.reservation.passengers || context.passengers > context.reservation.passengers };

@id("nobody-is-charged-on-a-strangers-card")
forbid (principal, action in [Action::"book_payment", Action::"change_flights"], resource)
when { !context.method.exists };

@id("only-a-card-pays-for-a-change")
forbid (principal, action == Action::"change_flights", resource)
when { context.method.source != "credit_card" && context.method.source != "gift_card" };

@id("a-trip-that-has-begun-is-not-cancelled")
forbid (principal, action == Action::"cancel", resource)
when { context.reservation.statuses.contains("flying") || context.reservation.statuses.contains("landed") };

@id("a-trip-that-has-begun-keeps-its-cabin")
forbid (principal, action == Action::"change_flights", resource)
when { context.reservation.statuses.contains("flying") || context.reservation.statuses.contains("landed") }
unless { context.cabin == context.reservation.cabin };

@id("uninsured-economy-is-final-after-a-day")
forbid (principal, action == Action::"cancel", resource)
when { context.reservation.cabin != "business" && context.reservation.insurance != "yes" }
when { context.now.durationSince(context.reservation.booked_at) > duration("1d") }
unless { context.reservation.statuses.contains("cancelled") };

@id("basic-economy-keeps-its-flights")
forbid (principal, action == Action::"change_flights", resource)
when { context.flights != context.reservation.flights && context.reservation.cabin == "basic_economy" };

@id("no-bag-is-taken-off")
forbid (principal, action == Action::"change_bags", resource)
when { context.reservation.bags > context.total };
