"""k-means: move the given centres to the means of their nearest points, some rounds over."""

for _ in range(rounds):
    labels = cdist(points, centres).argmin(axis=1)
    counts = segment_sum(np.ones_like(labels), labels, len(centres))
    # A centre that has no points stays where it is.
    centres = np.where(counts[:, None] > 0, segment_mean(points, labels, len(centres)), centres)
centres, labels
