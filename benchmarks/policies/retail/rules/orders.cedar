// Changing or exchanging items moves an order to another status, so these two rules also allow each only once.
@id("order-pending")
@cite("Cancel pending order; Modify pending order")
@advice("Tell the customer that this order is past changing. Changing its items locks it, so do that last.")
forbid (principal, action == Action::"change_order", resource)
unless { context.order.status == "pending" };

@id("order-delivered")
@cite("Return delivered order; Exchange delivered order")
@advice("Tell the customer that an order takes one return or exchange, and only after it has arrived.")
forbid (principal, action == Action::"send_back", resource)
unless { context.order.status == "delivered" };

@id("cancel-reason")
@cite("Cancel pending order")
@advice("Ask whether the order is 'no longer needed' or was 'ordered by mistake'. If neither, decline.")
forbid (principal, action == Action::"cancel_pending_order", resource)
unless { ["no longer needed", "ordered by mistake"].contains(context.input.reason) };
