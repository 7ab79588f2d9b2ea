"""LU and Cholesky factors in float64: small matrices in SIMD lanes, the others on LAPACK."""
