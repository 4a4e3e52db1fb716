"""What a coding agent does to a machine: programs, files and requests, whichever tool it uses."""
