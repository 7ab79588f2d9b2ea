"""Lets numba's kernels call functions that the assembler writes.

Each is spliced into numba's module as text, once for each set of argument types, and LLVM inlines
it there.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from tensorwire.core.dtypes import DType
from tensorwire.cpu.codegen.assembler import POINTER, Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import Elements

_UNNAMED = "unnamed.primitive"


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class Typed(NamedTuple):
    """A primitive's result, with a numba type that cannot be told from the value."""

    value: Elements
    kind: Any


def _dtype_of(kind: Any) -> DType:
    """Of a number, or of the numbers in a vector or behind a pointer."""
    return _dtype_of(kind.dtype) if hasattr(kind, "dtype") else np.dtype(str(kind))


def _parameter(code: Assembler, kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return [_parameter(code, each) for each in kind]
    if isinstance(kind, types.Record):
        return code.parameter(POINTER)
    if isinstance(kind, types.Array | types.CPointer):
        dtype = _dtype_of(kind)
        return Buffer(code.parameter(POINTER), dtype, (), (code.integer(dtype.itemsize),))
    return code.parameter(_dtype_of(types.unliteral(kind)), getattr(kind, "lanes", 1))


def _arguments(context: Any, builder: Any, kind: Any, value: Any) -> Iterator[Any]:
    """What a call passes for the parameters that `_parameter` made."""
    if isinstance(kind, types.BaseTuple):
        for position, each in enumerate(kind):
            yield from _arguments(context, builder, each, builder.extract_value(value, position))
    elif isinstance(kind, types.Array):
        yield context.make_array(kind)(context, builder, value).data
    else:
        yield value


def _typed(result: Typed | Buffer | Elements | None) -> tuple[Elements | int, Any]:
    if isinstance(result, Elements):
        element = numba.from_dtype(result.dtype)
        return result, element if result.lanes == 1 else VectorType(element, result.lanes)
    if isinstance(result, Buffer):
        return result.start, types.CPointer(numba.from_dtype(result.dtype))
    return result or (0, types.void)


class _Text(ir.Function):  # type: ignore[misc]
    """A function of numba's module that is written out already."""

    def __init__(self, module: Any, signature: Any, name: str, text: str) -> None:
        super().__init__(module, signature, name)
        self._text = text

    def __str__(self) -> str:
        return self._text


class Spliced:
    """What `write` writes for arguments of some numba types."""

    def __init__(self, write: Callable[..., Any], kinds: tuple[Any, ...]) -> None:
        self._code = code = Assembler(_UNNAMED)
        self._kinds = kinds
        given = [_parameter(code, kind) for kind in kinds]
        for position, name in enumerate(inspect.getfullargspec(write).args[1:]):
            if write.__annotations__.get(name) is int:
                given[position] = kinds[position].literal_value
        value, self.result = _typed(write(code, *given))
        text = code.finish(value, inlined=True)
        digest = hashlib.sha256(f"{kinds} {self.result} {text}".encode()).hexdigest()
        # LLVM keeps one function of each name, so the same name must mean the same code.
        self._name = f"{write.__name__}.{digest[:16]}"
        self._text = text.replace(_UNNAMED, self._name)

    def call(self, context: Any, builder: Any, values: Any) -> Any:
        """Has numba's builder write a call to it."""
        module, name, is_void = builder.module, self._name, self.result is types.void
        arguments = [
            argument
            for pair in zip(self._kinds, values, strict=True)
            for argument in _arguments(context, builder, *pair)
        ]
        result = context.get_value_type(types.int64 if is_void else self.result)
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        for symbol, text in {name: self._text, **self._code.declarations}.items():
            if symbol not in module.globals:
                _Text(module, signature, symbol, text)
        value = builder.call(module.globals[name], arguments)
        return context.get_dummy_value() if is_void else value


spliced = functools.cache(Spliced)


def primitive(write: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `write(code, *arguments)` a function that kernels call with just the arguments.

    Numbers, vectors and records' addresses reach it as `Elements`, pointers and arrays as
    `Buffer`s, and tuples as lists.
    A parameter that is annotated `int` gets the value of a constant.
    """

    def typer(_context: Any, *kinds: Any) -> Any:
        function = spliced(write, kinds)

        def lower(context: Any, builder: Any, _signature: Any, packed: Any) -> Any:
            values = [builder.extract_value(packed[0], each) for each in range(len(kinds))]
            return function.call(context, builder, values)

        return function.result(types.StarArgTuple.from_types(kinds)), lower

    typer.__name__ = write.__name__
    return cast("Callable[..., Any]", intrinsic(prefer_literal=True)(typer))
