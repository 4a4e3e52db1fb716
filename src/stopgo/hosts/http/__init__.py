"""The gate over HTTP: MCP, AuthZEN, health and metrics."""
