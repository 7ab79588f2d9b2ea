"""Causal attention: each position takes a weighted mean of the values up to its own."""

scores = queries @ keys.mT / queries.shape[-1] ** 0.5
visible = np.tril(np.ones(scores.shape[-2:], bool))
attended = softmax(np.where(visible, scores, -np.inf), axis=-1) @ values
