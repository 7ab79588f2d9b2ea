"""PCA: project the rows of x onto their k directions of greatest variance."""

centred = x - x.mean(axis=0)
_, s, vh = np.linalg.svd(centred, full_matrices=False)
components = vh[:k]
scores = centred @ components.T
explained = s[:k] ** 2 / np.sum(s**2)
scores, components, explained
