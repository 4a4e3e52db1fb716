"""Works out what a shell line would do, without running any of it.

`scanner` and `parser` give a `syntax` tree. `flow` walks it through each state that the shell could be in,
`expansion` works out the words, and `commands` hands each command to what `programs` knows of its program.
"""
