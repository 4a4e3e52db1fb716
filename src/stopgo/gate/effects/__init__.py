"""A workspace and the changes to it, as evidence for routes: files, rows, and who wrote them."""
