"""Mail and chat, for a policy's actions.py. See docs/messages.md."""

from stopgo.facts.messages.chat import Chat
from stopgo.facts.messages.mail import Mail
from stopgo.facts.messages.mapped import mapped
from stopgo.facts.messages.paging import pages
from stopgo.facts.messages.routes import on_message
from stopgo.facts.messages.values import Channel, Lookup, Message, Person, Post, Sends

__all__ = ["Channel", "Chat", "Lookup", "Mail", "Message", "Person", "Post", "Sends", "mapped", "on_message", "pages"]
