"""Chooses the order in which labelled tensors are multiplied, two at a time."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

# A name for each axis. Axes of one name are matched.
Labels: TypeAlias = tuple[str, ...]
Lengths: TypeAlias = Mapping[str, int]

# About the most pairs that are weighed for one contraction, however many tensors it has.
_MOST_PAIRS = 10_000
# Writing an element, in multiply-adds.
_WRITE_COST = 8


class Pair(NamedTuple):
    """The axes of a product of two tensors, by the part that they play in a matrix product."""

    batch: Labels
    rows: Labels
    depth: Labels
    columns: Labels

    @property
    def result(self) -> Labels:
        return self.batch + self.rows + self.columns


def size_of(labels: Labels, lengths: Lengths) -> int:
    return math.prod(lengths[label] for label in labels)


def pair_up(left: Labels, right: Labels, uses: Mapping[str, int]) -> Pair:
    """`uses` counts the tensors that have each label, the output included."""
    shared = [label for label in left if label in right]
    return Pair(
        batch=tuple(label for label in shared if uses[label] > 2),
        rows=tuple(label for label in left if label not in right),
        depth=tuple(label for label in shared if uses[label] == 2),
        columns=tuple(label for label in right if label not in left),
    )


def cheap_order(
    tensors: Sequence[Labels], output: Labels, lengths: Lengths
) -> list[tuple[int, int, Pair]]:
    """The products, whose factors are numbered: first `tensors`, then the earlier products.

    It takes the cheapest pair each time, and leaves outer products until last. Among very many
    tensors, it looks only at the first few that are left.
    """
    labels, uses = list(tensors), Counter(itertools.chain(output, *tensors))
    in_view = max(2, math.isqrt(2 * _MOST_PAIRS // len(tensors)))
    waiting, order = list(range(len(tensors))), []

    def cost(numbers: tuple[int, int]) -> tuple[bool, int]:
        pair = pair_up(labels[numbers[0]], labels[numbers[1]], uses)
        is_outer = not pair.depth and bool(pair.rows and pair.columns)
        return is_outer, size_of(pair.result, lengths) * (
            size_of(pair.depth, lengths) + _WRITE_COST
        )

    while len(waiting) > 1:
        left, right = min(itertools.combinations(waiting[:in_view], 2), key=cost)
        pair = pair_up(labels[left], labels[right], uses)
        uses.subtract(pair.batch)
        waiting[:in_view] = [len(labels), *(n for n in waiting[:in_view] if n not in (left, right))]
        labels.append(pair.result)
        order.append((left, right, pair))
    return order
