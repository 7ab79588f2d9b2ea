"""Writes one function in LLVM's text form, which is many times quicker than `llvmlite.ir`.

Scalars and pointers are plain strings, such as `%v7` or `16`. Vectors are `Elements`s.
"""

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence

from tensorwire.core.dtypes import BOOL, FLOAT64, UINT8, DType
from tensorwire.cpu.codegen.values import OPERATIONS, Elements

Scalar = str | int
CACHE_LINE = 64


def element_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def stored(dtype: DType) -> DType:
    """A bool is a bit in a register and a byte in memory."""
    return UINT8 if dtype == BOOL else dtype


def _number_text(number: float, dtype: DType) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", float(dtype.type(number))).hex()
    return str(bool(number)).lower() if dtype == BOOL else str(int(number))


class Assembler:
    def __init__(self, name: str, parameters: str, lanes: int) -> None:
        self.lanes = lanes
        self.declarations: set[str] = set()
        self._head = f"define i64 @{name}({parameters}) #0 {{\nentry:"
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._block = "entry"
        self._numbers = itertools.count()

    def finish(self, result: Scalar = 0) -> str:
        return "\n".join([self._head, *self._entry, *self._lines, f"ret i64 {result}\n}}"])

    # Instructions

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def call(self, function: str, result: str, *arguments: tuple[str, Scalar]) -> str:
        kinds = ", ".join(kind for kind, _ in arguments)
        self.declarations.add(f"declare {result} @{function}({kinds})")
        given = ", ".join(f"{kind} {name}" for kind, name in arguments)
        if result == "void":
            self.do(f"call void @{function}({given})")
            return ""
        return self.let(f"call {result} @{function}({given})")

    def on_stack(self, nbytes: int) -> str:
        name = f"%v{next(self._numbers)}"
        self._entry.append(f"{name} = alloca [{nbytes} x i8], align 64")
        return name

    # Whole numbers and addresses

    def scalar(self, instruction: str, first: Scalar, second: Scalar) -> str:
        return self.let(f"{instruction} i64 {first}, {second}")

    def least(self, first: Scalar, second: Scalar) -> str:
        return self.call("llvm.smin.i64", "i64", ("i64", first), ("i64", second))

    def greatest(self, first: Scalar, second: Scalar) -> str:
        return self.call("llvm.smax.i64", "i64", ("i64", first), ("i64", second))

    def advance(self, pointer: str, count: Scalar, step_bytes: Scalar = 1) -> str:
        distance = self.scalar("mul", count, step_bytes)
        return self.let(f"getelementptr i8, ptr {pointer}, i64 {distance}")

    def word(self, pointer: str, index: Scalar, kind: str = "i64") -> str:
        return self.let(f"load {kind}, ptr {self.advance(pointer, index, 8)}")

    # Vectors

    def type_of(self, dtype: DType, lanes: int | None = None) -> str:
        return f"<{lanes or self.lanes} x {element_type(dtype)}>"

    def typed(self, value: Elements) -> str:
        return f"{self.type_of(value.dtype)} {value.handle}"

    def value(self, instruction: str, dtype: DType) -> Elements:
        return Elements(self, dtype, self.let(instruction))

    def literal(self, number: float, dtype: DType) -> Elements:
        return Elements(self, dtype, f"splat ({element_type(dtype)} {_number_text(number, dtype)})")

    def hidden_one(self) -> Elements:
        """A float64 1 that LLVM cannot see, and so cannot take out of a product."""
        bits = f"%v{next(self._numbers)}"
        self._entry.append(f'{bits} = call i64 asm "", "=r,0"(i64 {0x3FF << 52})')
        self._entry.append(f"{bits}.one = bitcast i64 {bits} to double")
        return self.spread(f"{bits}.one", FLOAT64)

    def apply(self, name: str, operands: Sequence[Elements], dtype: DType) -> Elements:
        return OPERATIONS[name].emit(dtype, *operands)

    def suffix(self, dtype: DType) -> str:
        """How an intrinsic's name spells a vector's type."""
        element = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else element_type(dtype)
        return f"v{self.lanes}{element}"

    def intrinsic(self, name: str, *operands: Elements) -> Elements:
        dtype = operands[0].dtype
        arguments = [(self.type_of(dtype), operand.handle) for operand in operands]
        function = f"llvm.{name}.{self.suffix(dtype)}"
        return Elements(self, dtype, self.call(function, self.type_of(dtype), *arguments))

    def shuffle(self, kind: str, first: str, order: Sequence[int], second: str = "poison") -> str:
        places = ", ".join(f"i32 {place}" for place in order)
        return self.let(
            f"shufflevector {kind} {first}, {kind} {second}, <{len(order)} x i32> <{places}>"
        )

    def spread(self, scalar: Scalar, dtype: DType) -> Elements:
        kind = self.type_of(dtype, 1)
        single = self.let(f"insertelement {kind} poison, {element_type(dtype)} {scalar}, i32 0")
        return Elements(self, dtype, self.shuffle(kind, single, [0] * self.lanes))

    def lane_numbers(self, dtype: DType) -> Elements:
        numbers = ", ".join(f"{element_type(dtype)} {lane}" for lane in range(self.lanes))
        return Elements(self, dtype, f"<{numbers}>")

    def any_lane(self, mask: Elements) -> str:
        bits = self.let(f"bitcast {self.typed(mask)} to i{self.lanes}")
        return self.let(f"icmp ne i{self.lanes} {bits}, 0")

    @contextlib.contextmanager
    def with_lanes(self, lanes: int) -> Iterator[None]:
        before, self.lanes = self.lanes, lanes
        yield
        self.lanes = before

    # Memory

    def load(self, pointer: str, dtype: DType, step: int = 1) -> Elements:
        """Elements that are `step` apart. No byte beyond the last of them is read."""
        held = stored(dtype)
        if step == 0:
            value = self.spread(
                self.let(f"load {element_type(held)}, ptr {pointer}, align 1"), held
            )
        elif step == 1:
            value = self.value(f"load {self.type_of(held)}, ptr {pointer}, align 1", held)
        else:
            value = self._load_every(step, pointer, held)
        return value.convert(dtype)

    def _load_every(self, step: int, pointer: str, dtype: DType) -> Elements:
        """Two overlapping loads, of which the first starts and the second ends with an element."""
        span = (self.lanes - 1) * step + 1
        width = 1 << (span - 1).bit_length() - 1
        kind, overlap = self.type_of(dtype, width), 2 * width - span
        last = self.advance(pointer, span - width, dtype.itemsize)
        halves = [self.let(f"load {kind}, ptr {start}, align 1") for start in (pointer, last)]
        order = [place + overlap * (place >= width) for place in range(0, span, step)]
        return Elements(self, dtype, self.shuffle(kind, halves[0], order, halves[1]))

    def load_some(self, pointer: str, dtype: DType, mask: Elements) -> Elements:
        """Read only the masked lanes; the others are 0."""
        held = stored(dtype)
        kind = self.type_of(held)
        arguments = ("ptr", pointer), (self.type_of(BOOL), mask.handle), (kind, "zeroinitializer")
        name = f"llvm.masked.load.{self.suffix(held)}.p0"
        return Elements(self, held, self.call(name, kind, *arguments)).convert(dtype)

    def store(self, pointer: str, value: Elements) -> None:
        self.do(f"store {self.typed(value.convert(stored(value.dtype)))}, ptr {pointer}, align 1")

    def stream(self, pointer: str, value: Elements) -> None:
        """Store past the cache if the address is aligned for that. A fence must follow."""
        held = value.convert(stored(value.dtype))
        nbytes = min(self.lanes * held.dtype.itemsize, CACHE_LINE)
        aligned = self.scalar("icmp eq", self.misalignment(pointer, nbytes), 0)
        past_cache = f"store {self.typed(held)}, ptr {pointer}, align {nbytes}, !nontemporal !0"
        self.when(aligned, lambda: self.do(past_cache))
        self.when(self.let(f"xor i1 {aligned}, true"), lambda: self.store(pointer, held))

    def misalignment(self, pointer: str, nbytes: int) -> str:
        return self.scalar("and", self.let(f"ptrtoint ptr {pointer} to i64"), nbytes - 1)

    def prefetch(self, pointer: str, nbytes: int, ahead: Scalar) -> None:
        """Ask for the bytes that will be read some way after these. Any address is safe."""
        for line in range(0, nbytes, CACHE_LINE):
            place = self.advance(self.advance(pointer, ahead), line)
            self.call(
                "llvm.prefetch.p0", "void", ("ptr", place), ("i32", 0), ("i32", 3), ("i32", 1)
            )

    # Control flow

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(count)]

    def _enter(self, label: str) -> None:
        self.do(f"{label}:")
        self._block = label

    def loop(
        self,
        bounds: tuple[Scalar, Scalar, Scalar],
        body: Callable[..., Sequence[Elements] | None],
        carried: Sequence[Elements] = (),
    ) -> list[Elements]:
        """`for index in range(*bounds): carried = body(index, *carried)`."""
        start, stop, step = bounds
        before = self._block
        inside, after = self._labels(2)
        self.do(f"br i1 {self.scalar('icmp slt', start, stop)}, label %{inside}, label %{after}")
        self._enter(inside)
        # What comes round from the body's end has no name yet, so these lines are finished later.
        first_phi = len(self._lines)
        index = self.let(f"phi i64 [{start}, %{before}]")
        current = [self._phi((value, before)) for value in carried]
        updated = list(body(index, *current) or ())
        following, end = self.scalar("add nsw", index, step), self._block
        for line, name in enumerate([following, *(each.handle for each in updated)], first_phi):
            self._lines[line] += f", [{name}, %{end}]"
        again = self.scalar("icmp slt", following, stop)
        self.do(f"br i1 {again}, label %{inside}, label %{after}")
        self._enter(after)
        pairs = zip(carried, updated, strict=True)
        return [self._phi((old, before), (new, end)) for old, new in pairs]

    def when(
        self,
        condition: str,
        body: Callable[[], Sequence[Elements] | None],
        otherwise: Sequence[Elements] = (),
    ) -> list[Elements]:
        """`body() if condition else otherwise`."""
        before = self._block
        inside, after = self._labels(2)
        self.do(f"br i1 {condition}, label %{inside}, label %{after}")
        self._enter(inside)
        results, end = body() or (), self._block
        self.do(f"br label %{after}")
        self._enter(after)
        pairs = zip(otherwise, results, strict=True)
        return [self._phi((old, before), (new, end)) for old, new in pairs]

    def leave(self) -> None:
        """Return 0 from the function."""
        self.do("ret i64 0")
        self._enter(*self._labels(1))

    def _phi(self, *sources: tuple[Elements, str]) -> Elements:
        dtype = sources[0][0].dtype
        choices = ", ".join(f"[{value.handle}, %{block}]" for value, block in sources)
        return self.value(f"phi {self.type_of(dtype)} {choices}", dtype)
