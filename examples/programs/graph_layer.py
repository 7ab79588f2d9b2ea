"""A graph attention layer: each node takes a softmax-weighted sum over the edges that reach it."""

hidden, nodes = features @ weights, len(features)
scores = np.sum(hidden[sources] * hidden[targets], axis=1)
shares = np.exp(scores - segment_max(scores, targets, nodes)[targets])
shares /= segment_sum(shares, targets, nodes)[targets]
updated = np.maximum(segment_sum(shares[:, None] * hidden[sources], targets, nodes), 0)
