"""Answers for the matrices that are too ill conditioned or badly scaled for the fast methods."""
