"""Tensors in JSON: requests, replies, and the kernels that read and write numbers."""
