"""`Engine` against NumPy, PyTorch, ONNX Runtime and JAX, each in its own process."""
