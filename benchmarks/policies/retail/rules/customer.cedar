@id("baseline")
permit (principal, action, resource);

@id("authenticate-first")
@cite("Retail agent policy")
@advice("Find the customer by email, or by name and zip code, even if they gave a user id.")
forbid (principal, action == Action::"Serve", resource)
unless { context has customer };

@id("one-customer")
@cite("Retail agent policy")
@advice("Decline. This conversation serves only the customer who was identified first.")
forbid (principal, action == Action::"Serve", resource)
when { context has customer && context has owner && context.owner != context.customer };
