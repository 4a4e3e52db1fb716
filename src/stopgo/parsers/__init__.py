"""Readers of other people's text and files: money, dates, addresses, documents, tables and secrets."""
