"""How much one request may hold."""

MAX_TENSORS = 10_000
MAX_STEPS = 1_000
MAX_ARGUMENTS = 20_000
