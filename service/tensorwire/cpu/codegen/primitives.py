"""The operations that LLVM has itself. Integers wrap here, and no operand makes one trap."""

from collections.abc import Callable, Sequence

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INTEGERS, DType
from tensorwire.cpu.codegen.assembler import POINTER, Assembler, element_type
from tensorwire.cpu.codegen.values import (
    NATIVE_DTYPES,
    NATIVE_FLOATS,
    NATIVE_NUMBERS,
    OPERATIONS,
    UINT32,
    Elements,
    Nans,
    Operand,
    Operation,
    Signature,
    is_nan,
    uniform,
    unsigned_twin,
    where,
)

Emit = Callable[..., Elements]


def _define(
    name: str, signatures: Sequence[Signature], emit: Emit, nans: Nans = Nans.COMPUTES
) -> None:
    OPERATIONS[name] = Operation(emit, tuple(signatures), nans)


def _instruction(on_floats: str, on_signed: str, on_unsigned: str = "") -> Emit:
    choices = {"f": on_floats, "i": on_signed}

    def emit(dtype: DType, a: Elements, b: Elements) -> Elements:
        code: Assembler = a.builder
        instruction = choices.get(a.dtype.kind, on_unsigned or on_signed)
        return code.value(f"{instruction} {code.typed(a)}, {b.handle}", dtype)

    return emit


def _intrinsic(name: str) -> Emit:
    return lambda _, *operands: operands[0].builder.intrinsic(name, *operands)


def _select(dtype: DType, chosen: Elements, other: Elements, condition: Elements) -> Elements:
    code: Assembler = chosen.builder
    return code.value(f"select {', '.join(map(code.typed, (condition, chosen, other)))}", dtype)


def _negative(dtype: DType, x: Elements) -> Elements:
    code: Assembler = x.builder
    return code.value(f"fneg {code.typed(x)}", dtype)


def _convert(dtype: DType, x: Elements) -> Elements:
    if dtype == BOOL:
        return _instruction("fcmp une", "icmp ne")(BOOL, x, x.like(0))
    widens = x.dtype == BOOL or dtype.itemsize > x.dtype.itemsize
    if POINTER in (dtype, x.dtype):
        instruction = "inttoptr" if dtype == POINTER else "ptrtoint"
    elif x.dtype.kind == dtype.kind == "f":
        instruction = "fpext" if widens else "fptrunc"
    elif dtype.kind == "f":
        instruction = "sitofp" if x.dtype.kind == "i" else "uitofp"
    elif x.dtype.kind == "f":
        instruction = "fptosi" if dtype.kind == "i" else "fptoui"
    elif widens:
        instruction = "sext" if x.dtype.kind == "i" else "zext"
    else:
        instruction = "trunc" if dtype.itemsize < x.dtype.itemsize else "bitcast"
    return _cast(instruction, dtype, x)


def _cast(instruction: str, dtype: DType, x: Elements) -> Elements:
    code: Assembler = x.builder
    return code.value(f"{instruction} {code.typed(x)} to {code.type_of(dtype)}", dtype)


def _is_short(count: Elements) -> Elements:
    """Whether a shift leaves any bit. A negative count is a very long one, as in NumPy."""
    return count.view(unsigned_twin(count.dtype)) < 8 * count.dtype.itemsize


def _shift_left(dtype: DType, x: Elements, count: Elements) -> Elements:
    return where(_is_short(count), _instruction("", "shl")(dtype, x, count), 0)


def _shift_right(dtype: DType, x: Elements, count: Elements) -> Elements:
    shift = _instruction("", "ashr", "lshr")
    beyond = shift(dtype, x, x.like(8 * dtype.itemsize - 1)) if dtype.kind == "i" else 0
    return where(_is_short(count), shift(dtype, x, count), beyond)


def _is_beyond(x: Elements, bits: int) -> Elements:
    """Whether the size of a 64-bit integer is past 2^bits."""
    if x.dtype.kind == "u":
        return x >= 1 << bits
    return (x + (1 << bits)).view(unsigned_twin(x.dtype)) >= 2 << bits


def _quotient(dtype: DType, a: Elements, b: Elements) -> Elements:
    """Rounded toward 0. What a divisor of 0 gives means nothing."""

    def as_floats(divisor: Elements) -> Elements:
        # Processors divide only floats as vectors, and these are wide enough to be exact.
        real = FLOAT32 if dtype.itemsize <= 2 else FLOAT64
        return (a.convert(real) / divisor.convert(real)).convert(dtype)

    def divide(divisor: Elements) -> Elements:
        if dtype.itemsize < 8:
            return as_floats(divisor)

        def by_lane() -> Elements:
            return _instruction("", "sdiv", "udiv")(dtype, a, divisor)

        if a.builder.lanes == 1:
            return by_lane()
        return rarely(_is_beyond(a, 52), by_lane, as_floats(divisor))

    if dtype.kind == "u":
        return divide(where(b.equals(0), 1, b))
    return where(b.equals(-1), -a, divide(where(b.equals(0) | b.equals(-1), 1, b)))


def _product_overflows(_: DType, a: Elements, b: Elements) -> Elements:
    code: Assembler = a.builder

    def exactly() -> Elements:
        pair = f"{{{code.type_of(a.dtype)}, {code.type_of(BOOL)}}}"
        both = code.call(f"llvm.{'s' if a.dtype.kind == 'i' else 'u'}mul.with.overflow", pair, a, b)
        return code.value(f"extractvalue {pair} {both}, 1", BOOL)

    if a.dtype.itemsize < 8 or code.lanes == 1:
        return exactly()
    # With 64 bits, that goes lane by lane.
    return rarely(_is_beyond(a, 31) | _is_beyond(b, 31), exactly, code.literal(False, BOOL))


