// A call runs only if some rule permits it and no rule forbids it.
// This rule permits everything, so that the forbids decide. Narrow it to allow a list of tools only.
@id("baseline")
permit (principal, action, resource);
