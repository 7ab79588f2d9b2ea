"""QR, singular values, eigenvalues, and what is computed from them."""
