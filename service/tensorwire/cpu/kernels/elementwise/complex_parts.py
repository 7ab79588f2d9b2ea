"""Takes complex numbers apart and puts them together. Formulas compute only with the parts."""

from collections.abc import Callable

from tensorwire.core.dtypes import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    DType,
    complex_dtype,
    is_complex,
    real_dtype,
)
from tensorwire.cpu.codegen import primitives  # noqa: F401
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.values import OPERATIONS, Elements, Nans, Operation, Signature, uniform
from tensorwire.cpu.codegen.vectors import shuffle, splat

COMPLEX_DTYPES = (COMPLEX64, COMPLEX128)

Parts = tuple[Elements, Elements]


class _Joined(Elements):
    """It remembers its parts, so numbers that only go on to another step are never interleaved."""

    __slots__ = ("parts",)

    def __init__(self, whole: Elements, parts: Parts) -> None:
        super().__init__(whole.builder, whole.dtype, whole.handle, whole.lanes)
        self.parts = parts


def from_parts(real: Elements, imag: Elements) -> Elements:
    return _Joined(real.apply("complex", imag, dtype=complex_dtype(real.dtype)), (real, imag))


def real_part(z: Elements) -> Elements:
    return z.parts[0] if isinstance(z, _Joined) else z.apply("real", dtype=real_dtype(z.dtype))


def imag_part(z: Elements) -> Elements:
    return z.parts[1] if isinstance(z, _Joined) else z.apply("imag", dtype=real_dtype(z.dtype))


def parts_of(z: Elements) -> Parts:
    return real_part(z), imag_part(z)


def by_parts(formula: Callable[..., Elements]) -> Callable[..., Elements]:
    """The formula of the real parts, with that of the imaginary ones."""
    return lambda *numbers: from_parts(
        formula(*map(real_part, numbers)), formula(*map(imag_part, numbers))
    )


def in_either_part(test: Callable[[Elements], Elements]) -> Callable[[Elements], Elements]:
    return lambda z: test(real_part(z)) | test(imag_part(z))


def truth(x: Elements) -> Elements:
    """Of a real or a complex number."""
    return in_either_part(truth)(x) if is_complex(x.dtype) else x.convert(BOOL)


def _reinterpreted(x: Elements, dtype: DType, lanes: int) -> Elements:
    code: Assembler = x.builder
    return code.value(f"bitcast {code.typed(x)} to {code.type_of(dtype, lanes)}", dtype, lanes)


def _interleave(dtype: DType, real: Elements, imag: Elements) -> Elements:
    lanes = real.builder.lanes
    first, second = (splat(part, 2) if lanes == 1 else part for part in (real, imag))
    order = [lane + part * first.lanes for lane in range(lanes) for part in (0, 1)]
    return _Joined(_reinterpreted(shuffle(first, order, second), dtype, lanes), (real, imag))


def _picking(part: int) -> Operation:
    def emit(dtype: DType, z: Elements) -> Elements:
        if isinstance(z, _Joined):
            return z.parts[part]
        count = 2 * z.builder.lanes
        return shuffle(_reinterpreted(z, dtype, count), range(part, count, 2))

    signatures = tuple(Signature((dtype,), real_dtype(dtype)) for dtype in COMPLEX_DTYPES)
    return Operation(emit, signatures, Nans.SHOWS)


OPERATIONS["real"], OPERATIONS["imag"] = _picking(0), _picking(1)
OPERATIONS["complex"] = Operation(
    _interleave,
    tuple(Signature((real_dtype(dtype),) * 2, dtype) for dtype in COMPLEX_DTYPES),
    Nans.SHOWS,
)
OPERATIONS["copy"] = OPERATIONS["copy"]._replace(
    signatures=OPERATIONS["copy"].signatures + uniform(COMPLEX_DTYPES, 1)
)
