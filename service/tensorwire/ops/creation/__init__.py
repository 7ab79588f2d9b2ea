"""Ops that make a tensor from their parameters."""
