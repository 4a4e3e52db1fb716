"""Extracts the text that a person sees in a file of each format. Both handbooks and evidence are read through it."""
