"""Writes the exact products of a tile's codes with some queries', in the processor's best way."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.dtypes import INT8, INT32, UINT8, DType
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import Processor
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.vectors import shuffle, splat
from tensorwire.search.rounding import BIAS, CODES_TO_A_WORD, GROUP
from tensorwire.search.sketch import TILE_ROWS

_INT16: DType = np.dtype("int16")
_WORDS_TO_A_GROUP = GROUP // CODES_TO_A_WORD
# Vectors of bytes, of the rows and of a query, for each word of a group.
_Words = Sequence[tuple[Elements, Elements]]


class Method(NamedTuple):
    # Adds a group's products to a total for each row.
    add_group: Callable[[Elements, _Words], Elements]
    # The rows in a vector.
    lanes: int
    # Whether it takes the rows' codes with their bias.
    is_biased: bool
    # Whether it adds half of a group's products in 16 bits, which takes coarser queries.
    sums_in_16_bits: bool = False


def _call(name: str, dtype: DType, lanes: int, *operands: Elements) -> Elements:
    code: Assembler = operands[0].builder
    return Elements(code, dtype, code.call(name, code.type_of(dtype, lanes), *operands), lanes)


def _in_pairs(total: Elements, words: _Words) -> Elements:
    """AVX2 and AVX-512. The query's codes are small enough for the sums in 16 bits."""
    name = "llvm.x86.avx2.{}" if total.lanes == 8 else "llvm.x86.avx512.{}.512"
    multiply, widen = (
        ("pmadd.ub.sw", "pmadd.wd") if total.lanes == 8 else ("pmaddubs.w", "pmaddw.d")
    )
    products = [_call(name.format(multiply), _INT16, 2 * total.lanes, *word) for word in words]
    pairs = functools.reduce(operator.add, products)
    return total + _call(name.format(widen), INT32, total.lanes, pairs, pairs.like(1))


def _by_instruction(name: str, total: Elements, words: _Words) -> Elements:
    """One that adds the four products of each word to its lane."""
    group = total.like(0)
    for word in words:
        group = _call(name, INT32, total.lanes, group, *word)
    return total + group


def _plainly(total: Elements, words: _Words) -> Elements:
    products = [rows.convert(_INT16) * query.convert(_INT16) for rows, query in words]
    # Two products of codes with no bias fit in 16 bits.
    for sums in map(operator.add, products[::2], products[1::2]):
        for first in range(CODES_TO_A_WORD):
            total += shuffle(sums, range(first, sums.lanes, CODES_TO_A_WORD)).convert(INT32)
    return total


def _vnni(lanes: int) -> Method:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * lanes}"
    return Method(functools.partial(_by_instruction, name), lanes, is_biased=True)


METHODS = {
    "avx512vnni": _vnni(16),
    "avxvnni": _vnni(8),
    "avx512": Method(_in_pairs, 16, is_biased=True, sums_in_16_bits=True),
    "avx2": Method(_in_pairs, 8, is_biased=True, sums_in_16_bits=True),
    "dotprod": Method(
        functools.partial(_by_instruction, "llvm.aarch64.neon.sdot"), 4, is_biased=False
    ),
    "plain": Method(_plainly, 4, is_biased=False),
}


def method_for(processor: Processor) -> str:
    features = processor.features.split(",")
    if not processor.is_x86:
        return "dotprod" if "+dotprod" in features else "plain"
    if processor.has("avx512bw", 4):
        return "avx512vnni" if "+avx512vnni" in features else "avx512"
    if processor.has("avx2", 3):
        return "avxvnni" if "+avxvnni" in features else "avx2"
    return "plain"


def _as_bytes(words: Elements) -> Elements:
    code: Assembler = words.builder
    lanes = CODES_TO_A_WORD * words.lanes
    return code.value(f"bitcast {code.typed(words)} to {code.type_of(INT8, lanes)}", INT8, lanes)


def write_dots(
    method: Method,
    tiles: Sequence[Buffer],
    queries: Sequence[tuple[Buffer, Elements]],
    fetch_ahead: Elements | int,
) -> list[list[Elements]]:
    """The products for each query and tile. A query comes with its bias.

    All are int32, and a tile has a row for each word of the codes. `fetch_ahead` is how far ahead
    of each tile memory is to be prefetched.
    """
    code, firsts = tiles[0].code, range(0, TILE_ROWS, method.lanes)
    parts = [(tile, first) for tile in tiles for first in firsts]
    starts = [-bias if method.is_biased else bias.like(0) for _, bias in queries]
    totals = [[Variable(splat(start, method.lanes)) for _ in parts] for start in starts]

    def codes(tile: Buffer, word: Elements, first: int) -> Elements:
        biased = _as_bytes(tile.load(word, first, lanes=method.lanes))
        return biased if method.is_biased else (biased.view(UINT8) ^ BIAS).view(INT8)

    for group in code.range(0, queries[0][0].shape[0], _WORDS_TO_A_GROUP):
        for tile in tiles:
            code.prefetch(tile.at(group).start, TILE_ROWS * GROUP, fetch_ahead)
        words = [group + word for word in range(_WORDS_TO_A_GROUP)]
        for (query, _), own_totals in zip(queries, totals, strict=True):
            factors = [_as_bytes(splat(query.load(word), method.lanes)) for word in words]
            for total, (tile, first) in zip(own_totals, parts, strict=True):
                rows = [codes(tile, word, first) for word in words]
                total.value = method.add_group(total.value, [*zip(rows, factors, strict=True)])
    return [
        [_joined(own[at : at + len(firsts)]) for at in range(0, len(parts), len(firsts))]
        for own in totals
    ]


def _joined(totals: Sequence[Variable]) -> Elements:
    parts = [total.value for total in totals]
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(low, range(2 * low.lanes), high) for low, high in pairs]
    return parts[0]
