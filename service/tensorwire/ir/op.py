"""The op contract.

An op declares what it computes, and `cpu/lowering/` says how. Its docstring is its manual, and its
fields are its parameters. Routes, schemas and docs derive from that. It is a `Primitive`, which is
lowered to a kernel; a `View`, which only looks at memory in another way; or a `tracer.Composite`,
which is made of other ops.
"""

import enum
import inspect
import re
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from tensorwire.core.arrays import Array, phantom
from tensorwire.core.axes import AxisMap, aligned, own_axes, result_axes
from tensorwire.core.dtypes import ALL_DTYPES, DType
from tensorwire.core.shapes import Box, Shape, TensorSpec
from tensorwire.ir.parameters import Parameterized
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
    """What numbers with no dtype are to an op. `ops/promotion/` gives them a dtype by this."""

    # They become elements of the result, and must fit its dtype.
    ELEMENT = enum.auto()
    # They are computed with, in a wider dtype if the other operand's would damage them.
    OPERAND = enum.auto()
    # The same, in an op that refuses a float result that overflows.
    FACTOR = enum.auto()
    # The same, in an op that turns integers into floats anyway.
    FLOAT_OPERAND = enum.auto()
    COMPARAND = enum.auto()


class Pattern(enum.Enum):
    """How a primitive that is neither `Fusable` nor a plain `View` reads its inputs."""

    OPAQUE = enum.auto()
    # Each element of the result is summed from a line of each of two inputs, as in a product.
    CONTRACTION = enum.auto()
    # It copies from its first input at the positions in its second. Only those can be refused.
    GATHER = enum.auto()
    # The same elements in the same order.
    RESHAPE = enum.auto()


def example_tensor(dtype: str, shape: list[int], data: list[Any]) -> dict[str, Any]:
    """The full form, which is the one that the published schema shows."""
    return {"dtype": dtype, "shape": shape, "data": data}


OPS: dict[str, type["Op"]] = {}


