"""The one builder of code. It writes LLVM's text, which is many times quicker than `llvmlite.ir`.

The Python that calls it runs once: its own loops are unrolled, and its lists are registers. A value
is an `Elements` with some number of lanes, and one of a single lane is a plain scalar.
"""

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tensorwire.core.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, UINT8, DType
from tensorwire.cpu.codegen.blocks import Blocks
from tensorwire.cpu.codegen.blocks import Scalar as Scalar
from tensorwire.cpu.codegen.values import OPERATIONS, Elements

CACHE_LINE = 64
# The dtype of an address, which is what an array of objects holds.
POINTER: DType = np.dtype(object)
_FLOAT_TYPES = {2: "half", 4: "float", 8: "double"}
# Without the width, LLVM splits AVX-512's vectors in two for some processors.
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'


def element_type(dtype: DType) -> str:
    if dtype == COMPLEX128:
        return vector_type(dtype, 1)
    if dtype.kind == "f":
        return _FLOAT_TYPES[dtype.itemsize]
    return {"b": "i1", POINTER.kind: "ptr"}.get(dtype.kind) or f"i{8 * dtype.itemsize}"


def _in_units(order: Sequence[int], dtype: DType) -> Sequence[int]:
    """Lanes of a dtype, as those of its type in LLVM."""
    return [2 * lane + part for lane in order for part in (0, 1)] if dtype == COMPLEX128 else order


def vector_type(dtype: DType, lanes: int) -> str:
    """A complex64 is an integer of its size. A complex128 is two floats, since no lane holds it."""
    if dtype == COMPLEX128:
        return f"<{2 * lanes} x double>"
    return element_type(dtype) if lanes == 1 else f"<{lanes} x {element_type(dtype)}>"


def stored(dtype: DType) -> DType:
    """A bool is a bit in a register and a byte in memory."""
    return UINT8 if dtype == BOOL else dtype


def _number_text(number: float, dtype: DType) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", float(dtype.type(number))).hex()
    return str(bool(number)).lower() if dtype == BOOL else str(int(number))


class Variable:
    """A value that a loop or a branch changes. It ends up in a register."""

    def __init__(self, initial: Elements) -> None:
        self._code: Assembler = initial.builder
        self._dtype, self._lanes = initial.dtype, initial.lanes
        self._type = self._code.type_of(initial.dtype, initial.lanes)
        self._slot = self._code.at_entry(f"alloca {self._type}")
        self.value = initial

    @property
    def value(self) -> Elements:
        return self._code.value(f"load {self._type}, ptr {self._slot}", self._dtype, self._lanes)

    @value.setter
    def value(self, new: Elements) -> None:
        self._code.do(f"store {self._type} {new}, ptr {self._slot}")


def _assign(variables: Sequence[Variable], values: Sequence[Elements] | None) -> None:
    for variable, value in zip(variables, values or (), strict=True):
        variable.value = value


