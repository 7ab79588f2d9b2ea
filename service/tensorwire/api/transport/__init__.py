"""Moves bytes: plain ASGI as the base, and our own connection as its accelerator."""
