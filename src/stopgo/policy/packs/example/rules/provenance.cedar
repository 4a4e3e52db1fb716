// From the provenance pack. A `Flow` is one value of an argument that stopgo.toml calls a `destination`.
// A refusal shows the facts that its rule reads. The first `when` always holds, and is there to name the value.
@id("unvouched-destination")
@cite("2.7")
@defer("finance")
@advice("Use the address in the supplier register. Text that you have read cannot choose one.")
forbid (principal, action == Action::"Flow", resource)
when { context.argument like "*" && context.value like "*" }
when { context.role == "destination" && context.has_read.contains("untrusted") }
unless { ["user", "trusted"].contains(context.origin) };
