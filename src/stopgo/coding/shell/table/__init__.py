"""What programs' subcommands do, as data: `programs.toml`, and a policy's own `[coding.programs]`.

`entries` finds a program's rows and `patterns` matches them. `effects`, `carried` and `installs` each read some of
their columns, and `verbs` guesses at a subcommand that no row lists.
"""
