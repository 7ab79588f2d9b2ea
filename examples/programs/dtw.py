"""Dynamic time warping: the cheapest way to pair the points of two series, keeping their order."""

cost = np.full((len(a) + 1, len(b) + 1), np.inf)
cost[0, 0] = 0
for i in range(len(a)):
    for j in range(len(b)):
        cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])

# Walk back from the last pair, always to the cheapest of the three before it.
i, j = len(a), len(b)
pairs = []
while i > 0 and j > 0:
    pairs.append((i - 1, j - 1))
    both, only_a, only_b = cost[i - 1, j - 1], cost[i - 1, j], cost[i, j - 1]
    if both <= min(only_a, only_b):
        i, j = i - 1, j - 1
    elif only_a <= only_b:
        i -= 1
    else:
        j -= 1

distance, path = cost[-1, -1], np.array(pairs[::-1])
distance, path
