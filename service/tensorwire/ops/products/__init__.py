"""Products beyond `matmul`. All but `cross` are contractions of labelled axes."""
