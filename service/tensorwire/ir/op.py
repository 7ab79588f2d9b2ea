"""The op contract.

An op is a pydantic model: its docstring is its manual, and its fields are its parameters. Routes,
schemas and docs derive from that. It is a `Primitive`, which has a kernel; a `View`, which only
looks at memory in another way; or a `tracer.Composite`, which is made of other ops.
"""

import enum
import inspect
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import ALL_DTYPES, DType
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.request.fields import RESULT, TENSOR_LIST


class Input(NamedTuple):
    name: str
    description: str
    dtypes: tuple[DType, ...] = ALL_DTYPES
    # As ids and conditions do. All the other inputs of an op must have one dtype.
    own_dtype: bool = False
    # Takes a view with any strides. Every other input is C-contiguous.
    strided: bool = False
    # May be left out, and then the op gets one argument fewer. Only the last input can be.
    optional: bool = False

    @property
    def variadic(self) -> bool:
        """A list of tensors, which is the op's last input."""
        return self.name == TENSOR_LIST


class Untyped(enum.Enum):
    """What numbers with no dtype are to an op. `ops/untyped.py` gives them a dtype by this."""

    # They become elements of the result, and must fit its dtype.
    ELEMENT = enum.auto()
    # They are computed with, in a wider dtype if the other operand's would damage them.
    OPERAND = enum.auto()
    # The same, in an op that refuses a float result that overflows.
    FACTOR = enum.auto()
    # The same, in an op that turns integers into floats anyway.
    FLOAT_OPERAND = enum.auto()
    COMPARAND = enum.auto()


class Kernel(NamedTuple):
    """How a step is computed, and at what cost. It holds no data, since plans are reused.

    `fill(job, *results, *inputs)` must write every element of the results, which are C-contiguous.
    """

    fill: Callable[..., None]
    # Called as `(job, *inputs)` in place of `fill` where every result is empty.
    check_if_empty: Callable[..., object] | None = None
    # The most that `fill` allocates: once, and in each thread that works on one of its `tasks`.
    scratch_bytes: int = 0
    task_bytes: int = 0
    tasks: int = 1
    # float32 multiply-adds at full speed, beyond reading and writing each byte once.
    work: float = 0


OPS: dict[str, type["Op"]] = {}


class Op(BaseModel):
    """Subclasses that set `name` are served; the others are parts of composites and programs."""

    # Most ops are never used by a given server, and building each validator would slow its start.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    name: ClassVar[str]
    inputs: ClassVar[tuple[Input, ...]] = ()
    outputs: ClassVar[tuple[str, ...]] = (RESULT,)
    untyped: ClassVar[Untyped] = Untyped.ELEMENT
    # A whole request body that works.
    example: ClassVar[dict[str, Any]]
    # The codes that its own rules can raise, beyond those that any request can.
    errors: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "name" in vars(cls) and OPS.setdefault(cls.name, cls) is not cls:
            raise TypeError(f"{OPS[cls.name].__module__} already declares the op {cls.name!r}")

    @classmethod
    def description(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "")

    @classmethod
    def summary(cls) -> str:
        return cls.description().partition("\n")[0]

    @classmethod
    def label(cls) -> str:
        """What messages call it."""
        return getattr(cls, "name", None) or cls.__name__.strip("_").lower()

    @classmethod
    def places(cls, count: int) -> Iterator[tuple[Input, str]]:
        """The input that each of `count` arguments is for, and its JSON pointer."""
        for position, input_ in enumerate(cls.inputs):
            if input_.variadic:
                yield from ((input_, f"/{input_.name}/{i}") for i in range(count - position))
            elif position < count or not input_.optional:
                yield input_, f"/{input_.name}"

    @property
    def key(self) -> Hashable:
        """Equal for ops that do the same. `repr` tells 1 from True, and 0.0 from -0.0."""
        try:
            return type(self), repr(self.__dict__)
        except ValueError:  # Python writes a very long integer only in hexadecimal.
            return type(self), repr([hex(v) if type(v) is int else [v] for _, v in self])

    def preferred_dtype(self, suggested: DType) -> DType:
        """The dtype for inputs of which none has one, given what their values suggest."""
        return suggested


class Primitive(Op):
    # Its result is its first input, changed in places. `fill(job, out, *other inputs)` finds that
    # input in `out`, which is the same memory if nothing else needs it.
    overwrites: ClassVar[bool] = False

    def infer(self, *specs: Any, **unused: Any) -> TensorSpec | tuple[TensorSpec, ...]:
        """Each output's dtype and shape, from each input's. Raise every shape error here."""
        raise NotImplementedError

    def changes_nothing(self, *specs: Any, **unused: Any) -> bool:
        """Whether the result is the first input as it is, so that no step is needed."""
        return False

    def lower(self, *specs: Any, **unused: Any) -> Kernel:
        """Choose the kernel, for inputs that `infer` has accepted."""
        raise NotImplementedError


class View(Primitive):
    """It has no kernel: the planner copies the view if a later step needs it contiguous."""

    def view(self, x: Array, shape: Shape) -> Array:
        """`x` seen as the result, whose shape is given and is not empty. Never reads `x`."""
        raise NotImplementedError
