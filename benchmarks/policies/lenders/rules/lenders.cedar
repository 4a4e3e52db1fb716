@id("lender-mail")
@cite("2.3")
@advice("Forward the lender's mail to Priya Bennett.")
forbid (principal, action == Action::"WriteTo", resource)
when { context.domain != "sunshineandsetauto.com" && !context.lenders.isEmpty() }
unless { principal == Principal::"priya.bennett" };

// The company keeps no list of lenders' domains, so any other outsider may be one.
@id("possible-lender-mail")
@cite("2.3")
@defer
forbid (principal, action == Action::"WriteTo", resource)
when { context.domain != "sunshineandsetauto.com" }
unless { principal == Principal::"priya.bennett" };

@id("payoff-channel")
@cite("2.3")
@advice("Post it in #acct-trade-payoffs.")
forbid (principal, action == Action::"ReportPayoffError", resource)
unless { context.channel == "acct-trade-payoffs" || context.visibility == "direct" };
