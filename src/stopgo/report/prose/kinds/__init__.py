"""What each kind of effect is called, and what it holds."""
