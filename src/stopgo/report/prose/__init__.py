"""Claims in an ordinary message, found by grammar and checked with no model."""
