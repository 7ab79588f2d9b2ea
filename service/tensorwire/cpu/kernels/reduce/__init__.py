"""Kernels that reduce along axes."""
