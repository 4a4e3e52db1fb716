"""Holds a policy against a company's own past, and bends that past to show that each rule can fire."""
