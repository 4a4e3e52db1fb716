"""The parts of speed.py, one for each kind of row."""