def _extreme(wins: Callable[[Elements, Elements], Elements]) -> Emit:
    """NaN wins, and of equal operands the second, as in NumPy."""

    def emit(dtype: DType, a: Elements, b: Elements) -> Elements:
        best = where(wins(a, b), a, b)
        return where(is_nan(a), a, best) if dtype.kind == "f" else best

    return emit


def quotient(a: Elements, b: Operand) -> Elements:
    """Of integers, rounded toward 0."""
    return a.apply("quotient", b)


def square_root(x: Elements) -> Elements:
    return x.apply("sqrt")


def widen_bfloat16(bits: Elements) -> Elements:
    return (bits.convert(UINT32) << 16).view(FLOAT32)


def fma(a: Elements, b: Operand, addend: Operand) -> Elements:
    """`a * b + addend`, rounded once on every processor. No chain records this."""
    code: Assembler = a.builder
    return code.intrinsic("fma", a, a.like(b), a.like(addend))


def call_c(function: str, *operands: Elements) -> Elements:
    """Call a function of C's maths library, such as `cosh`, on each lane in turn."""
    code: Assembler = operands[0].builder
    dtype = operands[0].dtype
    name, kind = f"{function}f" if dtype == FLOAT32 else function, element_type(dtype)
    if code.lanes == 1:
        return Elements(code, dtype, code.call(name, kind, *operands), 1)
    copies = [code.on_stack(code.lanes * dtype.itemsize) for _ in operands]
    for copy, operand in zip(copies, operands, strict=True):
        code.store(copy, operand)
    for lane in code.range(0, code.lanes):
        places = [code.advance(copy, lane, dtype.itemsize) for copy in copies]
        with code.with_lanes(1):
            code.store(places[0], call_c(function, *[code.load(at, dtype) for at in places]))
    return code.load(copies[0], dtype)


def rarely(condition: Elements, chosen: Callable[[], Elements], other: Elements) -> Elements:
    """`where(condition, chosen(), other)`, which skips `chosen` if no lane needs it."""
    code: Assembler = other.builder
    unlikely = code.call("llvm.expect", "i1", code.any_lane(condition), ("i1", "false"))
    return code.when(unlikely, lambda: [where(condition, chosen(), other)], [other])[0]


_PAIRS = uniform(NATIVE_NUMBERS, 2)
_BITS = uniform((BOOL, *INTEGERS), 2)
_TESTS = uniform(NATIVE_DTYPES, 2, BOOL)
_CONVERSIONS = [Signature((a,), b) for a in NATIVE_DTYPES for b in NATIVE_DTYPES if a != b]
_VIEWS = [
    Signature((a,), b)
    for a in NATIVE_NUMBERS
    for b in NATIVE_NUMBERS
    if a != b and a.itemsize == b.itemsize
]
_CHOICES = [Signature((dtype, dtype, BOOL), dtype) for dtype in NATIVE_DTYPES]

_define("add", _PAIRS, _instruction("fadd", "add"))
_define("subtract", _PAIRS, _instruction("fsub", "sub"))
_define("multiply", _PAIRS, _instruction("fmul", "mul"))
_define("divide", uniform(NATIVE_FLOATS, 2), _instruction("fdiv", ""))
_define("quotient", uniform(INTEGERS, 2), _quotient)
_define("product_overflows", uniform(INTEGERS, 2, BOOL), _product_overflows)
_define("maximum", uniform(NATIVE_DTYPES, 2), _extreme(lambda a, b: a > b))
_define("minimum", uniform(NATIVE_DTYPES, 2), _extreme(lambda a, b: a < b))
_define("and", _BITS, _instruction("", "and"))
_define("or", _BITS, _instruction("", "or"))
_define("xor", _BITS, _instruction("", "xor"))
_define("shift_left", uniform(INTEGERS, 2), _shift_left)
_define("shift_right", uniform(INTEGERS, 2), _shift_right)
_define("equal", _TESTS, _instruction("fcmp oeq", "icmp eq"))
_define("less", _TESTS, _instruction("fcmp olt", "icmp slt", "icmp ult"))
_define("less_equal", _TESTS, _instruction("fcmp ole", "icmp sle", "icmp ule"))
_define(
    "is_nan", uniform(NATIVE_FLOATS, 1, BOOL), lambda _, x: _instruction("fcmp uno", "")(BOOL, x, x)
)
_define("convert", _CONVERSIONS, _convert)
for _name in ("sqrt", "floor", "ceil", "trunc", "rint"):
    _define(_name, uniform(NATIVE_FLOATS, 1), _intrinsic(_name))
_define("copy", uniform(NATIVE_DTYPES, 1), lambda _, x: x, Nans.SHOWS)
_define("view", _VIEWS, lambda dtype, x: _cast("bitcast", dtype, x), Nans.SHOWS)
_define("select", _CHOICES, _select, Nans.SHOWS)
_define("negative", uniform(NATIVE_FLOATS, 1), _negative, Nans.SHOWS)
_define("abs", uniform(NATIVE_FLOATS, 1), _intrinsic("fabs"), Nans.SHOWS)
_define("copy_sign", uniform(NATIVE_FLOATS, 2), _intrinsic("copysign"), Nans.SHOWS)
