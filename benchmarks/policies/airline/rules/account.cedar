@id("baseline")
permit (principal, action, resource);

@id("user-gave-id")
@cite("Book flight; Modify flight; Cancel flight")
@advice("Ask the customer for their user id, and act only on that account.")
forbid (principal, action == Action::"UseAccount", resource)
when { context.user_messages_with_owner_id == 0 };
