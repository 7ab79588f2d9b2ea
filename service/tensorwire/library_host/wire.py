"""The messages between a program and its helper process: JSON, followed by arrays' bytes.

None, booleans, strings, 64-bit integers and finite floats stand for themselves. Any other value is
a list that starts with a tag. Nothing in a message names code to run, so reading one is safe.
"""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import orjson

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, DTYPES, DType

Message: TypeAlias = dict[str, Any]

# The lengths of a message's text and of its small arrays.
HEADER = struct.Struct("<QQ")
MOST_TEXT_BYTES = 32 << 20
# An array of this size travels apart from its message.
LARGE_BYTES = 128 << 10
# Stands for an attribute that is a method, which can then be called without asking for it again.
METHOD = "\0method"
_DTYPES = {DTYPE_NAMES[dtype]: dtype for dtype in DTYPES}
_CLASSES = {kind.__name__: kind for kind in (bool, int, float, complex, str)}
_SHORT_LIST = 8


def dtype_named(name: str) -> DType:
    return _DTYPES[name] if name in _DTYPES else np.dtype((np.str_, int(name.removeprefix("U"))))


def name_of(dtype: DType) -> str:
    """Text crosses as NumPy's own Unicode, by the number of its characters."""
    return f"U{dtype.itemsize // 4}" if dtype.kind == "U" else DTYPE_NAMES[dtype]


def order_of(array: Array) -> Literal["C", "F"]:
    """An array crosses as it lies, if it is dense."""
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def is_number_dtype(dtype: DType) -> bool:
    return dtype in DTYPES


def is_tensor_dtype(dtype: DType) -> bool:
    return dtype in DTYPES or (dtype.kind == "U" and dtype.isnative and dtype.itemsize > 0)


def _are_plain_numbers(items: Sequence[Any]) -> bool:
    kinds = set(map(type, items))
    if kinds == {float}:
        return math.isfinite(sum(items))
    return kinds == {int} and min(items) >= -(2**63) and max(items) < 2**63


class Codec:
    """Each end adds the values that only it knows."""

    def __init__(self) -> None:
        self.outgoing = bytearray()
        self.incoming: Any = b""
        self.writers: dict[type, Callable[[Any], Any]] = {
            type(None): lambda value: value,
            bool: lambda value: value,
            str: lambda value: value,
            int: lambda value: value if -(2**63) <= value < 2**63 else ["int", hex(value)],
            float: lambda value: value if math.isfinite(value) else ["float", repr(value)],
            np.float64: lambda value: ["float64", self.encode(float(value))],
            complex: lambda value: self.tagged("complex", (value.real, value.imag)),
            bytes: lambda value: ["bytes", value.hex()],
            slice: lambda value: self.tagged("slice", (value.start, value.stop, value.step)),
            range: lambda value: self.tagged("range", (value.start, value.stop, value.step)),
            type(...): lambda value: ["ellipsis"],
            type(NotImplemented): lambda value: ["not implemented"],
        }
        self.readers: dict[str, Callable[..., Any]] = {
            "int": lambda digits: int(digits, 16),
            "float": float,
            "float64": lambda value: np.float64(self.decode(value)),
            "scalar": lambda dtype, digits: np.frombuffer(bytes.fromhex(digits), _DTYPES[dtype])[0],
            "complex": lambda *parts: complex(*map(self.decode, parts)),
            "bytes": bytes.fromhex,
            "slice": lambda *parts: slice(*map(self.decode, parts)),
            "range": lambda *parts: range(*map(self.decode, parts)),
            "ellipsis": lambda: ...,
            "not implemented": lambda: NotImplemented,
            "tuple": lambda *items: tuple(map(self.decode, items)),
            "list": lambda *items: list(map(self.decode, items)),
            "numbers": list,
            "set": lambda *items: set(map(self.decode, items)),
            "dict": lambda keys, values: dict(zip(*map(self.decode, (keys, values)), strict=True)),
            "dtype": dtype_named,
            "class": _CLASSES.__getitem__,
            "array": self._read_array,
        }

    def encode(self, value: Any) -> Any:
        return self.writers.get(type(value), self.encode_other)(value)

    def encode_other(self, value: Any) -> Any:
        raise NotImplementedError

    def decode(self, item: Any) -> Any:
        return self.readers[item[0]](*item[1:]) if type(item) is list else item

    def tagged(self, tag: str, items: Any) -> list[Any]:
        return [tag, *map(self.encode, items)]

    def write_list(self, items: Sequence[Any]) -> list[Any]:
        if len(items) > _SHORT_LIST and _are_plain_numbers(items):
            return ["numbers", items]
        return self.tagged("list", items)

    def write_dict(self, items: dict[Any, Any]) -> list[Any]:
        return ["dict", self.write_list([*items]), self.write_list([*items.values()])]

    def write_scalar(self, scalar: np.generic) -> list[Any]:
        return ["scalar", DTYPE_NAMES[scalar.dtype], scalar.tobytes().hex()]

    def write_class(self, cls: type) -> list[Any] | None:
        return ["class", cls.__name__] if cls in _CLASSES.values() else None

    def write_small_array(self, array: Array, order: Any = "C") -> list[Any]:
        offset = len(self.outgoing)
        self.outgoing += array.tobytes(order)
        return ["array", name_of(array.dtype), array.shape, offset, order]

    def _read_array(self, dtype: str, shape: list[int], offset: int, order: Any) -> Array:
        if min([offset, *shape]) < 0:
            raise ValueError("A length or an offset is negative.")
        if 0 in shape:
            return np.zeros(shape, dtype_named(dtype))
        return np.ndarray(shape, dtype_named(dtype), self.incoming, offset, order=order).copy(order)

    def call_of(self, target: Any, args: Any, kwargs: Any) -> list[Any]:
        """`target` goes as it is."""
        encode = self.encode
        return [target, [*map(encode, args)], {key: encode(kwargs[key]) for key in kwargs}]

    def arguments_in(self, call: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        decode, (_, args, kwargs) = self.decode, call
        return [*map(decode, args)], {key: decode(kwargs[key]) for key in kwargs}

    def pack(self, message: Message) -> bytes:
        """With the small arrays that were encoded since the last."""
        arrays, self.outgoing = self.outgoing, bytearray()
        text = orjson.dumps(message)
        return b"".join((HEADER.pack(len(text), len(arrays)), text, arrays))

    def unpack(self, body: Any, text_bytes: int) -> Message:
        view = memoryview(body)
        self.incoming = view[text_bytes:]
        message: Message = orjson.loads(view[:text_bytes])
        return message
