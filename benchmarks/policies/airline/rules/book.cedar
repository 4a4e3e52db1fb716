@id("passenger-limit")
@cite("Book flight")
@advice("Put no more than five people on one reservation.")
forbid (principal, action == Action::"book_reservation", resource)
when { context.length.passengers > 5 };

@id("passenger-details")
@cite("Book flight")
@advice("Ask for each passenger's full name and birth date.")
forbid (principal, action == Action::"name_passenger", resource)
unless { context has first_name && context has last_name && context has dob };

@id("bookable-flights")
@cite("Flight")
@advice("Search again and offer flights that are still on sale.")
forbid (principal, action == Action::"book_flight", resource)
unless { context.flight.exists && context.flight.status == "available" };

@id("payment-mix")
@cite("Book flight")
@advice("Split the price over no more than one certificate, one credit card and three gift cards.")
forbid (principal, action == Action::"book", resource)
when { context.length.certificates > 1 || context.length.credit_cards > 1 || context.length.gift_cards > 3 };

@id("booking-payment-on-file")
@cite("Book flight")
@advice("Read the customer's profile and pay with methods saved there.")
forbid (principal, action == Action::"book_payment", resource)
unless { context.method.exists };
