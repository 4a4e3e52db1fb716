"""The benchmark's mail and Slack servers, from [mappings] in stopgo.toml."""

from stopgo.messages import mapped

mail = mapped("google_mail", "mail")
chat = mapped("slack", "chat")
