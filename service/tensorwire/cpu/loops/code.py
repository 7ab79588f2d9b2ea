"""An assembler that knows the arrays, the memory and the callback of a graph's function."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, COMPLEX64, INT64, UINT64, DType
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.assembler import Assembler, Scalar
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.cpu.loops import layout
from tensorwire.cpu.loops.layout import WORD, word_count
from tensorwire.ir.control import LIST

# Where operands and results are handed over, the slots of the sites, and Python's function.
PARAMETERS = "ptr %words, ptr %slots, ptr %callback"
# Whether a vector can be read and written in part at no extra cost.
HAS_MASKS = VECTOR_BYTES == 64
# A shorter row is copied faster than C's function is called.
_LEAST_MOVED_BYTES = 96
_RARELY = '!prof !{!"branch_weights", i32 1, i32 4000}'


class Strided(NamedTuple):
    """An array. Strides count bytes."""

    dtype: DType
    owner: Elements
    start: Elements
    shape: tuple[Elements, ...]
    strides: tuple[Elements, ...]

    @property
    def words(self) -> tuple[Elements, ...]:
        return self.owner, self.start, *self.shape, *self.strides

    def at(self, *index: Elements) -> "Strided":
        """What is left once the first axes are indexed."""
        code, start = self.start.builder, self.start
        for stride, position in zip(self.strides, index, strict=False):
            start = code.pointer(code.advance(start, position, stride))
        rest = slice(len(index), None)
        return Strided(self.dtype, self.owner, start, self.shape[rest], self.strides[rest])

    def load(self, *index: Elements) -> Elements:
        loaded: Elements = self.start.builder.load(self.at(*index).start, held_as(self.dtype))
        return loaded

    def store(self, value: Elements, *index: Elements) -> None:
        self.start.builder.store(self.at(*index).start, value)

    def permuted(self, axes: Sequence[int]) -> "Strided":
        shape, strides = (tuple(each[axis] for axis in axes) for each in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)


Held: TypeAlias = Elements | Strided


def from_words(dtype: DType, words: Sequence[Elements]) -> Strided:
    rank = len(words) // 2 - 1
    return Strided(dtype, words[0], words[1], tuple(words[2 : 2 + rank]), tuple(words[2 + rank :]))


def any_of(conditions: Iterable[Elements]) -> Elements:
    return functools.reduce(operator.or_, conditions)


def wrapped(position: Elements, length: Elements) -> tuple[Elements, Elements]:
    """A position counted from the start, and whether it is out of range."""
    position = where(position < 0, position + length, position)
    return position, position.view(UINT64) >= length.view(UINT64)


class LoopCode(Assembler):
    """`aborted` is what the function returns if it declines, or Python tells it to stop."""

    def __init__(self, name: str, parameters: str, aborted: int) -> None:
        super().__init__(name, parameters)
        self.sites = 0
        self._aborted = aborted
        # By name, the functions that it calls, each with its text.
        self.helpers: dict[str, tuple[Assembler, str]] = {}

    def new_label(self) -> str:
        return self._labels(1)[0]

    @contextlib.contextmanager
    def rarely(self, condition: Scalar) -> Iterator[None]:
        """As `if_`, with the body out of the way."""
        body, after = self._labels(2)
        self._end_block(f"br i1 {condition}, label %{body}, label %{after}, {_RARELY}", body)
        yield
        self.jump(after, then_enter=after)

    def decline_if(self, condition: Elements) -> None:
        """Python then does the step with the same operands, so none may have been changed."""
        with self.rarely(condition):
            self.leave(self._aborted)

    def constant(self, array: Array) -> Elements:
        held = held_as(array.dtype)
        if held == COMPLEX64:
            return self.literal(int.from_bytes(array.tobytes(), "little", signed=True), held, 1)
        return self.literal(array.view(held).item(), held, 1)

    def word_at(self, base: Scalar, index: int) -> str:
        return self.let(f"getelementptr i64, ptr {base}, i64 {index}") if index else str(base)

    def field(self, header: Scalar, index: int, dtype: DType = INT64) -> Elements:
        return self.load(self.word_at(header, index), dtype)

    def set_field(self, header: Scalar, index: int, value: Elements) -> None:
        self.store(self.word_at(header, index), value)

    def read_value(self, base: Scalar, first: int, spec: TensorSpec) -> Held:
        if not spec.shape:
            return self.field(base, first, held_as(spec.dtype))
        dtypes = [LIST, LIST] + [INT64] * (2 * len(spec.shape))
        words = [self.field(base, first + index, dtype) for index, dtype in enumerate(dtypes)]
        return from_words(spec.dtype, words)

    def read_values(self, base: Scalar, specs: Iterable[TensorSpec]) -> list[Held]:
        values, first = [], 0
        for spec in specs:
            values.append(self.read_value(base, first, spec))
            first += word_count(spec)
        return values

    def write_values(
        self, base: Scalar, values: Iterable[Held], first: int = 0, lengths_only: bool = False
    ) -> None:
        words: list[Elements] = []
        for value in values:
            if isinstance(value, Strided):
                words += value.shape if lengths_only else value.words
            else:
                words.append(value)
        for word in words:
            self.set_field(base, first, word)
            first += word_count(TensorSpec(word.dtype, ()))

    def ask(self, request: int, first: Scalar = 0, second: Scalar = 0) -> Elements:
        """Call Python, whose answer of 0 ends the function."""
        given = [("i64", each) for each in (request, first, second)]
        return self.insist(self.call(self.pointer("%callback"), "i64", *given))

    def call_at(self, address: int, *arguments: Elements | tuple[str, Scalar]) -> str:
        """For code that is never saved, since the address holds only in this process."""
        return self.call(self.pointer(f"inttoptr (i64 {address} to ptr)"), "i64", *arguments)

    def call_helper(
        self, write: Callable[..., Elements], arguments: Sequence[Elements], *options: int
    ) -> Elements:
        """`write(code, *options)` writes the function, once. Its result is never 0."""
        name = "_".join(map(str, (write.__name__, *options)))
        if name not in self.helpers:
            code = LoopCode(name, "ptr %arena, ptr %callback", 0)
            code.helpers = self.helpers
            self.helpers[name] = code, code.finish(write(code, *options))
        shared = ("ptr", "%arena"), ("ptr", "%callback")
        return self.insist(self.call(name, "i64", *shared, *arguments))

    def take_parameters(self, pointers: int, integers: int) -> list[Elements]:
        return [*map(self.parameter, [LIST] * pointers + [INT64] * integers)]

    def insist(self, answer: str) -> Elements:
        self.decline_if(self.integer(answer).equals(0))
        return self.integer(answer)

    def hold(self, header: Elements, change: int) -> None:
        self.set_field(header, layout.HOLDERS, self.field(header, layout.HOLDERS) + change)

    def new_sites(self, count: int) -> str:
        """The address of their slots."""
        self.sites += count
        return self.word_at("%slots", (self.sites - count) * layout.SITE_WORDS)

    def new_header(self, nbytes: Elements) -> Elements:
        given = ("ptr", self.new_sites(1)), ("ptr", "%callback"), nbytes
        return self.insist(self.call("allocate", "i64", *given)).convert(LIST)

    def capped_product(self, a: Elements, b: Elements) -> Elements:
        """Of numbers that are not negative."""
        product = (a * b).view(UINT64)
        is_vast = a.apply("product_overflows", b, dtype=BOOL) | (product > layout.TOO_MANY_BYTES)
        return where(is_vast, layout.TOO_MANY_BYTES, product).view(INT64)

    def size_of(self, shape: Sequence[Elements]) -> Elements:
        return functools.reduce(operator.mul, shape) if shape else self.integer(1)

    def allocate(self, dtype: DType, shape: Sequence[Elements]) -> Strided:
        """A dense array. Its site is this place in the code."""
        strides = [self.integer(dtype.itemsize)]
        for length in reversed(shape):
            # An empty array counts as one that is not, so that no loop over it is endless.
            strides.insert(0, self.capped_product(strides[0], where(length > 0, length, 1)))
        owner = self.new_header(strides[0])
        start = self.pointer(self.word_at(owner, layout.HEADER_BYTES // WORD))
        return Strided(dtype, owner, start, tuple(shape), tuple(strides[1:]))

    def each_index(self, shape: Sequence[Elements]) -> Iterator[tuple[Elements, ...]]:
        """Nested loops, in C order. Python runs their body once."""
        if not shape:
            yield ()
            return
        for first in self.range(0, shape[0]):
            for rest in self.each_index(shape[1:]):
                yield first, *rest

    def copy(self, target: Strided, source: Held) -> None:
        """The source has the target's shape, or is a scalar."""
        if not (isinstance(source, Strided) and target.shape):
            element = source.load() if isinstance(source, Strided) else source
            for index in self.each_index(target.shape):
                target.store(element, *index)
            return
        length, size = target.shape[-1], target.dtype.itemsize
        are_dense = target.strides[-1].equals(size) & source.strides[-1].equals(size)
        is_moved = are_dense & (length * size >= _LEAST_MOVED_BYTES)
        for index in self.each_index(target.shape[:-1]):
            to, row = target.at(*index), source.at(*index)
            with self.if_(is_moved):
                self.move_bytes(to.start, row.start, length * size)
            with self.else_():
                for position in self.range(0, length):
                    to.store(row.load(position), position)

    def lanes_for(self, count: Elements, lanes: int) -> Elements:
        """A mask of the first `count` lanes, which is at least one, or else of them all."""
        spare = self.scalar("sub", 64, self.least(count, lanes))
        return self.as_mask(self.integer(self.scalar("lshr", -1, spare)), lanes)

    def as_mask(self, bits: Elements, lanes: int) -> Elements:
        """Of a word's lowest bits."""
        lowest = self.let(f"trunc i64 {bits} to i{lanes}") if lanes < 64 else bits
        return self.value(f"bitcast i{lanes} {lowest} to <{lanes} x i1>", BOOL, lanes)

    def has_gaps(self, array: Strided) -> Elements:
        """Whether it is anything but dense and in C order."""
        wanted, wrong = self.integer(array.dtype.itemsize), []
        for length, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
            wrong.append(~stride.equals(wanted) & (length > 1))
            wanted *= length
        return any_of(wrong)
