"""Loads a policy folder, checks it against the tools, and compiles it.

`folder` reads the files, `source` parses them, `catalog` joins them with the tools, and `compiled` runs `validation`
and `checks` to give a `Policy`. `lint` finds the warnings of `stopgo check`.
"""
