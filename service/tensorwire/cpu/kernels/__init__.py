"""Compiled loops, and the code that splits them over threads: arrays in, `out` filled."""
