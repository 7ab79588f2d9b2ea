"""Makes a loop nest of a phase's arrays, in native code, so that a new shape costs nothing more."""

from typing import Any

from tensorwire.cpu.chains.tables import (
    Status,
    access_at,
    array_at,
    axis_at,
    layout_at,
    lengths_at,
    map_at,
    phase_axis_at,
    strides_at,
)
from tensorwire.cpu.codegen.folding import CHUNK_TERMS, FOLD_LANES
from tensorwire.cpu.codegen.loops import MOST_LANES
from tensorwire.cpu.numba.compiler import helper, inlined
from tensorwire.cpu.parallel.records import reader_of, record, words_at

# In the table of maps: an axis that the phase does not run over.
IGNORED_AXIS = -1

# A tile that is smaller than this costs more to set up than to compute.
_SMALL_TILE = 256
# A specialized loop reads elements that are up to this many apart without copying them first.
_LONGEST_STEP = 4
_FEWEST_CHUNK_ROWS = 32
_MANY_RESULTS = 8
_LARGE_BYTES, _HALF_CACHE_BYTES, _LONG_ROW_BYTES = 512 << 10, 12 << 20, 1 << 10

# In the binary interfaces of Python and NumPy, these follow an object's header.
_HEADER_BYTES, _TUPLE_ITEMS = object.__basicsize__, tuple.__basicsize__
_ndarray_at = reader_of(record("data padded_rank shape strides"))
_RANK_BITS = 0xFFFFFFFF


@inlined
def given_at(arrays: int, number: int) -> Any:
    """One of NumPy's arrays, from the `id` of a tuple of them."""
    return _ndarray_at(words_at(arrays + _TUPLE_ITEMS)[number] + _HEADER_BYTES, 0)


@helper
def has_geometry(arrays: int, geometry: Any) -> bool:
    """Whether the arrays have the shapes and strides of a replay's table."""
    if words_at(arrays + _HEADER_BYTES)[0] != geometry[0]:
        return False
    at = 1
    for number in range(geometry[0]):
        given, rank = given_at(arrays, number), geometry[at]
        if given.padded_rank & _RANK_BITS != rank:
            return False
        for axis in range(rank):
            if words_at(given.shape)[axis] != geometry[at + 1 + axis]:
                return False
            if words_at(given.strides)[axis] != geometry[at + 1 + rank + axis]:
                return False
        at += 1 + 2 * rank
    return True


@helper
def _read_arrays(nest: Any, arrays: int) -> bool:
    """Give the phase's axes their lengths and strides. Returns whether the arrays agree."""
    if words_at(arrays + _HEADER_BYTES)[0] != nest.array_count:
        return False
    # The first time round finds the lengths. The second sees that no output is broadcast.
    for lengths_are_known in range(2):
        for array in range(nest.array_count):
            entry = array_at(nest, array)
            given = given_at(arrays, array)
            if given.padded_rank & _RANK_BITS != entry.rank:
                return False
            entry.start = given.data
            for own in range(entry.rank):
                number, length = map_at(nest, entry.first_axis)[own], words_at(given.shape)[own]
                if number == IGNORED_AXIS or (length == 1 and not entry.written):
                    continue
                axis = phase_axis_at(nest, number)
                if lengths_are_known and length != axis.length:
                    return False
                if length != 1:
                    axis.length = length
                if length != 1 and entry.itemsize:
                    strides_at(nest, axis.strides)[array] = words_at(given.strides)[own]
    return bool(phase_axis_at(nest, nest.kept_rank + nest.reduced_rank + 1).length == 1)


@helper
def _distance(nest: Any, axis: Any, among: Any) -> int:
    """The bytes that a step along `axis` moves, in all the arrays that move along `among`."""
    total = 0
    for array in range(nest.array_count):
        if strides_at(nest, among.strides)[array]:
            total += abs(strides_at(nest, axis.strides)[array])
    return total


@helper
def _swap(first: Any, second: Any) -> None:
    first.length, second.length = second.length, first.length
    first.strides, second.strides = second.strides, first.strides


@helper
def _append(nest: Any, axis: Any) -> None:
    """Add an inner axis. It merges with the nest's last, if every array runs on through both."""
    if axis.length == 1:
        return
    last = axis_at(nest, nest.rank - 1)
    outer, inner = strides_at(nest, last.strides), strides_at(nest, axis.strides)
    for array in range(nest.array_count):
        if last.length > 1 and outer[array] != axis.length * inner[array]:
            last = axis_at(nest, nest.rank)
            nest.rank += 1
            break
    last.length, last.strides = last.length * axis.length, axis.strides


@helper
def _order_axes(nest: Any) -> None:
    """Kept axes go from the longest stride to the shortest. Reduced ones must keep their order."""
    for unsorted in range(nest.kept_rank, 1, -1):
        for number in range(1, unsorted):
            outer, inner = phase_axis_at(nest, number - 1), phase_axis_at(nest, number)
            if _distance(nest, outer, outer) < _distance(nest, inner, inner):
                _swap(outer, inner)
    # A blank frame's axes have length 1, and stand for results or terms where there are none.
    nest.rank = 1
    for number in range(nest.kept_rank):
        _append(nest, phase_axis_at(nest, number))
    if nest.is_elementwise and nest.rank == 1:
        _swap(axis_at(nest, 0), axis_at(nest, 1))
        nest.rank = 2
    nest.outer_rank = nest.rank - (2 if nest.is_elementwise else 1)
    if not nest.is_elementwise:
        nest.rank += 1
        for number in range(nest.kept_rank, nest.kept_rank + nest.reduced_rank):
            _append(nest, phase_axis_at(nest, number))
    nest.terms = 1
    for number in range(nest.outer_rank + 1, nest.rank):
        nest.terms *= axis_at(nest, number).length


