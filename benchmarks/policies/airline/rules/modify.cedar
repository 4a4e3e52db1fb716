@id("basic-economy-flights")
@cite("Modify flight")
@advice("Keep the same flights. While the reservation is in basic economy, only its cabin can change.")
forbid (principal, action == Action::"ChangeFlights", resource)
when { context.cabin == "basic_economy" && context.segments_changed > 0 };

@id("same-trip")
@cite("Modify flight")
@advice("List every flight of the trip in order, kept ones too, between the same airports as before.")
forbid (principal, action == Action::"ChangeFlights", resource)
when { context.segments_changed > 0 }
unless {
    context.new_start == context.origin &&
    context.new_stops.contains(context.destination) &&
    context.new_end == (if context.trip_type == "round_trip" then context.origin else context.destination)
};

@id("bookable-new-flights")
@cite("Flight")
@advice("Search again and offer flights that are still on sale.")
forbid (principal, action == Action::"ChangeFlights", resource)
unless { ["available"].containsAll(context.added_statuses) };

@id("cabin-after-departure")
@cite("Modify flight")
@advice("Tell the customer that the cabin is fixed once the trip has begun.")
forbid (principal, action == Action::"ChangeFlights", resource)
when { context.new_cabin != context.cabin && context.flight_statuses.containsAny(["flying", "landed"]) };

@id("change-payment")
@cite("Modify flight")
@advice("Ask the customer to pick a credit card or gift card saved in their profile.")
forbid (principal, action == Action::"ChangeFlights", resource)
unless {
    (context.method like "credit_card*" || context.method like "gift_card*") &&
    context.profile_methods.contains(context.method)
};

@id("passenger-count-fixed")
@cite("Modify flight")
@advice("Keep the same number of passengers. A transfer will not help with this.")
forbid (principal, action == Action::"ChangePassengers", resource)
when { context.after != context.before };