class Assembler(Blocks):
    """Writes one function. Wherever a method is not told how many lanes, it makes `self.lanes`."""

    def __init__(self, name: str, parameters: str = "", lanes: int = 1) -> None:
        super().__init__()
        self.name, self.lanes = name, lanes
        # Of the functions that it calls, by name. LLVM knows its own.
        self.declarations: dict[str, str] = {}
        self._parameters = [parameters] if parameters else []
        self._entry: list[str] = []

    # Parameters and results

    def parameter(self, dtype: DType, lanes: int = 1) -> Elements:
        """Adds one, after those that there are."""
        value = Elements(self, dtype, self._new_name(), lanes)
        self._parameters.append(self.typed(value))
        return value

    def _result_type(self, result: Scalar) -> str:
        return self.type_of(result.dtype, result.lanes) if isinstance(result, Elements) else "i64"

    def leave(self, result: Scalar = 0) -> None:
        """Return early."""
        self._end_block(f"ret {self._result_type(result)} {result}")

    def finish(self, result: Scalar = 0, inlined: bool = False) -> str:
        """The function's text. One that is `inlined` leaves no code but that in its callers."""
        kind = self._result_type(result)
        head = f"{kind} @{self.name}({', '.join(self._parameters)}) {_ATTRIBUTES}"
        head = f"define linkonce_odr {head} alwaysinline" if inlined else f"define {head}"
        return "\n".join([head, "{", *self._entry, *self._lines, f"ret {kind} {result}", "}"])

    def at_entry(self, instruction: str) -> str:
        """As `let`, for an instruction that runs once, before all others."""
        name = self._new_name()
        self._entry.append(f"{name} = {instruction}")
        return name

    # Calls

    def call(
        self, function: str | Elements, result: str, *arguments: Elements | tuple[str, Scalar]
    ) -> str:
        """Call by name or by address. `result` is a type, and an argument a value or has one."""
        pairs = [
            (self.type_of(each.dtype, each.lanes), each) if isinstance(each, Elements) else each
            for each in arguments
        ]
        if isinstance(function, str) and not function.startswith("llvm."):
            kinds = ", ".join(kind for kind, _ in pairs)
            # LLVM would otherwise swap some of C's functions for ones that round differently.
            self.declarations[function] = f"declare {result} @{function}({kinds}) nobuiltin"
        target = f"@{function}" if isinstance(function, str) else function
        given = ", ".join(f"{kind} {name}" for kind, name in pairs)
        if result == "void":
            self.do(f"call void {target}({given})")
            return ""
        return self.let(f"call {result} {target}({given})")

    def intrinsic(self, name: str, *operands: Elements) -> Elements:
        """One of LLVM's whose result is like its first operand."""
        dtype, lanes = operands[0].dtype, operands[0].lanes or self.lanes
        result = self.call(f"llvm.{name}", self.type_of(dtype, lanes), *operands)
        return Elements(self, dtype, result, lanes)

    # Whole numbers and addresses, by name

    def scalar(self, instruction: str, first: Scalar, second: Scalar) -> str:
        return self.let(f"{instruction} i64 {first}, {second}")

    def least(self, first: Scalar, second: Scalar) -> str:
        return self.call("llvm.smin", "i64", ("i64", first), ("i64", second))

    def greatest(self, first: Scalar, second: Scalar) -> str:
        return self.call("llvm.smax", "i64", ("i64", first), ("i64", second))

    def advance(self, pointer: Scalar, count: Scalar, step_bytes: Scalar = 1) -> str:
        # LLVM would fold these too, but takes time over every instruction.
        if isinstance(count, int) and isinstance(step_bytes, int):
            distance: Scalar = count * step_bytes
        else:
            distance = count if step_bytes == 1 else self.scalar("mul", count, step_bytes)
        if distance == 0:
            return str(pointer)
        return self.let(f"getelementptr i8, ptr {pointer}, i64 {distance}")

    def word(self, pointer: Scalar, index: Scalar, kind: str = "i64") -> str:
        return self.let(f"load {kind}, ptr {self.advance(pointer, index, 8)}")

    def misalignment(self, pointer: Scalar, nbytes: int) -> str:
        return self.scalar("and", self.let(f"ptrtoint ptr {pointer} to i64"), nbytes - 1)

    def integer(self, number: Scalar) -> Elements:
        return Elements(self, INT64, str(number), 1)

    def pointer(self, address: Scalar) -> Elements:
        return Elements(self, POINTER, str(address), 1)

    # Values

    @contextlib.contextmanager
    def with_lanes(self, lanes: int) -> Iterator[None]:
        before, self.lanes = self.lanes, lanes
        yield
        self.lanes = before

    def type_of(self, dtype: DType, lanes: int = 0) -> str:
        return vector_type(dtype, lanes or self.lanes)

    def typed(self, value: Elements) -> str:
        return f"{self.type_of(value.dtype, value.lanes)} {value.handle}"

    def value(self, instruction: str, dtype: DType, lanes: int = 0) -> Elements:
        return Elements(self, dtype, self.let(instruction), lanes or self.lanes)

    def literal(self, number: float, dtype: DType, lanes: int = 0) -> Elements:
        lanes = lanes or self.lanes
        if dtype == COMPLEX128:
            parts = [f"double {_number_text(x, FLOAT64)}" for x in (number.real, number.imag)]
            return Elements(self, dtype, f"<{', '.join(parts * lanes)}>", lanes)
        text = _number_text(number, dtype)
        text = text if lanes == 1 else f"splat ({element_type(dtype)} {text})"
        return Elements(self, dtype, text, lanes)

    def hidden_one(self) -> Elements:
        """A float64 1 that LLVM cannot see, and so cannot take out of a product."""
        one = np.float64(1).view(INT64)
        bits = self.at_entry(f'call i64 asm "", "=r,0"(i64 {one})')
        return self.spread(self.at_entry(f"bitcast i64 {bits} to double"), FLOAT64)

    def apply(self, name: str, operands: Sequence[Elements], dtype: DType) -> Elements:
        with self.with_lanes(operands[0].lanes or self.lanes):
            return OPERATIONS[name].emit(dtype, *operands)

    def shuffle(self, kind: str, first: str, order: Sequence[int], second: str = "poison") -> str:
        """Picks lanes from one or two values of type `kind`. Scalars may come in and go out."""
        if not kind.startswith("<"):
            first = self.let(f"insertelement <1 x {kind}> poison, {kind} {first}, i32 0")
            kind = f"<1 x {kind}>"
        if len(order) == 1:
            return self.let(f"extractelement {kind} {first}, i32 {order[0]}")
        places = ", ".join(f"i32 {place}" for place in order)
        return self.let(
            f"shufflevector {kind} {first}, {kind} {second}, <{len(order)} x i32> <{places}>"
        )

    def spread(self, scalar: Scalar, dtype: DType, lanes: int = 0) -> Elements:
        lanes = lanes or self.lanes
        copies = self.shuffle(element_type(dtype), str(scalar), _in_units([0] * lanes, dtype))
        return Elements(self, dtype, copies, lanes)

    def lane_numbers(self, dtype: DType, lanes: int = 0) -> Elements:
        lanes = lanes or self.lanes
        numbers = ", ".join(f"{element_type(dtype)} {lane}" for lane in range(lanes))
        return Elements(self, dtype, "0" if lanes == 1 else f"<{numbers}>", lanes)

    def any_lane(self, mask: Elements) -> Elements:
        bits = f"i{mask.lanes or self.lanes}"
        packed = self.let(f"bitcast {self.typed(mask)} to {bits}")
        return self.value(f"icmp ne {bits} {packed}, 0", BOOL, 1)

    # Memory

    def on_stack(self, nbytes: int) -> str:
        return self.at_entry(f"alloca [{nbytes} x i8], align {CACHE_LINE}")

    def load(self, pointer: Scalar, dtype: DType, step: int = 1) -> Elements:
        """Elements that are `step` apart. No byte beyond the last of them is read."""
        held = stored(dtype)
        if step == 0:
            value = self.spread(
                self.let(f"load {element_type(held)}, ptr {pointer}, align 1"), held
            )
        elif step == 1 or self.lanes == 1:
            value = self.value(f"load {self.type_of(held)}, ptr {pointer}, align 1", held)
        else:
            value = self._load_every(step, pointer, held)
        return value.convert(dtype)

    def _load_every(self, step: int, pointer: Scalar, dtype: DType) -> Elements:
        """Two overlapping loads, of which the first starts and the second ends with an element."""
        span = (self.lanes - 1) * step + 1
        # The largest power of two that is less than the span.
        width = 2 ** ((span - 1).bit_length() - 1)
        kind, overlap = self.type_of(dtype, width), 2 * width - span
        last = self.advance(pointer, span - width, dtype.itemsize)
        halves = [self.let(f"load {kind}, ptr {start}, align 1") for start in (pointer, last)]
        order = [place if place < width else place + overlap for place in range(0, span, step)]
        picked = self.shuffle(kind, halves[0], _in_units(order, dtype), halves[1])
        return Elements(self, dtype, picked, self.lanes)

    def _mask_for(self, mask: Elements, dtype: DType) -> Elements:
        if dtype != COMPLEX128:
            return mask
        order = [unit // 2 for unit in range(2 * mask.lanes)]
        doubled = self.shuffle(self.type_of(BOOL, mask.lanes), mask.handle, order)
        return Elements(self, BOOL, doubled, len(order))

    def load_some(self, pointer: Scalar, dtype: DType, mask: Elements) -> Elements:
        """Read only the masked lanes of a vector; the others are 0."""
        zeros = self.literal(0, stored(dtype), mask.lanes)
        kind = self.type_of(zeros.dtype, zeros.lanes)
        mask = self._mask_for(mask, dtype)
        loaded = self.call("llvm.masked.load", kind, ("ptr", pointer), mask, zeros)
        return Elements(self, zeros.dtype, loaded, zeros.lanes).convert(dtype)

    def store(self, pointer: Scalar, value: Elements) -> None:
        self.do(f"store {self.typed(value.convert(stored(value.dtype)))}, ptr {pointer}, align 1")

    def store_some(self, pointer: Scalar, value: Elements, mask: Elements) -> None:
        """Write only the masked lanes. Before AVX-512, that can cost a dozen plain stores."""
        held = value.convert(stored(value.dtype))
        self.call(
            "llvm.masked.store", "void", held, ("ptr", pointer), self._mask_for(mask, held.dtype)
        )

    def move_bytes(self, target: Scalar, source: Scalar, nbytes: Elements) -> None:
        """The two places may overlap."""
        is_volatile = ("i1", "false")
        self.call("llvm.memmove", "void", ("ptr", target), ("ptr", source), nbytes, is_volatile)

    def stream_aligned(self, pointer: Scalar, value: Elements) -> None:
        """Store past the cache, at a multiple of the value's size. A fence must follow."""
        held, alignment = value.convert(stored(value.dtype)), self._alignment(value)
        self.do(
            f"store {self.typed(held)}, ptr {pointer}, align {alignment}, !nontemporal !{{i32 1}}"
        )

    def stream(self, pointer: Scalar, value: Elements) -> None:
        """Store past the cache if the address is aligned for that. A fence must follow."""
        with self.if_(self.integer(self.misalignment(pointer, self._alignment(value))).equals(0)):
            self.stream_aligned(pointer, value)
        with self.else_():
            self.store(pointer, value)

    def _alignment(self, value: Elements) -> int:
        return min((value.lanes or self.lanes) * value.dtype.itemsize, CACHE_LINE)

    def prefetch(self, pointer: Scalar, nbytes: int = 1, ahead: Scalar = 0) -> None:
        """Ask for the bytes that will be read some way after these. Any address is safe."""
        to_read, into_every_cache, as_data = ("i32", 0), ("i32", 3), ("i32", 1)
        for line in range(0, nbytes, CACHE_LINE):
            place = self.advance(self.advance(pointer, ahead), line)
            self.call("llvm.prefetch", "void", ("ptr", place), to_read, into_every_cache, as_data)

    # Control flow with values

    def range(self, start: Scalar, stop: Scalar, step: Scalar = 1) -> Iterator[Elements]:
        """A loop in the code, upward. Python runs its body once."""
        index = Variable(self.integer(start))

        def has_more() -> Elements:
            return index.value < self.integer(stop)

        def step_on() -> Elements:
            index.value = self.integer(self.scalar("add nsw", index.value, step))
            return has_more()

        with self.if_(has_more()), self.repeat(while_=step_on):
            yield index.value

    def loop(
        self,
        bounds: tuple[Scalar, Scalar, Scalar],
        body: Callable[..., Sequence[Elements] | None],
        carried: Sequence[Elements] = (),
    ) -> list[Elements]:
        """`for index in range(*bounds): carried = body(index, *carried)`."""
        variables = [Variable(value) for value in carried]
        for index in self.range(*bounds):
            _assign(variables, body(index.handle, *[each.value for each in variables]))
        return [each.value for each in variables]

    def when(
        self,
        condition: Scalar,
        body: Callable[[], Sequence[Elements] | None],
        otherwise: Sequence[Elements] = (),
    ) -> list[Elements]:
        """`body() if condition else otherwise`."""
        variables = [Variable(value) for value in otherwise]
        with self.if_(condition):
            _assign(variables, body())
        return [each.value for each in variables]
