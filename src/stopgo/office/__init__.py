"""A company's records, forms, sign-offs and holds, as stopgo.toml declares them, turned into actions with facts.

`stopgo.policy.office` checks the declarations and generates their rules. This package runs while a call is judged.
"""
