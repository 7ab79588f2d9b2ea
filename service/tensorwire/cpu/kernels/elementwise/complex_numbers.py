"""The functions of complex numbers that mix their parts. They work in float64, whatever the dtype.

Each is one operation, which takes parts and gives whole numbers whose NaNs are the standard one.
"""

import functools
import operator
from collections.abc import Callable

import numpy as np

from tensorwire.core.dtypes import COMPLEX128, FLOAT32, FLOAT64, real_dtype
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.loops import with_standard_nan
from tensorwire.cpu.codegen.primitives import fma
from tensorwire.cpu.codegen.values import (
    OPERATIONS,
    Elements,
    Nans,
    Operation,
    is_finite,
    uniform,
    where,
)
from tensorwire.cpu.codegen.vectors import larger
from tensorwire.cpu.kernels.elementwise import exponential, floats, numpy_loops, trigonometric
from tensorwire.cpu.kernels.elementwise.complex_parts import (
    Parts,
    by_parts,
    from_parts,
    imag_part,
    parts_of,
    real_part,
    truth,
)

Formula = Callable[..., Elements]

# A quotient of two numbers within this size, or its inverse, needs no scaling.
_MODERATE = 2.0**400
# Times this or its inverse, any other number is nearly that moderate.
_MODERATING = 2.0**600
# No product overflows once both factors have been divided by this.
_SHRINKING = 2.0**520
_LIBRARY_COST = 200


def _operation(name: str, arity: int, cost: int, emit: Callable[..., Parts]) -> Formula:
    """`emit` takes each operand's `Parts`."""

    def emit_whole(_: object, *parts: Elements) -> Elements:
        return from_parts(*emit(*zip(parts[::2], parts[1::2], strict=True)))

    def formula(*numbers: Elements) -> Elements:
        first, *others = (part.convert(FLOAT64) for z in numbers for part in parts_of(z))
        wide = first.apply(name, *others, dtype=COMPLEX128)
        if numbers[0].dtype == COMPLEX128:
            return wide
        return by_parts(lambda part: part.convert(FLOAT32))(wide)

    signatures = uniform([FLOAT64], 2 * arity, COMPLEX128)
    OPERATIONS[name] = Operation(emit_whole, signatures, Nans.COMPUTES, cost)
    return formula


def _are_finite(*parts: Elements) -> Elements:
    return functools.reduce(operator.and_, map(is_finite, parts))


def _unless(is_right: Elements, quick: Parts, careful: Callable[[], Parts]) -> Parts:
    """`quick` where it is right, which it must not be where it has a NaN."""
    code: Assembler = is_right.builder

    def mend() -> list[Elements]:
        pairs = zip(quick, careful(), strict=True)
        return [where(is_right, part, with_standard_nan(other)) for part, other in pairs]

    is_needed = code.call("llvm.expect", "i1", code.any_lane(~is_right), ("i1", "false"))
    real, imag = code.when(is_needed, mend, quick)
    return real, imag


def _by_numpy(name: str, *operands: Parts) -> Parts:
    real, imag = parts_of(numpy_loops.call(name, *[from_parts(*each) for each in operands]))
    return with_standard_nan(real), with_standard_nan(imag)


def _times(z: Parts, factor: Elements | float) -> Parts:
    return z[0] * factor, z[1] * factor


def _plain_product(a: Parts, b: Parts) -> Parts:
    """Rounded as NumPy's is on a processor that fuses products."""
    return fma(a[0], b[0], -(a[1] * b[1])), fma(a[0], b[1], a[1] * b[0])


def _product(a: Parts, b: Parts) -> Parts:
    """Where one of the four real products overflowed, the part that it spoilt is done again."""
    plain = _plain_product(a, b)

    def careful() -> Parts:
        shrunk = _plain_product(_times(a, 1 / _SHRINKING), _times(b, 1 / _SHRINKING))
        again = _times(_times(shrunk, _SHRINKING), _SHRINKING)
        real, imag = (
            where(_are_finite(*a, *b) & ~is_finite(part), other, part)
            for part, other in zip(plain, again, strict=True)
        )
        return real, imag

    return _unless(is_finite(plain[0] + plain[1]), plain, careful)