@helper
def _goes_across(nest: Any, results: Any, terms: Any) -> bool:
    """Whether results are nearer to one another in memory than terms are."""
    if nest.is_elementwise or results.length == 1:
        return False
    # So few results would leave most of a vector empty, and their terms can be picked out quickly.
    is_small = results.length * nest.terms < _SMALL_TILE
    is_tall = nest.has_folds and nest.terms * MOST_LANES > CHUNK_TERMS
    if results.length <= _LONGEST_STEP and (is_small or is_tall):
        return False
    return bool(nest.terms == 1 or _distance(nest, results, terms) < _distance(nest, terms, terms))


@helper
def _take_chunks_as_results(nest: Any, results: Any, terms: Any) -> None:
    """For one long run of terms, so that a tile can hold several chunks."""
    results.strides = phase_axis_at(nest, nest.kept_rank + nest.reduced_rank).strides
    by_chunk, by_term = strides_at(nest, results.strides), strides_at(nest, terms.strides)
    for array in range(nest.array_count):
        by_chunk[array] += CHUNK_TERMS * by_term[array]
    results.length, nest.tail_terms = nest.terms // CHUNK_TERMS, nest.terms % CHUNK_TERMS
    nest.terms = terms.length = CHUNK_TERMS


@helper
def _step(stride: int, itemsize: int) -> int:
    is_near = 0 <= stride <= _LONGEST_STEP * itemsize and stride % itemsize == 0
    return stride // itemsize if is_near else 1


@helper
def _find_access(nest: Any, array: int) -> None:
    entry, access, layout = array_at(nest, array), access_at(nest, array), layout_at(nest, 0)
    entry.by_result = strides_at(nest, axis_at(nest, nest.outer_rank).strides)[array]
    entry.by_term = strides_at(nest, axis_at(nest, nest.rank - 1).strides)[array]
    nbytes, if_linear, access.linear = entry.itemsize, entry.by_term, 1
    for number in range(nest.rank - 1, -1, -1):
        axis = axis_at(nest, number)
        stride = strides_at(nest, axis.strides)[array]
        nbytes *= axis.length if stride else 1
        if number > nest.outer_rank:
            access.varies_by_term |= stride != 0
            access.linear &= stride == if_linear
            if_linear *= axis.length

    pitch = entry.by_term if layout.across else entry.by_result
    stride = entry.by_result if layout.across else entry.by_term
    if access.linear and (not layout.flat or pitch == stride * nest.row_length):
        access.step = _step(stride, entry.itemsize)
    if not access.varies_by_term:
        access.result_step = _step(entry.by_result, entry.itemsize)
    if nbytes >= _LARGE_BYTES and stride and stride == access.step * entry.itemsize:
        access.is_large, access.cache_halves = 1, min(nbytes // _HALF_CACHE_BYTES, 2)
        access.has_long_rows = nest.row_length * entry.itemsize >= _LONG_ROW_BYTES


@helper
def arrange(nest: Any, arrays: int) -> int:
    """Fill in a blank frame, from the `id` of a tuple of arrays. Returns a `Status`."""
    if not _read_arrays(nest, arrays):
        return Status.MISMATCHED.value
    nest.size = 1
    for number in range(nest.kept_rank + nest.reduced_rank):
        lengths_at(nest, 0)[number] = phase_axis_at(nest, number).length
        nest.size *= lengths_at(nest, 0)[number]
    if not nest.size:
        return Status.EMPTY.value
    _order_axes(nest)
    layout = layout_at(nest, 0)
    results, terms = axis_at(nest, nest.outer_rank), axis_at(nest, nest.rank - 1)
    layout.across = _goes_across(nest, results, terms)
    if not layout.across and results.length * nest.terms < _SMALL_TILE:
        for number in range(nest.outer_rank):
            if axis_at(nest, number).length > results.length:
                _swap(axis_at(nest, number), results)
    # A position counts from the start of its row, so a fold that gives one keeps a single row.
    is_one_run = nest.by_chunks and not nest.locates and terms.length == nest.size
    if is_one_run and nest.size >= _FEWEST_CHUNK_ROWS * CHUNK_TERMS:
        _take_chunks_as_results(nest, results, terms)

    nest.results = results.length
    nest.row_length = nest.results if layout.across else nest.terms
    # Across, a tile needs a vector of results for each term.
    smallest_tile = nest.terms * (min(nest.results, MOST_LANES) if layout.across else 1)
    if nest.has_folds and smallest_tile > CHUNK_TERMS:
        if not (nest.by_chunks or (nest.ends_with_folds and nest.terms <= CHUNK_TERMS)):
            return Status.MUST_SPLIT.value
        nest.folds_in_strips = layout.across
    layout.flat = nest.row_length < MOST_LANES
    if nest.has_folds and not layout.across:
        layout.width = nest.terms if nest.terms <= FOLD_LANES else 0
        layout.many_results = nest.results >= _MANY_RESULTS
    for array in range(nest.array_count):
        if array_at(nest, array).itemsize:
            _find_access(nest, array)
    return Status.ARRANGED.value
