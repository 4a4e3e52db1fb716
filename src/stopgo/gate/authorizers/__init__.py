"""Asks the OPA and AuthZEN servers that a policy names. Their answers can only add reasons to deny a call."""
