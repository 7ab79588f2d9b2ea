"""What Python's values do, with each operation bounded in time, memory and depth."""
