"""Determinants as a fraction and a power of two, so that nothing overflows on the way."""
