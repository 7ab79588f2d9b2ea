"""Kernels that fold rows into segments."""
