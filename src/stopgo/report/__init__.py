"""What an agent says that it did, and what it had to do, against what ran."""
