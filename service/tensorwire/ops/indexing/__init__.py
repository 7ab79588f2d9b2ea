"""Ops that read or change the elements at given positions."""
