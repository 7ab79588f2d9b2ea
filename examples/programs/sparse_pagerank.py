"""PageRank on a sparse matrix, from links that run from `sources` to `targets`."""

from scipy import sparse

outgoing = np.bincount(sources, minlength=pages)
moves = sparse.csr_array((1 / outgoing[sources], (targets, sources)), shape=(pages, pages))

ranks, change = np.full(pages, 1 / pages), np.inf
while change > tolerance:
    updated = damping * (moves @ ranks)
    # Whoever follows no link, or finds none, goes to any page.
    updated += (1 - updated.sum()) / pages
    ranks, change = updated, np.abs(updated - ranks).sum()
best = np.argsort(-ranks)[:3]
ranks, best
