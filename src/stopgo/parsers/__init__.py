"""Parsers for untrusted text and files: money, dates, addresses, documents, tables and secrets."""
