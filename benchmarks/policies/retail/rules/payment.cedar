@id("payment-on-file")
@cite("User; Modify payment; Modify items; Exchange delivered order")
@advice("Ask the customer to pick a payment method saved in their profile.")
forbid (principal, action == Action::"charge", resource)
unless { context.method.exists };

@id("gift-card-balance")
@cite("Modify payment; Modify items; Exchange delivered order")
@advice("The gift card is short. Ask for another payment method.")
forbid (principal, action in [Action::"PayDifference", Action::"switch_payment"], resource)
when { context has balance && context.amount.greaterThan(context.balance) };

@id("different-payment")
@cite("Modify payment")
@advice("The order is already paid this way. Ask for another method, or leave it.")
forbid (principal, action == Action::"switch_payment", resource)
when { context.method_id == context.order.paid_with };

@id("refund-destination")
@cite("Return delivered order")
@advice("Refund to the method that paid for the order, or to one of the customer's gift cards.")
forbid (principal, action == Action::"refund", resource)
unless { context.method_id == context.order.paid_with || context.method.exists && context.method.source == "gift_card" };
