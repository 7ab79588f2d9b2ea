"""Each language's client: the time of a small and of a large call."""
