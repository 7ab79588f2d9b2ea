"""Which dtype an op runs in, when its operands do not all have the same."""
