"""The one table of dtypes, with their names in every format."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import ml_dtypes
import numpy as np

from tensorwire.errors import TensorwireError, quote

DType: TypeAlias = np.dtype[Any]
Kind: TypeAlias = Literal["bool", "signed", "unsigned", "float", "complex", "text"]
Item = TypeVar("Item")


class DTypeInfo(NamedTuple):
    name: str
    kind: Kind
    # Its names in safetensors and in the Open Inference Protocol. Where a format lacks a complex
    # dtype, this is the name of its parts.
    safetensors: str
    datatype: str


BOOL: DType = np.dtype("bool")
UINT8: DType = np.dtype("uint8")
UINT16: DType = np.dtype("uint16")
INT8: DType = np.dtype("int8")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")
# Text has a dtype for each width, which users never see. This one stands for them all.
STRING: DType = np.dtype("S1")


def is_text(dtype: DType) -> bool:
    return dtype.kind == "S"


def text_dtype(width: int) -> DType:
    return np.dtype(f"S{max(width, 1)}")


class _Table(dict[DType, Item]):
    """Its keys are the dtypes of numbers, but it answers for text of any width too."""

    def __init__(self, of_numbers: dict[DType, Item], of_text: Item) -> None:
        super().__init__(of_numbers)
        self._of_text = of_text

    def __missing__(self, dtype: DType) -> Item:
        if not is_text(dtype):
            raise KeyError(dtype)
        return self._of_text


_OF_NUMBERS = {
    np.dtype(info.name): info
    for info in (
        DTypeInfo("bool", "bool", "BOOL", "BOOL"),
        DTypeInfo("int8", "signed", "I8", "INT8"),
        DTypeInfo("int16", "signed", "I16", "INT16"),
        DTypeInfo("int32", "signed", "I32", "INT32"),
        DTypeInfo("int64", "signed", "I64", "INT64"),
        DTypeInfo("uint8", "unsigned", "U8", "UINT8"),
        DTypeInfo("uint16", "unsigned", "U16", "UINT16"),
        DTypeInfo("uint32", "unsigned", "U32", "UINT32"),
        DTypeInfo("uint64", "unsigned", "U64", "UINT64"),
        DTypeInfo("float16", "float", "F16", "FP16"),
        DTypeInfo("bfloat16", "float", "BF16", "BF16"),
        DTypeInfo("float32", "float", "F32", "FP32"),
        DTypeInfo("float64", "float", "F64", "FP64"),
        DTypeInfo("complex64", "complex", "C64", "FP32"),
        DTypeInfo("complex128", "complex", "F64", "FP64"),
    )
}
DTYPES = _Table(_OF_NUMBERS, DTypeInfo("string", "text", "U8", "BYTES"))


def of_kinds(*kinds: Kind) -> tuple[DType, ...]:
    return tuple(dtype for dtype, info in DTYPES.items() if info.kind in kinds)


# Of numbers; and those with text.
ALL_DTYPES = tuple(DTYPES)
WITH_TEXT = (*ALL_DTYPES, STRING)
INTEGERS = of_kinds("signed", "unsigned")
FLOATS = of_kinds("float")
COMPLEXES = of_kinds("complex")
# Real numbers; and every dtype that is not complex.
NUMBERS = INTEGERS + FLOATS
REALS = (BOOL, *NUMBERS)

# `dtype.name` is computed in Python at each use, which shows in small requests.
DTYPE_NAMES = _Table({dtype: info.name for dtype, info in DTYPES.items()}, "string")
_BY_NAME = {name: dtype for dtype, name in DTYPE_NAMES.items()}
_BY_NAME |= {DTYPES[dtype].datatype.lower(): dtype for dtype in REALS}
_BY_NAME |= {"string": STRING, "bytes": STRING}


def is_float(dtype: DType) -> bool:
    """NumPy's own tests do not count bfloat16 as a float."""
    return dtype.kind in "fV"


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex dtype's two parts. Any other dtype is its own."""
    if not is_complex(dtype):
        return dtype
    return FLOAT32 if dtype == COMPLEX64 else FLOAT64


def complex_dtype(dtype: DType) -> DType:
    """complex64 for floats of up to 32 bits; complex128 for float64, integers and bool."""
    return COMPLEX64 if dtype in (FLOAT16, BFLOAT16, FLOAT32, COMPLEX64) else COMPLEX128


def widest_of_kind(dtype: DType) -> DType:
    """int64, uint64, float64 or complex128. bool stays as it is."""
    return {"b": BOOL, "i": INT64, "u": UINT64, "c": COMPLEX128}.get(dtype.kind, FLOAT64)


def wide_dtype(dtype: DType) -> DType:
    """The widest dtype that floating-point work on `dtype` can be done in."""
    return COMPLEX128 if is_complex(dtype) else FLOAT64


def is_dtype(value: object) -> bool:
    """Whether a parameter was given as a dtype, or as a scalar type such as `np.int8`."""
    return isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, np.generic)
    )


def list_dtypes(dtypes: Sequence[DType]) -> str:
    return ", ".join(DTYPE_NAMES[dtype] for dtype in dtypes)


def unsupported_dtype(
    name: str, pointer: str | None, supported: Sequence[DType] = WITH_TEXT
) -> TensorwireError:
    return TensorwireError(
        "UNSUPPORTED_DTYPE",
        f"The dtype {quote(name)} is not supported; use one of {list_dtypes(supported)}.",
        pointer,
        {"supported": [DTYPE_NAMES[dtype] for dtype in supported]},
    )


def parse_dtype(name: str, pointer: str | None = None) -> DType:
    dtype = _BY_NAME.get(name.strip().lower())
    if dtype is None:
        raise unsupported_dtype(name, pointer)
    return dtype


def parse_number_dtype(name: str, pointer: str | None = None) -> DType:
    dtype = _BY_NAME.get(name.strip().lower())
    if dtype is None or is_text(dtype):
        raise unsupported_dtype(name, pointer, ALL_DTYPES)
    return dtype


def float_info(dtype: DType) -> Any:
    """`numpy.finfo`, for bfloat16 too."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def text_mismatch(dtype: DType) -> TensorwireError:
    detail = (
        f"Text cannot meet {DTYPE_NAMES[dtype]}. If both are text, put the numbers in quotes; in a "
        "program, .astype() converts one to the other."
    )
    context = {"expected": "string", "got": DTYPE_NAMES[dtype]}
    return TensorwireError("DTYPE_MISMATCH", detail, None, context)