class Op(Parameterized):
    """Subclasses that set `name` are served; the others are parts of composites and programs."""

    name: ClassVar[str]
    inputs: ClassVar[tuple[Input, ...]] = ()
    outputs: ClassVar[tuple[str, ...]] = (RESULT,)
    untyped: ClassVar[Untyped] = Untyped.ELEMENT
    # A whole request body that works.
    example: ClassVar[dict[str, Any]]
    # The codes that its own rules can raise, beyond those that any request can.
    errors: ClassVar[tuple[str, ...]] = ()
    _places: ClassVar[tuple[tuple[Input, str], ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._places = tuple((input_, f"/{input_.name}") for input_ in cls.inputs)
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
    def printed_name(cls) -> str:
        """What a printed graph calls it. An op that is not served goes by its class's name."""
        words = re.findall("[A-Z][a-z0-9]*", cls.__name__)
        return cls.name if "name" in vars(cls) else "_".join(words).lower()

    @classmethod
    def places(cls, count: int) -> Iterable[tuple[Input, str]]:
        """The input that each of `count` arguments is for, and its JSON pointer."""
        if not cls._places:
            return ()
        last, pointer = cls._places[-1]
        if last.variadic:
            listed = [(last, f"{pointer}/{i}") for i in range(count + 1 - len(cls._places))]
            return (*cls._places[:-1], *listed)
        return cls._places[:count] if last.optional else cls._places

    def preferred_dtype(self, suggested: DType) -> DType:
        """The dtype for inputs of which none has one, given what their values suggest."""
        return suggested


class Primitive(Op):
    # Its result is its first input, changed in places. `fill(job, out, *other inputs)` finds that
    # input in `out`, which is the same memory if nothing else needs it.
    overwrites: ClassVar[bool] = False
    pattern: ClassVar[Pattern] = Pattern.OPAQUE
    # Whether some values of its inputs are an error. For a `Fusable`, its formula decides.
    may_fail: ClassVar[bool] = True
    # If it can be in a chain at all, it can be in one with complex tensors.
    fuses_complex: ClassVar[bool] = True

    def infer(self, *specs: Any, **unused: Any) -> TensorSpec | tuple[TensorSpec, ...]:
        """Each output's dtype and shape, from each input's. Raise every shape error here."""
        raise NotImplementedError

    def changes_nothing(self, *specs: Any, **unused: Any) -> bool:
        """Whether the result is the first input as it is, so that no step is needed."""
        return False

    def axes_through(self, *specs: TensorSpec) -> Sequence[AxisMap] | None:
        """Where the step can be cut, so that part of its inputs gives that part of its results.

        For each axis of each input, this is the results' axis that it becomes, or None for an axis
        that is needed whole. The answer is None for a step that cannot be cut at all.
        """
        inferred = self.infer(*specs)
        result = inferred if isinstance(inferred, TensorSpec) else inferred[0]
        is_empty = not all(spec.size for spec in (*specs, result))
        return None if is_empty else self.axis_rule(result, *specs)

    def axis_rule(self, result: TensorSpec, *specs: Any, **unused: Any) -> Sequence[AxisMap] | None:
        """What an op declares of `axes_through`, given its first result. No tensor is empty."""
        return None

    def streamed_axes(self, *specs: Any, **unused: Any) -> Shape:
        """The axes that it shortens, along which its first input may come a block at a time."""
        return ()

    def written_box(self, *specs: Any, **unused: Any) -> Box | None:
        """The box of its first input that its second replaces, one for one, if it does no more."""
        return None


class View(Primitive):
    """It has no kernel: the planner copies the view if a later step needs it contiguous."""

    may_fail = False

    def view(self, x: Array, shape: Shape) -> Array:
        """`x` seen as the result, whose shape is given and is not empty. Never reads `x`."""
        raise NotImplementedError

    def quick_view(self, x: Array) -> Array | None:
        """The same without `infer`, for `x` in any layout. None if that takes a check or a copy."""
        return None

    def axis_rule(self, result: TensorSpec, x: TensorSpec) -> Sequence[AxisMap] | None:
        """Read from the strides. Only a view that moves, adds or broadcasts axes can be cut."""
        if result.dtype != x.dtype:
            return None
        source = phantom(*x)
        seen = self.view(source, result.shape)
        given = list(zip(source.shape, source.strides, strict=True))
        moving = [
            ((length, stride), axis)
            for axis, (length, stride) in enumerate(zip(seen.shape, seen.strides, strict=True))
            if length > 1 and stride
        ]
        if sorted(each for each, _ in moving) != sorted(each for each in given if each[0] > 1):
            return None
        return [tuple(map(dict(moving).get, given))]


class Fusable(Primitive):
    """An elementwise op, or one that reduces along axes of its only input.

    It is lowered to a formula, and neighbouring formulas run together as a chain.
    """

    def infer(self, *specs: Any, **unused: Any) -> TensorSpec:
        raise NotImplementedError

    def reduced_axes(self, specs: Sequence[TensorSpec]) -> Shape | None:
        """In ascending order. None for an elementwise op."""
        return None

    def axis_rule(self, result: TensorSpec, *specs: TensorSpec) -> Sequence[AxisMap] | None:
        if not can_cut([*specs, result]):
            return None
        if (reduced := self.reduced_axes(specs)) is None:
            return [aligned(spec.shape, own_axes(result.shape)) for spec in specs]
        sources = result_axes(specs[0].shape, reduced, result.shape)
        kept = {source: axis for axis, source in enumerate(sources) if source not in reduced}
        return [tuple(map(kept.get, range(len(specs[0].shape))))]


def can_fuse(op: Primitive, specs: Sequence[TensorSpec]) -> bool:
    """Formulas are for numbers, and for tensors that are not empty."""
    left_out = "S" if op.fuses_complex else "cS"
    return all(0 not in shape and dtype.kind not in left_out for dtype, shape in specs)


def can_cut(specs: Sequence[TensorSpec]) -> bool:
    """Blocks and searches take only the formulas of real numbers."""
    return all(0 not in shape and dtype.kind not in "cS" for dtype, shape in specs)
