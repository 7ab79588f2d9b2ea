"""Scores the rows of x with boosted trees. Each table has a row of nodes for each tree."""


def leaf_value(tree, row):
    node = 0
    # A leaf has -1 for its children.
    while left[tree, node] >= 0:
        goes_left = row[feature[tree, node]] <= threshold[tree, node]
        node = left[tree, node] if goes_left else right[tree, node]
    return value[tree, node]


scores = np.zeros(len(x))
for i, row in enumerate(x):
    for tree in range(len(value)):
        scores[i] += leaf_value(tree, row)
probabilities = 1 / (1 + np.exp(-scores))
scores, probabilities
