"""What an expression stands for while a loop is translated."""

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from tensorwire.core.dtypes import INT64, DType
from tensorwire.core.shapes import TensorSpec
from tensorwire.frontend.loops.types import (
    PYTHON_BOOL,
    PYTHON_FLOAT,
    PYTHON_INT,
    ArrayType,
    Closure,
    Key,
    ListType,
    NumberType,
    Object,
    Static,
    TupleType,
    Type,
    Types,
    Union,
    key_of,
    static,
    tag_key,
)
from tensorwire.ir.control import Symbol
from tensorwire.ir.graph import Node, Origin, new_node
from tensorwire.ir.op import Fusable

PYTHON_TYPES = {bool: PYTHON_BOOL, int: PYTHON_INT, float: PYTHON_FLOAT}
_NOWHERE = Origin()


class NotCompiledError(Exception):
    """The loop stays with the interpreter. The message says why."""

    node: ast.AST | None = None


@dataclass(eq=False, slots=True)
class Number:
    type: NumberType
    node: Node


@dataclass(eq=False, slots=True)
class Array:
    type: ArrayType
    node: Node
    # The variable or family of lists that it was read from, with its key there.
    # None if it is new.
    source: Hashable = None
    # How many variables, lists and the like have been given it so far.
    times_stored: int = 0
    # Whether a new `Array` stands for it, since its shape has been set.
    is_outdated: bool = False


class Term(NamedTuple):
    op: Fusable
    operands: tuple["Term | Node", ...]
    dtype: DType


@dataclass(eq=False, slots=True)
class Lazy:
    """An array of elementwise steps that cannot fail, and that have not been run yet."""

    type: ArrayType
    # An array of its shape.
    node: Node
    term: Term | Node


@dataclass(eq=False, slots=True)
class Tuple:
    type: TupleType
    items: tuple["Value", ...]


@dataclass(eq=False, slots=True)
class List:
    type: ListType
    node: Node


@dataclass(eq=False, slots=True)
class Either:
    """Only the option whose type has the tag means anything."""

    tag: Node
    options: tuple["Value", ...]


Value: TypeAlias = Number | Array | Lazy | Tuple | List | Either | Static | Object


def options_of(value: Value) -> tuple[Any, ...]:
    return value.options if isinstance(value, Either) else (value,)


def union_of(value: Value) -> Union:
    return tuple(
        each if isinstance(each, Static | Object) else each.type for each in options_of(value)
    )


def tuple_of(items: Any, kind: type = tuple) -> Tuple:
    items = tuple(items)
    return Tuple(TupleType(tuple(map(union_of, items)), kind), items)


def node_of(dtype: DType, shape: Any = ()) -> Node:
    return new_node(TensorSpec(dtype, tuple(shape)), _NOWHERE)


def unknown_shape(rank: int) -> tuple[Any, ...]:
    return tuple(Symbol() for _ in range(rank))


def constant(number: Any, dtype: DType = INT64) -> Node:
    node = node_of(dtype)
    node.constant = np.array(number, dtype)
    return node


def literal(value: Any) -> Value:
    if kind := PYTHON_TYPES.get(type(value)):
        if kind is PYTHON_INT and not -(2**63) <= value < 2**63:
            raise NotCompiledError("an integer has more than 64 bits")
        return Number(kind, constant(value, kind.dtype))
    if isinstance(value, complex):
        return tuple_of([literal(value.real), literal(value.imag)], complex)
    return static(value)


def known(value: Value) -> Any:
    """A Python number that the text spells out, or else None."""
    is_python = isinstance(value, Number) and value.type in PYTHON_TYPES.values()
    return value.node.constant.item() if is_python and value.node.constant is not None else None  # type: ignore[union-attr]


def is_complex_array(value: Value) -> bool:
    return isinstance(value, Array | Lazy) and value.type.dtype.kind == "c"


def is_complex_number(value: Value) -> TypeGuard[Tuple]:
    """Python's, or NumPy's `complex128`."""
    return isinstance(value, Tuple) and issubclass(value.type.kind, complex)


def parts_of(types: Types, value: Value, path: tuple[int, ...] = ()) -> dict[Key, Node]:
    """With a tag, whether or not one is needed."""
    is_either = isinstance(value, Either)
    parts = {tag_key(path): value.tag if is_either else constant(types.tag(union_of(value)[0]))}  # type: ignore[union-attr]
    for option in options_of(value):
        if isinstance(option, Tuple):
            for position, item in enumerate(option.items):
                parts |= parts_of(types, item, (*path, types.tag(option.type), position))
        elif not isinstance(option, Static | Object):
            parts[key_of(option.type, path)] = option.node
    return parts


def assemble(
    types: Types, union: Union, get: Callable[[Key], Node], holder: Hashable = None
) -> Value:
    """The value whose parts `get` gives. It is asked once for each."""
    parts = {key: get(key) for key in types.keys(union)}

    def one(kind: Type, path: tuple[int, ...]) -> Value:
        if isinstance(kind, Static | Object):
            return kind
        if isinstance(kind, TupleType):
            within = (*path, types.tag(kind))
            items = (some(item, (*within, at)) for at, item in enumerate(kind.items))
            return Tuple(kind, tuple(items))
        node = parts[key_of(kind, path)]
        if isinstance(kind, ArrayType):
            return Array(kind, node, (holder, key_of(kind, path)))
        return Number(kind, node) if isinstance(kind, NumberType) else List(kind, node)

    def some(kinds: Union, path: tuple[int, ...]) -> Value:
        options = tuple(one(kind, path) for kind in kinds)
        return options[0] if len(options) == 1 else Either(parts[tag_key(path)], options)

    return some(union, ())


def closures_in(value: Value) -> list[Closure]:
    held = (each.value for each in leaves_of(value) if isinstance(each, Static))
    return [each for each in held if isinstance(each, Closure)]


def leaves_of(value: Value) -> list[Any]:
    """All that it may be or hold, through tuples."""
    return [
        leaf
        for option in options_of(value)
        for leaf in (
            [inner for item in option.items for inner in leaves_of(item)]
            if isinstance(option, Tuple)
            else [option]
        )
    ]
