"""How an op is declared.

An op is a pydantic model: its docstring is its manual, its fields are its parameters, and `plan`
checks shapes and says how to compute the result. Routes, schemas and docs derive from that.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from tensorwire.core.arrays import Array, window
from tensorwire.core.dtypes import ALL_DTYPES, DTYPE_NAMES, FLOAT64, DType, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import Box, Shape, unravel
from tensorwire.errors import TensorwireError

# What NumPy's temporary arrays may take for each element of a tile.
_TEMPORARY_BYTES = 64


class Input(NamedTuple):
    name: str
    description: str
    dtypes: tuple[DType, ...] = ALL_DTYPES
    # A list of tensors, which `plan` and `fill` get as their last arguments.
    variadic: bool = False
    # Ids or indices. Every other input of an op must have the same dtype.
    indices: bool = False
    # Takes a view with any strides. Every other input is C-contiguous.
    strided: bool = False


class Operand(NamedTuple):
    """An input as `plan` sees it."""

    dtype: DType
    shape: Shape
    contiguous: bool
    job: Job
    # Gives the elements, if they came with the request. Only for a shape that depends on them.
    load: Callable[[], Array] | None


class Plan(NamedTuple):
    """A result's dtype and shape, and how to get it: `fill(job, out, *inputs)` or `view(x)`.

    `fill` must write every element of `out`, which is C-contiguous and never empty.
    """

    dtype: DType
    shape: Shape
    fill: Callable[..., None] | None = None
    view: Callable[[Array], Array] | None = None
    view_is_contiguous: bool = False
    # Checks the inputs' values where the result is empty, and so `fill` is not called.
    check_if_empty: Callable[..., object] | None = None
    # The most that `fill` allocates: once, and in each thread that works on one of its `tasks`.
    scratch_bytes: int = 0
    task_bytes: int = 0
    tasks: int = 1
    # float32 multiply-adds at full speed, beyond reading and writing each byte once.
    work: float = 0


OPS: dict[str, type["Op"]] = {}


class Op(BaseModel):
    """Subclasses that set `name` are served."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    name: ClassVar[str]
    inputs: ClassVar[tuple[Input, ...]]
    # A whole request body that works.
    example: ClassVar[dict[str, Any]]
    # The codes that its own rules can raise, beyond those that any request can.
    errors: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "name" in vars(cls):
            OPS[cls.name] = cls

    @classmethod
    def description(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "")

    @classmethod
    def summary(cls) -> str:
        return cls.description().partition("\n")[0]

    def plan(self, *operands: Any, **unused: Any) -> Plan:
        """Take an `Operand` for each input. Raise every shape error here, before any work."""
        raise NotImplementedError


def float_result(dtype: DType) -> DType:
    """Floats keep their dtype; integers give float64."""
    return dtype if is_float(dtype) else FLOAT64


def shape_mismatch(detail: str, pointer: str, **context: Any) -> TensorwireError:
    return TensorwireError("SHAPE_MISMATCH", detail, pointer, context)


def broadcast(op: str, a: Shape, b: Shape, what: str = "shapes") -> Shape:
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    for axis, (left, right) in enumerate(pairs):
        if left != right and 1 not in (left, right):
            detail = (
                f"{op}: a and b have the {what} {list(a)} and {list(b)}. Aligned from the right, "
                f"each pair must be equal or hold a 1, but axis {axis} has {left} and {right}."
            )
            raise shape_mismatch(detail, "/b", axis=axis, expected=left, got=right)
    return tuple(right if left == 1 else left for left, right in pairs)


def refuse_overflow(position: int | None, out: Array, box: Box = ()) -> None:
    """Raise for the element at row-major `position`, if there is one, within `out[box]`."""
    if position is not None:
        within = unravel(position, window(out, box).shape)
        index = [i + (part.start or 0) for i, part in zip(within, box, strict=False)] + within[
            len(box) :
        ]
        place = f" at {index}" if index else ""
        detail = f"The result{place} does not fit {DTYPE_NAMES[out.dtype]}; use a wider dtype."
        raise TensorwireError("NUMERIC_OVERFLOW", detail, None, {"index": index})


def tiled_plan(
    dtype: DType, shape: Shape, fill: Callable[..., None], elements: int | None = None
) -> Plan:
    """For NumPy code that works through `elements` (default: the result's) a tile at a time."""
    elements = math.prod(shape) if elements is None else elements
    return Plan(
        dtype,
        shape,
        fill,
        task_bytes=_TEMPORARY_BYTES * min(max(elements, math.prod(shape)), TILE_ELEMENTS),
        tasks=2 * max(elements, math.prod(shape)) // TILE_ELEMENTS + 1,
        work=8 * elements,
    )


def example_tensor(dtype: str, shape: list[int], data: list[Any]) -> dict[str, Any]:
    """The full form, which is the one that the published schema shows."""
    return {"dtype": dtype, "shape": shape, "data": data}
