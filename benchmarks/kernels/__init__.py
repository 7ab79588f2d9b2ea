"""`Engine.run` against NumPy, PyTorch and ONNX Runtime, each in its own process."""
