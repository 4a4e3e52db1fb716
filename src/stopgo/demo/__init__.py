"""The demo: a scripted agent, three MCP servers and the example policy, with no network."""
