// Free bags for each passenger, in the first two rules: a part for the membership plus a part for the cabin.
//
//            basic economy  economy  business
//   regular        0           1        2
//   silver         1           2        3
//   gold           2           3        4

@id("bags-undercharged")
@cite("Book flight")
@advice("Count every bag beyond the free allowance in nonfree_baggages.")
forbid (principal, action in [Action::"book_bags", Action::"change_bags"], resource)
when {
    context.paid < 0 ||
    context.free > 0 && context.free > context.passengers * (
        (if context.user.membership == "gold" then 2 else if context.user.membership == "silver" then 1 else 0) +
        (if context.cabin == "business" then 2 else if context.cabin == "economy" then 1 else 0)
    )
};

@id("bags-overcharged")
@cite("Book flight")
@advice("Use up the free allowance of all passengers before charging for a bag.")
forbid (principal, action in [Action::"book_bags", Action::"change_bags"], resource)
when {
    context.paid > 0 && context.free < context.passengers * (
        (if context.user.membership == "gold" then 2 else if context.user.membership == "silver" then 1 else 0) +
        (if context.cabin == "business" then 2 else if context.cabin == "economy" then 1 else 0)
    )
};

@id("bags-removed")
@cite("Modify flight")
@advice("Tell the customer that bags already on the reservation stay on it.")
forbid (principal, action in [Action::"book_bags", Action::"change_bags"], resource)
when { context.total < (if action == Action::"change_bags" then context.reservation.bags else 0) };
