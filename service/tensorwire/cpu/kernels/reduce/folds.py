"""The folds that reductions are made of."""

import operator
from collections.abc import Callable

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT8, UINT64, DType
from tensorwire.cpu.chains.chain import FOLDS, fold
from tensorwire.cpu.codegen.folding import CHUNK_TERMS, Fold, State
from tensorwire.cpu.codegen.native import processor
from tensorwire.cpu.codegen.primitives import fma
from tensorwire.cpu.codegen.values import INT32, Elements, is_nan, signed_twin, where
from tensorwire.cpu.codegen.vectors import fold_lanes, smaller, splat
from tensorwire.cpu.kernels.reduce.limbs import HEADROOM

# Every other dtype fits one of these.
ORDERED_DTYPES = (UINT8, INT32, INT64, UINT64, FLOAT32, FLOAT64)
SQUARES_UNIT = 2.0**600
_Beats = Callable[[Elements, Elements], Elements]


def _define(declared: Fold) -> None:
    FOLDS[declared.name, declared.dtype] = declared


def _define_sums(
    name: str,
    dtype: DType,
    totals: tuple[DType, ...],
    absorb: Callable[..., State],
    parameters: tuple[DType, ...] = (),
) -> None:
    """A fold whose state is running totals."""
    _define(
        Fold(
            name,
            dtype,
            tuple((total, 0) for total in totals),
            lambda state, term, _position, *given: absorb(*state, term, *given),
            merge=lambda first, second: list(map(operator.add, first, second)),
            combine=lambda *chunks: [fold("total", part)[0] for part in chunks],
            parameters=parameters,
            widens=totals[-1] == INT32,
        )
    )


def _add(total: Elements, term: Elements) -> State:
    return [total + term.convert(total.dtype)]


def _add_widened(total: Elements, term: Elements) -> State:
    """With the bits of `_add`. AMD's adders also widen, while its multipliers are idle."""
    if processor().is_first_zen or not processor().has("fma", 3):
        return _add(total, term)
    return [fma(term.convert(FLOAT64), total.builder.hidden_one(), total)]


def _add_with_headroom(total: Elements, scaled: Elements, term: Elements) -> State:
    return total + term, fma(term, 1 / HEADROOM, scaled)


def _add_halves(high: Elements, low: Elements, term: Elements) -> State:
    return high + (term >> 32).view(INT64), low + (term & 0xFFFFFFFF).view(INT64)


def _add_square(squares: Elements, term: Elements, centre: Elements) -> State:
    deviation = term.convert(FLOAT64) - centre
    return [fma(deviation, deviation, squares)]


def _add_square_by_size(
    small: Elements, middling: Elements, large: Elements, term: Elements
) -> State:
    """Three sums of all the squares, in three units, of which one will suit their size."""
    # Squares that would be subnormal are left out where they cannot matter, since they are slow.
    magnified = term * SQUARES_UNIT
    plain = where(abs(term) < 2.0**-510, 0, term)
    shrunk = where(abs(term) < 2.0**100, 0, term) * (1 / SQUARES_UNIT)
    return fma(magnified, magnified, small), fma(plain, plain, middling), fma(shrunk, shrunk, large)


def _add_scaled_square(
    squares: Elements, total: Elements, term: Elements, centre: Elements, scale: Elements
) -> State:
    deviation = fma(term, scale, -centre)
    return fma(deviation, deviation, squares), total + deviation


for _dtype in BOOL, UINT8:
    _define_sums("total", _dtype, (INT32,), _add)
for _dtype, _total in (INT32, INT64), (INT64, INT64), (FLOAT64, FLOAT64):
    _define_sums("total", _dtype, (_total,), _add)
_define_sums("total", FLOAT32, (FLOAT64,), _add_widened)
_define_sums("total_with_headroom", FLOAT64, (FLOAT64, FLOAT64), _add_with_headroom)
for _dtype in INT64, UINT64:
    _define_sums("total_of_halves", _dtype, (INT64, INT64), _add_halves)
_define_sums("squares_by_size", FLOAT64, (FLOAT64, FLOAT64, FLOAT64), _add_square_by_size)
_define_sums("squares", FLOAT32, (FLOAT64,), _add_square, (FLOAT64,))
_define_sums("scaled_squares", FLOAT64, (FLOAT64, FLOAT64), _add_scaled_square, (FLOAT64, FLOAT64))


def _define_truth(name: str, join: Callable[[Elements, Elements], Elements], start: bool) -> None:
    _define(
        Fold(
            name,
            BOOL,
            ((UINT8, start),),
            absorb=lambda state, term, _position: [join(state[0], term.convert(UINT8))],
            merge=lambda first, second: [join(first[0], second[0])],
            combine=lambda chunks: fold(name, chunks.convert(BOOL)),
        )
    )


_define_truth("any", operator.or_, False)
_define_truth("all", operator.and_, True)


def _better(beats: _Beats, best: Elements, other: Elements) -> Elements:
    winner = where(beats(other, best), other, best)
    if best.dtype.kind != "f":
        return winner
    # All bits set is a NaN, which then stays, since nothing beats it.
    bits = signed_twin(best.dtype)
    return (winner.view(bits) | -is_nan(other).convert(bits)).view(best.dtype)


