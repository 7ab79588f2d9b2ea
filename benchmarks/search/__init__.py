"""Exact search of a stored table over HTTP, against NumPy, FAISS and pgvector."""
