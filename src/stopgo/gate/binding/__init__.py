"""Checks that the files, columns, channels and people that a policy names exist. A rule on a wrong name never fires."""
