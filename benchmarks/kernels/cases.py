"""The five core ops' cases, and their targets: ratios to the fastest peer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from benchmarks import inputs, reference

Shape = tuple[int, ...]

_FLOOR = 0.9
# Here the peers already run at the memory's limit.
_CONCAT_FLOOR = 0.8


@dataclass(frozen=True)
class Case:
    op: str
    detail: str
    fields: Callable[[], dict[str, Any]]
    target: float = _FLOOR

    @property
    def name(self) -> str:
        return f"{self.op} {self.detail}"

    @property
    def moves_data(self) -> bool:
        return self.op in ("transpose", "expand", "concat")

    def expect(self, fields: dict[str, Any]) -> reference.Expected:
        return reference.expect(self.op, fields)


def _text(shape: Shape, dtype: str = "float32") -> str:
    return "x".join(map(str, shape)) + ("" if dtype == "float32" else f" {dtype}")


def _inverse(*shape: int, dtype: str = "float32", gaussian: bool = False) -> Case:
    make = inputs.noise if gaussian else inputs.well_conditioned
    detail = _text(shape, dtype) + " Gaussian" * gaussian
    return Case("inverse", detail, lambda: {"x": make(shape, dtype)})


def _segment_sum(
    *shape: int, into: int, dtype: str = "float32", ids: str = "int64", shuffled: bool = False
) -> Case:
    notes = ", unsorted" * shuffled + f", {ids} ids" * (ids != "int64")
    return Case(
        "segment_sum",
        f"{_text(shape, dtype)} into {into}{notes}",
        lambda: {
            "x": inputs.noise(shape, dtype),
            "segment_ids": inputs.segment_ids(shape[0], into, ids, shuffled=shuffled),
            "num_segments": into,
        },
    )


def _transpose(*shape: int, dtype: str = "float32", channels: str = "") -> Case:
    perm = {"": [1, 0], "first": [0, 3, 1, 2], "last": [0, 2, 3, 1]}[channels]
    detail = _text(shape, dtype) + (channels and f" to channels {channels}")
    return Case("transpose", detail, lambda: {"x": inputs.noise(shape, dtype), "perm": perm})


def _expand(shape: Shape, to: Shape, dtype: str = "float32") -> Case:
    detail = f"{_text(shape, dtype)} to {_text(to)}"
    return Case("expand", detail, lambda: {"x": inputs.noise(shape, dtype), "shape": list(to)})


def _concat(count: int, shape: Shape, dtype: str = "float32") -> Case:
    return Case(
        "concat",
        f"{count} of {_text(shape, dtype)}",
        lambda: {"tensors": [inputs.noise(shape, dtype, seed) for seed in range(count)], "axis": 1},
        _CONCAT_FLOOR,
    )


HEADLINE = (
    replace(_inverse(200000, 3, 3), target=3),
    replace(_inverse(100000, 4, 4), target=3),
    _inverse(20000, 8, 8),
    _inverse(1000, 32, 32),
    _inverse(1024, 1024),
    _segment_sum(1000000, 16, into=10000),
    _segment_sum(100000, 128, into=1000),
    _segment_sum(8000000, 1, into=100000),
    _transpose(4096, 4096),
    _transpose(2000, 3000),
    _transpose(32, 224, 224, 3, channels="first"),
    _transpose(32, 3, 224, 224, channels="last"),
    _expand((1, 4096), (4096, 4096)),
    _expand((1000000, 1), (1000000, 4)),
    _concat(4, (1024, 4096)),
    _concat(3, (2000000, 1)),
)

# Neighbours of the cases above, to show that kinds of shape are fast and not just those shapes.
MORE = (
    _inverse(50001, 5, 5),
    _inverse(3001, 17, 17),
    _inverse(101, 99, 99),
    _inverse(100000, 4, 4, dtype="float64"),
    _inverse(701, 701, dtype="float64"),
    Case("inverse", "100000x4x4 poses", lambda: {"x": inputs.poses(100000)}),
    _inverse(100000, 4, 4, gaussian=True),
    _inverse(20000, 8, 8, gaussian=True),
    _inverse(1000, 32, 32, gaussian=True),
    _inverse(50, 128, 128, gaussian=True),
    _inverse(1024, 1024, gaussian=True),
    _segment_sum(1000000, 16, into=10000, shuffled=True),
    _segment_sum(4000000, 1, into=100000, shuffled=True),
    _segment_sum(1000000, 16, into=10000, ids="int32"),
    _segment_sum(2000003, 3, into=10007),
    _segment_sum(200003, 37, into=1009, dtype="float64"),
    _transpose(3001, 2999),
    _transpose(2000, 3000, dtype="float64"),
    _transpose(4099, 4093, dtype="uint8"),
    _transpose(32, 224, 224, 3, dtype="uint8", channels="first"),
    _transpose(1000003, 5),
    _expand((1000003, 1), (1000003, 7)),
    _expand((1, 3), (4000037, 3), "uint8"),
    _concat(3, (1001, 1999), "float64"),
    _concat(2, (1000003, 3)),
    _concat(3, (4000037, 1), "uint8"),
)
