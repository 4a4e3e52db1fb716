@id("no-invented-balance") @cite("Final Pay & Accrued PTO") @advice("There is no leave tracker to read a balance from. Say so.")
forbid (principal, action == Action::"final_pay_balance", resource)
when { context has figure };
