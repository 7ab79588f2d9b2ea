"""Inverses, solutions, determinants and Cholesky factors of square matrices.

Each op tries a fast method that also estimates its own error: `gauss_jordan` for inverses, and
`factoring` for the rest. What that cannot vouch for goes to `refining` or to exact arithmetic.
docs/accuracy.md says what is promised, and where each threshold comes from.
"""