def _plain_quotient(a: Parts, b: Parts) -> Parts:
    """Smith's method, as in NumPy."""
    is_flat = abs(b[0]) >= abs(b[1])
    long, short = where(is_flat, b[0], b[1]), where(is_flat, b[1], b[0])
    ratio = short / long
    real = where(is_flat, a[0] + a[1] * ratio, a[0] * ratio + a[1])
    imag = where(is_flat, a[1] - a[0] * ratio, a[1] * ratio - a[0])
    return _times((real, imag), 1 / (long + short * ratio))


def _moderating_factor(z: Parts) -> Elements:
    size = larger(abs(z[0]), abs(z[1]))
    factor = where(size > _MODERATE, 1 / _MODERATING, size.like(1))
    factor = where((size < 1 / _MODERATE) & (size > 0), _MODERATING, factor)
    return where(_are_finite(*z), factor, 1)


def _quotient(a: Parts, b: Parts) -> Parts:
    """Numbers that are not moderate are scaled, since the intermediates overflow at both ends."""
    plain, top, bottom = _plain_quotient(a, b), _moderating_factor(a), _moderating_factor(b)

    def careful() -> Parts:
        scaled = _plain_quotient(_times(a, top), _times(b, bottom))
        # Equal factors cancel, and one of them alone could overflow the quotient.
        for factor in (1 / top, bottom):
            scaled = _times(scaled, where(top.equals(bottom), 1, factor))
        is_by_zero = b[0].equals(0) & b[1].equals(0)
        real, imag = (where(is_by_zero, a[at] * np.inf, scaled[at]) for at in (0, 1))
        return real, imag

    return _unless(top.equals(1) & bottom.equals(1) & _are_finite(*plain), plain, careful)


def _exp(z: Parts) -> Parts:
    plain = _times((trigonometric.cos(z[1]), trigonometric.sin(z[1])), exponential.exp(z[0]))
    return _unless(_are_finite(*plain), plain, lambda: _by_numpy("exp", z))


multiply = _operation("complex_multiply", 2, 6, _product)
divide = _operation("complex_divide", 2, 32, _quotient)
exp = _operation("complex_exp", 1, 48, _exp)
OF_NUMPY = {
    name: _operation(f"numpy_{name}", ufunc.nin, _LIBRARY_COST, functools.partial(_by_numpy, name))
    for name, ufunc in numpy_loops.UFUNCS.items()
}


def square(z: Elements) -> Elements:
    return multiply(z, z)


def reciprocal(z: Elements) -> Elements:
    """As in NumPy, that of 0 is NaN. Dividing `1 - 0j` gives zeros the signs that NumPy's have."""
    top = where(truth(z), real_part(z).like(1), 0)
    return divide(from_parts(top, top.like(-0.0)), z)


def conjugate(z: Elements) -> Elements:
    return from_parts(real_part(z), -imag_part(z))


def magnitude(z: Elements) -> Elements:
    return floats.hypot(*parts_of(z))


def equal(a: Elements, b: Elements) -> Elements:
    return real_part(a).equals(real_part(b)) & imag_part(a).equals(imag_part(b))


def log1p(z: Elements) -> Elements:
    """NumPy's adds 1 first, which loses a small real part."""
    x, y = (part.convert(FLOAT64) for part in parts_of(z))
    parts = exponential.log1p(x * (x + 2) + y * y) / 2, trigonometric.atan2(y, x + 1)
    near = from_parts(*(part.convert(real_dtype(z.dtype)) for part in parts))
    return by_parts(functools.partial(where, floats.hypot(x, y) < 0.5))(near, OF_NUMPY["log1p"](z))
