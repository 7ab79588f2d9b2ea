"""Matrix products, and chains of them, as data."""

import math
from typing import NamedTuple

from tensorwire.core.shapes import Shape


class Sizes(NamedTuple):
    """`members` products of `rows` by `depth` and `depth` by `columns`."""

    members: int
    rows: int
    depth: int
    columns: int

    @property
    def factor_elements(self) -> int:
        return self.members * (self.rows + self.columns) * self.depth

    @property
    def result_elements(self) -> int:
        return self.members * self.rows * self.columns

    def count(self, block: "Sizes") -> int:
        """How many blocks cover this."""
        return math.prod(-(-whole // part) for whole, part in zip(self, block, strict=True))


class Link(NamedTuple):
    """One product. Its factors are numbered: first the operands, then earlier links' results."""

    left: int
    right: int
    # The orders in which the factors' axes merge into stacks of matrices.
    left_axes: Shape
    right_axes: Shape
    sizes: Sizes
    shape: Shape
