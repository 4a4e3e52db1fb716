"""Human review: tickets, who may decide them, how many, and standing grants."""