def _define_extreme(name: str, dtype: DType, beats: _Beats, worst: float) -> None:
    _define(
        Fold(
            name,
            dtype,
            ((dtype, worst),),
            absorb=lambda state, term, _position: [_better(beats, state[0], term)],
            merge=lambda first, second: [_better(beats, first[0], second[0])],
            combine=lambda chunks: fold(name, chunks),
        )
    )


def _define_extreme_number(extreme: str, dtype: DType, beats: _Beats) -> None:
    """NaN is passed over, and is the result only where there is nothing else."""
    name = f"{extreme}_number"

    def better(best: Elements, other: Elements) -> State:
        return [where(is_nan(other), best, where(beats(best, other), best, other))]

    _define(
        Fold(
            name,
            dtype,
            ((dtype, np.nan),),
            absorb=lambda state, term, _position: better(state[0], term),
            merge=lambda first, second: better(first[0], second[0]),
            combine=lambda chunks: fold(name, chunks),
        )
    )


def _define_position(extreme: str, dtype: DType, beats: _Beats, worst: float) -> None:
    """NaN beats any number, and the first of equals wins."""
    holds: _Beats = operator.ge if beats is operator.gt else operator.le

    def outranks(challenger: Elements, holder: Elements) -> Elements:
        if dtype.kind != "f":
            return beats(challenger, holder)
        return ~holds(holder, challenger) & ~is_nan(holder)

    def absorb(state: State, term: Elements, position: Elements) -> State:
        # The best does not wait for the mask, which takes several times as long to make.
        return _better(beats, state[0], term), where(outranks(term, state[0]), position, state[1])

    def merge(first: State, second: State) -> State:
        earlier = second[1] < first[1]
        wins = outranks(second[0], first[0]) | (earlier & ~outranks(first[0], second[0]))
        return [where(wins, new, old) for old, new in zip(first, second, strict=True)]

    def merge_lanes(state: State) -> State:
        bests, positions = state
        best = fold_lanes(bests, lambda one, other: where(beats(one, other), one, other))
        ranks = where(bests.equals(splat(best, bests.lanes)), positions, CHUNK_TERMS)
        if dtype.kind != "f":
            return best, fold_lanes(ranks, smaller)
        # NaN ranks before any number, whatever it has made of `best`.
        rank = fold_lanes(where(is_nan(bests), positions - CHUNK_TERMS, ranks), smaller)
        return where(rank < 0, np.nan, best), rank & (CHUNK_TERMS - 1)

    def combine(bests: Elements, positions: Elements) -> State:
        (best,) = fold(extreme, bests)
        tied = bests.equals(best) | is_nan(bests) if dtype.kind == "f" else bests.equals(best)
        return best, *fold("least", where(tied, positions, np.iinfo(INT64).max))

    start = (dtype, worst), (INT32, 0)
    name = f"position_of_{extreme}"
    declared = Fold(name, dtype, start, absorb, merge, combine, locates=True, widens=True)
    _define(declared._replace(merge_lanes=merge_lanes))


for _dtype in ORDERED_DTYPES:
    _ends = (
        (-np.inf, np.inf) if _dtype.kind == "f" else (np.iinfo(_dtype).min, np.iinfo(_dtype).max)
    )
    for _name, _beats, _worst in zip(
        ("greatest", "least"), (operator.gt, operator.lt), _ends, strict=True
    ):
        _define_extreme(_name, _dtype, _beats, _worst)
        _define_position(_name, _dtype, _beats, _worst)
        if _dtype.kind == "f":
            _define_extreme_number(_name, _dtype, _beats)


def split_exponent(x: Elements) -> tuple[Elements, Elements]:
    """As `fraction * 2^exponent`, with 1 <= |fraction| < 2 unless it is 0 or not finite."""
    subnormal = abs(x) < 2.0**-1022
    bits = where(subnormal, x * 2.0**64, x).view(INT64)
    field = bits >> 52 & 0x7FF
    ordinary = (field > 0) & (field < 0x7FF)
    fraction = (bits & ~(0x7FF << 52) | 1023 << 52).view(FLOAT64)
    exponent = field - where(subnormal, field.like(1023 + 64), 1023)
    return where(ordinary, fraction, x), where(ordinary, exponent, 0)


def scaled_product(x: Elements) -> State:
    """The product of float64 terms as `split_exponent` gives it, so that none overflows."""
    fractions, exponents = split_exponent(x)
    fraction, carried = fold("product_of_fractions", fractions)
    fraction, last = split_exponent(fraction)
    return fraction, fold("total", exponents)[0] + carried + last


def _merge_products(first: State, second: State) -> State:
    fraction, exponent = split_exponent(first[0] * second[0])
    return fraction, first[1] + second[1] + exponent


def _combine_products(fractions: Elements, exponents: Elements) -> State:
    fraction, exponent = scaled_product(fractions)
    return fraction, exponent + fold("total", exponents)[0]


# A lane has at most 256 fractions, so two lanes' product is below 2^512.
_define(
    Fold(
        "product_of_fractions",
        FLOAT64,
        ((FLOAT64, 1), (INT64, 0)),
        absorb=lambda state, term, _position: (state[0] * term, state[1]),
        merge=_merge_products,
        combine=_combine_products,
    )
)
_define(
    Fold(
        "wrapped_product",
        INT64,
        ((INT64, 1),),
        absorb=lambda state, term, _position: [state[0] * term],
        merge=lambda first, second: [first[0] * second[0]],
        combine=lambda chunks: fold("wrapped_product", chunks),
    )
)
