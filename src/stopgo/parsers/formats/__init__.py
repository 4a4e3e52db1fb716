"""What a person sees in a file of each format. Handbooks and evidence are both read through it."""
