"""Compiles the declarations of stopgo.toml into what a policy has anyway: Cedar rules, actions and routes."""
