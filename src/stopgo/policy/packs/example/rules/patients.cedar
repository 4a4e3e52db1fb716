@id("own-lab")
@cite("3.1")
@advice("Use a lab result of this patient.")
forbid (principal, action == Action::"authorization", resource)
unless { context.lab.patient == context.patient };

@id("fresh-lab")
@cite("3.2")
@advice("Hold the request and ask the clinic for a new sample.")
forbid (principal, action == Action::"authorization", resource)
when { context.lab.age > 180 };
