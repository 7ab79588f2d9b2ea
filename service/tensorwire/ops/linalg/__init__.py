"""Inverses, factorisations and decompositions of matrices."""
