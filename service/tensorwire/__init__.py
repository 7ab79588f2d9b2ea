"""Tensor operations over HTTP. See `tensorwire.client` and `tensorwire.engine`."""

__version__ = "0.2.0"
