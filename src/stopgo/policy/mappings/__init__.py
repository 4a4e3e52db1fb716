"""Ready mappings: what stopgo knows about the tools of particular servers. See docs/messages.md."""
