"""Inversion by Gauss-Jordan elimination with partial pivoting, after scaling by powers of two."""
