@id("baseline")
permit (principal, action, resource);

@id("large")
@defer("finance")
forbid (principal, action == Action::"Pay", resource)
when { context.amount > 100 };

@id("cap")
forbid (principal, action == Action::"Pay", resource)
when { context.total > 1000 };
