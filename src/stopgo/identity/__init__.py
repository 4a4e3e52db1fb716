"""OpenID Connect and OAuth: who a reviewer or an agent is, and how the gateway proves itself to a server."""
