"""Bytes to fields, and results to bytes. `npy`, `safetensors` and `reply` need only NumPy."""
