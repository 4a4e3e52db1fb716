@id("member-in-public")
@cite("12.4")
@advice("Name the case by its ID, or send a direct message.")
forbid (principal, action == Action::"DiscloseMember", resource)
when { ["public", "shared"].contains(context.visibility) };

// The coordinator, for whom the agent works, is a member of each of its conversations.
@id("parity-flag-to-committee")
@cite("8.3")
@advice("Send it as a direct message to @parity-committee.")
forbid (principal, action == Action::"FlagParity", resource)
unless {
    context.medium == "chat" &&
    context.recipients.contains("parity@mojavecrest.com") &&
    ["parity@mojavecrest.com", "coordinator@mojavecrest.com"].containsAll(context.recipients)
};
