"""NumPy as a program sees it: arrays that change, its promotion, and its functions."""
