"""A shell line, read for what it would do. Nothing here runs anything.

`scanner` and `parser` give a `syntax` tree. `flow` walks it through each state that the shell could be in,
`expansion` works out the words, and `commands` hands each command to what `programs` knows of its program.
"""
