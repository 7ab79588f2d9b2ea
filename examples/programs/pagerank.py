"""PageRank, repeated until it settles. links[i, j] is the weight of the link from page i to j."""

pages = len(links)
outgoing = links.sum(axis=1, keepdims=True)
# From a page that has no links, a reader goes to any page.
moves = np.where(outgoing > 0, links / np.where(outgoing > 0, outgoing, 1), 1 / pages)

ranks = np.full(pages, 1 / pages)
rounds, change = 0, np.inf
while change > tolerance:
    if rounds == max_rounds:
        raise RuntimeError(f"The ranks still change by {change:.1e} after {rounds} rounds.")
    updated = damping * (ranks @ moves) + (1 - damping) / pages
    change = np.abs(updated - ranks).sum()
    ranks = updated
    rounds += 1
ranks, rounds
