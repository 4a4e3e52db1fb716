"""The demo: a scripted agent, four MCP servers and the example policy, with no network."""
