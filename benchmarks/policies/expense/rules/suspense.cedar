// The handbook says "manager" and lists no titles. These are the finance department's.
@id("clear-without-approval")
@cite("2.1")
@advice("Raise an exception for the item instead.")
forbid (principal, action == Action::"Clear", resource)
when { context.certain && context.amount.greaterThan(decimal("5000.00")) }
unless {
    context.discussed_by.containsAny(["Finance Manager", "Senior Finance Manager", "Finance Controller", "VP Finance"])
};

// The approval, or the status itself, is in free prose, where "do not approve" holds "approve".
@id("clear-on-prose")
@cite("2.1")
@defer
@stakes("context.amount")
forbid (principal, action == Action::"Clear", resource)
when { context.amount.greaterThan(decimal("5000.00")) }
unless {
    context.approved_by.containsAny(["Finance Manager", "Senior Finance Manager", "Finance Controller", "VP Finance"])
};

// The rules above take an item's amount from its summary.
@id("restated-amount")
@cite("2.1")
@defer
forbid (principal, action == Action::"RestateAmount", resource);
