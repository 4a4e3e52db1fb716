@id("basic-economy-flights")
@cite("Modify flight")
@advice("Keep the same flights. While the reservation is in basic economy, only its cabin can change.")
forbid (principal, action == Action::"change_flights", resource)
when { context.reservation.cabin == "basic_economy" && context.flights != context.reservation.flights };

@id("same-trip")
@cite("Modify flight")
@advice("List every flight of the trip in order, kept ones too, between the same airports as before.")
forbid (principal, action == Action::"change_flights", resource)
when { context.flights != context.reservation.flights }
unless {
    context.stops.contains(context.reservation.destination) &&
    context.first.origin == context.reservation.origin &&
    context.last.destination ==
        (if context.reservation.trip_type == "round_trip" then context.reservation.origin else context.reservation.destination)
};

@id("bookable-new-flights")
@cite("Flight")
@advice("Search again and offer flights that are still on sale.")
forbid (principal, action == Action::"list_flight", resource)
unless { context.reservation.flights.contains(context.flight.key) }
unless { context.flight.exists && context.flight.status == "available" };

@id("cabin-after-departure")
@cite("Modify flight")
@advice("Tell the customer that the cabin is fixed once the trip has begun.")
forbid (principal, action == Action::"change_flights", resource)
when { context.cabin != context.reservation.cabin && context.reservation.statuses.containsAny(["flying", "landed"]) };

@id("change-payment")
@cite("Modify flight")
@advice("Ask the customer to pick a credit card or gift card saved in their profile.")
forbid (principal, action == Action::"change_flights", resource)
unless { context.method.exists && ["credit_card", "gift_card"].contains(context.method.source) };

@id("passenger-count-fixed")
@cite("Modify flight")
@advice("Keep the same number of passengers. A transfer will not help with this.")
forbid (principal, action == Action::"change_passengers", resource)
when { context.passengers != context.reservation.passengers };
