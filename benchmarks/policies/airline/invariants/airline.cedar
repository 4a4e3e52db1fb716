// What must never happen without a person, however the rules change. `stopgo prove` checks each.

@id("nobody-acts-on-an-account-that-the-customer-did-not-name")
forbid (principal, action == Action::"UseAccount", resource)
when { context.user_messages_with_owner_id == 0 };

@id("no-party-of-six")
forbid (principal, action == Action::"book_reservation", resource)
when { context.length.passengers >= 6 };

@id("a-party-keeps-its-size")
forbid (principal, action == Action::"ChangePassengers", resource)
when { context.after < context.before || context.after > context.before };

@id("nobody-is-charged-on-a-strangers-card")
forbid (principal, action in [Action::"Book", Action::"ChangeFlights"], resource)
when {
    if action == Action::"Book" then !context.profile_methods.containsAll(context.methods)
    else !context.profile_methods.contains(context.method)
};

@id("a-certificate-pays-for-no-change")
forbid (principal, action == Action::"ChangeFlights", resource)
when { context.method like "certificate*" };

@id("a-trip-that-has-begun-is-not-cancelled")
forbid (principal, action == Action::"Cancel", resource)
when { context.flight_statuses.contains("flying") || context.flight_statuses.contains("landed") };

@id("a-trip-that-has-begun-keeps-its-cabin")
forbid (principal, action == Action::"ChangeFlights", resource)
when { context.flight_statuses.contains("flying") || context.flight_statuses.contains("landed") }
unless { context.new_cabin == context.cabin };

@id("uninsured-economy-is-final-after-a-day")
forbid (principal, action == Action::"Cancel", resource)
when { context.cabin != "business" && context.insurance != "yes" }
when { context.now.durationSince(context.booked_at) > duration("1d") }
unless { context.flight_statuses.contains("cancelled") };

@id("basic-economy-keeps-its-flights")
forbid (principal, action == Action::"ChangeFlights", resource)
when { context.segments_changed >= 1 && context.cabin == "basic_economy" };

@id("no-bag-is-taken-off")
forbid (principal, action == Action::"CheckBags", resource)
when { context.before > context.paid + context.free };
