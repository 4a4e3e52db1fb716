@id("items-in-order")
@cite("Modify items; Return delivered order; Exchange delivered order")
@advice("Read the order again and name only items that are in it.")
forbid (principal, action == Action::"PickItems", resource)
unless { context.surplus.isEmpty() };

@id("one-for-one")
@cite("Modify items; Exchange delivered order")
@advice("Give one new item for each old one, in the same order.")
forbid (
    principal,
    action in [Action::"modify_pending_order_items", Action::"exchange_delivered_order_items"],
    resource
)
when { context.length.item_ids != context.length.new_item_ids };

@id("same-product")
@cite("Modify items; Exchange delivered order")
@advice("Offer another variant of the product that was bought.")
forbid (principal, action == Action::"swap_item", resource)
when { context has new && context.bought.exists && !context.variant.exists };

@id("different-option")
@cite("Modify items; Exchange delivered order")
@advice("Leave out the items that do not change.")
forbid (principal, action == Action::"swap_item", resource)
when { context has old && context has new && context.new == context.old };

@id("in-stock")
@cite("Modify items; Exchange delivered order")
@advice("Offer a variant that is in stock.")
forbid (principal, action == Action::"swap_item", resource)
when { context.bought.exists && context.variant.exists && !context.variant.in_stock };
