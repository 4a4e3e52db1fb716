"""A machine that takes its policy from `stopgo serve`, and sends its records there."""
