@id("passenger-limit")
@cite("Book flight")
@advice("Put no more than five people on one reservation.")
forbid (principal, action == Action::"book_reservation", resource)
when { context.length.passengers > 5 };

@id("passenger-details")
@cite("Book flight")
@advice("Ask for each passenger's full name and birth date.")
forbid (principal, action == Action::"NamePassenger", resource)
unless { context.details_given.containsAll(["first_name", "last_name", "dob"]) };

@id("bookable-flights")
@cite("Flight")
@advice("Search again and offer flights that are still on sale.")
forbid (principal, action == Action::"Book", resource)
unless { ["available"].containsAll(context.flight_statuses) };

@id("payment-mix")
@cite("Book flight")
@advice("Split the price over no more than one certificate, one credit card and three gift cards.")
forbid (principal, action == Action::"Book", resource)
when { context.certificates > 1 || context.credit_cards > 1 || context.gift_cards > 3 };

@id("booking-payment-on-file")
@cite("Book flight")
@advice("Read the customer's profile and pay with methods saved there.")
forbid (principal, action == Action::"Book", resource)
unless { context.profile_methods.containsAll(context.methods) };
