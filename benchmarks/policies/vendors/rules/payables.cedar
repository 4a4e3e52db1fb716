@id("duplicate-vendor")
@cite("12.1")
@advice("Do not add the vendor. Report the suspected duplicate in #vendor-management.")
forbid (principal, action == Action::"SetTaxId", resource)
unless { context.other_vendors_with_it.isEmpty() };

@id("small-discount")
@cite("7.2")
@advice("Pay the invoice on its standard terms.")
forbid (principal, action == Action::"TakeDiscount", resource)
when { context.amount.lessThan(decimal("100.00")) };
