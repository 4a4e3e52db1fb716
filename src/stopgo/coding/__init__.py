"""What a coding agent's calls do: shell lines and the hosts' own tools, as Exec, ReadFile, WriteFile and Fetch."""
