"""Programs: NumPy code that is parsed and traced into a graph. Python never runs its text."""
