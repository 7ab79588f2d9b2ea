"""Keeps a library from wrapping integers, by running a call that could on wider numbers too.

Small or unsigned integers are widened to int64. If that gives only floats, they are the answer.
Otherwise the call is also made as it was written, and refused if the two disagree. Integers that
could pass 64 bits are checked against floats in the same way.
"""

import contextlib
import copy
import inspect
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorwire.core.dtypes import FLOAT64, INT64, DType
from tensorwire.library_host.access import RefusalError
from tensorwire.library_host.arguments import is_sparse

# These only move, compare or count their integers, convert them first, or work on their bits.
_NO_ARITHMETIC = """
    append argpartition argrelextrema argrelmax argrelmin argsort argwhere array array2string
    array_equal array_equiv array_repr array_split array_str asanyarray asarray ascontiguousarray
    asfortranarray atleast_1d atleast_2d atleast_3d binary_repr bincount bitwise_and bitwise_count
    bitwise_invert bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor block
    byteswap can_cast choose common_type compress copy delete diagflat digitize dsplit dstack
    extract find_peaks fliplr flipud frombuffer hsplit iinfo insert intersect1d invert isdtype isin
    issubdtype ix_ left_shift lexsort maximum may_share_memory min_scalar_type minimum nonzero
    packbits partition promote_types require resize result_type right_shift roll rot90 searchsorted
    setdiff1d setxor1d shares_memory sort sort_complex split take take_along_axis tobytes tolist
    trim_zeros union1d unique unpackbits view vsplit
    kendalltau mode rankdata spearmanr
    connected_components issparse toarray tocoo tocsc tocsr todense tolil transpose
"""
# Their results stay within the range of their input, unless they are given another `output`.
_SAME_RANGE = """
    affine_transform binary_closing binary_dilation binary_erosion binary_fill_holes binary_opening
    distance_transform_cdt distance_transform_edt find_objects label map_coordinates
    maximum_filter maximum_filter1d medfilt medfilt2d median_filter minimum_filter minimum_filter1d
    percentile_filter rank_filter rotate shift uniform_filter uniform_filter1d value_indices
    watershed_ift zoom
"""
# These can pass 64 bits with small numbers.
_POWERS = """
    cumprod cumulative_prod einsum ipow lcm matrix_power multi_dot multiply nancumprod nanprod poly
    poly1d polyder polyfromroots polyval polyvalfromroots pow power prod vander
"""
# Their results are floats if either operand is.
_PRODUCTS = ("matmul", "mul", "dot", "multiply", "add", "sub", "truediv")
NO_ARITHMETIC, POWERS = frozenset(_NO_ARITHMETIC.split()), frozenset(_POWERS.split())
SAME_RANGE = frozenset(_SAME_RANGE.split())
_DISTRIBUTIONS = ("_continuous_distns", "_discrete_distns", "_distn_infrastructure")
# The modules of frozen distributions and of operators. They keep their integers where no later
# call can widen them, so they are made from wide ones.
_COMPUTING_LATER = ("stats._distn_infrastructure", "sparse.linalg._interface")
_DTYPE_KEYWORDS = ("dtype", "output")
_GENERATORS = (np.random.Generator, np.random.RandomState)
_INERT = (float, str, bytes, complex, slice, type, np.dtype, np.generic, np.ufunc, type(None))
_SCALAR_TYPES = frozenset({bool, int, float, type(None)})
_PLACE_OF_OUTPUT = 4
_INT64_LIMIT = 2.0**63
# Floats round large integers, but only a wrap moves a result by this share of the largest.
_GROSS = 0.25

Run = Callable[[list[Any], dict[str, Any]], Any]


def _elements(value: Any) -> Any:
    """The array of numbers within an operand or a result, or None."""
    if isinstance(value, np.ndarray | np.number):
        return value
    if isinstance(value, np.poly1d):
        return value.coeffs
    if is_sparse(value):
        return value.data if value.format not in ("lil", "dok") else value.tocoo().data
    return None


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        if value and type(value) is list and set(map(type, value)) <= {int, float}:
            yield np.array(value)
        else:
            for item in value:
                yield from _leaves(item)
    elif isinstance(value, dict) and not is_sparse(value):
        yield from _leaves([*value.values()])
    else:
        yield value


def _integer_dtype(value: Any) -> DType | None:
    """If it names one."""
    if isinstance(value, np.dtype | type | str):
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            return dtype if (dtype := np.dtype(value)).kind in "iu" else None
    return None


def _wide_dtype(operands: list[Any], has_powers: bool) -> DType | None:
    """None if these integers are too small to wrap."""
    largest = max(max(-float(np.min(x)), float(np.max(x))) for x in operands)
    bound = 4 * largest**2 * max(x.size for x in operands)
    if bound >= _INT64_LIMIT or (has_powers and largest > 1):
        return FLOAT64
    may_wrap = any(x.dtype.kind == "u" or bound > np.iinfo(x.dtype).max for x in operands)
    return INT64 if may_wrap else None


class _Widener:
    """Copies arguments, so that the extra run changes nothing."""

    def __init__(self, dtype: DType, most: float) -> None:
        self._dtype, self._left = dtype, most

    def copy(self, value: Any) -> Any:
        if type(value) is list and value and set(map(type, value)) == {int}:
            value = np.array(value) if self._dtype == FLOAT64 else value.copy()
        elif type(value) in (list, tuple):
            return type(value)(map(self.copy, value))
        if not isinstance(value, str) and _integer_dtype(value):
            return self._dtype
        if (elements := _elements(value)) is None:
            return copy.deepcopy(value) if isinstance(value, _GENERATORS) else value
        dtype = elements.dtype
        if dtype.kind in "iu" and self._left:
            dtype, self._left = self._dtype, self._left - 1
        if isinstance(value, np.poly1d):
            return np.poly1d(elements.astype(dtype))
        return value.astype(dtype)


def _run_widened(run: Run, args: list[Any], kwargs: dict[str, Any], dtype: DType) -> Any:
    """Floats cannot be indices, so all but the first integers may have to stay as they are."""
    for most in (np.inf, 1) if dtype == FLOAT64 else (np.inf,):
        widener = _Widener(dtype, most)
        wide_args = [*map(widener.copy, args)]
        wide_kwargs = {
            key: dtype if key in _DTYPE_KEYWORDS and _integer_dtype(value) else widener.copy(value)
            for key, value in kwargs.items()
        }
        with contextlib.suppress(Exception):
            return run(wide_args, wide_kwargs), wide_args, wide_kwargs
    return None


def _arrays_in(result: Any) -> list[Any]:
    found = []
    for leaf in _leaves(result):
        if is_sparse(leaf):
            # Summing the duplicates changes only this copy.
            (leaf := leaf.tocoo(copy=True)).sum_duplicates()
        if (elements := _elements(leaf)) is not None and elements.dtype.kind in "biufc":
            found.append(np.asarray(elements))
    return found


def _differs(narrow: Any, wide: Any, is_exact: bool) -> bool:
    if narrow.shape != wide.shape:
        return is_exact
    if is_exact and narrow.dtype.kind in "biu":
        return not np.array_equal(narrow, wide)
    if narrow.dtype.kind == "b" or not narrow.size:
        return False
    if narrow.dtype.kind in "iu" and wide.dtype.kind == "f":
        limits = np.iinfo(narrow.dtype)
        if np.any(wide > limits.max) or np.any(wide < limits.min):
            return True
    scale = np.abs(wide[np.isfinite(wide)]).max(initial=0)
    allowed = 1e-3 * scale if is_exact else _GROSS * scale + 1
    return bool(np.any(np.abs(narrow.astype(complex) - wide) > allowed))


def _are_floats(result: Any) -> bool:
    leaves = list(_leaves(result))
    return bool(leaves) and all(
        isinstance(leaf, np.ndarray | np.inexact) and leaf.dtype.kind in "fc" for leaf in leaves
    )


def _plan(words: set[str], args: list[Any], kwargs: dict[str, Any]) -> DType | None:
    """The dtype of the extra run, if there need be one and can be one."""
    integers, has_floats = [], False
    for leaf in _leaves([*args, *kwargs.values()]):
        if isinstance(leaf, (int, *_GENERATORS)):
            continue
        if _is_float(leaf):
            has_floats = True
        elif (elements := _elements(leaf)) is None:
            is_distribution = type(leaf).__module__.endswith(_DISTRIBUTIONS) and "rvs" not in words
            is_filter = inspect.isfunction(leaf) and leaf.__module__.startswith("scipy.ndimage")
            if not (is_distribution or is_filter or isinstance(leaf, (*_INERT, range))):
                # It may have state, or be a callback, so a second run could show.
                return None
        elif elements.dtype.kind in "iu" and elements.size:
            integers.append(elements)
    if has_floats and words <= set(_PRODUCTS) and not kwargs:
        return None
    named = (each for key, each in kwargs.items() if key in _DTYPE_KEYWORDS)
    asked = map(_integer_dtype, [*named, *(x for x in args if isinstance(x, np.dtype | type))])
    asks_narrow = any(dtype is not None and dtype != INT64 for dtype in asked)
    if isinstance(border := kwargs.get("cval"), int | float | np.integer | np.floating):
        ranges = (np.iinfo(each.dtype) for each in integers[:1])
        asks_narrow |= any(not each.min <= border <= each.max for each in ranges)
    if words & SAME_RANGE and not (asks_narrow or "output" in kwargs):
        return None
    has_powers = bool(words & POWERS) or any(isinstance(x, np.poly1d) for x in args[:1])
    dtype = _wide_dtype(integers, has_powers) if integers else None
    return INT64 if dtype is None and asks_narrow else dtype


def _is_float(leaf: Any) -> bool:
    has_dtype = isinstance(leaf, np.ndarray | np.generic) or is_sparse(leaf)
    return has_dtype and leaf.dtype.kind in "fc"


def _has_no_integers(value: Any) -> bool:
    """A quick answer for the usual arguments."""
    return type(value) in _SCALAR_TYPES or _is_float(value)


def _would_wrap(name: str) -> RefusalError:
    advice = "Convert them first, as with .astype(np.float64)."
    return RefusalError("NUMERIC_OVERFLOW", f"The integers in {name[:48]} would wrap. {advice}")


def check_stored(holder: Any, value: Any) -> None:
    """Numbers that go into a library's integers must be whole and fit, as in a program's arrays."""
    target = holder.coeffs if isinstance(holder, np.poly1d) else holder
    if not (isinstance(target, np.ndarray) or is_sparse(target)) or target.dtype.kind not in "iu":
        return
    numbers = np.asarray(_elements(value) if is_sparse(value) else value)
    if numbers.dtype.kind not in "iuf" or not numbers.size:
        return
    dtype, limits = target.dtype, np.iinfo(target.dtype)
    if numbers.dtype.kind == "f" and np.any(numbers != np.trunc(numbers)):
        detail = f"A fraction or NaN cannot be stored in {dtype}. Convert with .astype(np.float64)."
        raise RefusalError("DTYPE_MISMATCH", detail)
    if not limits.min <= numbers.min().item() <= numbers.max().item() <= limits.max:
        raise RefusalError("NUMERIC_OVERFLOW", f"A number that is stored does not fit {dtype}.")


def _narrowed(name: str, wide: Any, dtype: DType) -> Any:
    if not np.array_equal(narrow := wide.astype(dtype), wide):
        raise _would_wrap(name)
    return narrow


def _by_labels(name: str, run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`labeled_comprehension` stores its callback's results in the dtype that it is given."""
    is_positional = len(args) > _PLACE_OF_OUTPUT
    dtype = _integer_dtype(args[_PLACE_OF_OUTPUT] if is_positional else kwargs.get("out_dtype"))
    if dtype is None or dtype.itemsize == INT64.itemsize:
        return run(args, kwargs)
    if is_positional:
        wide = run([*args[:_PLACE_OF_OUTPUT], INT64, *args[_PLACE_OF_OUTPUT + 1 :]], kwargs)
    else:
        wide = run(args, kwargs | {"out_dtype": INT64})
    # With no index, it is the callback's own result.
    index = args[2] if len(args) > 2 else kwargs.get("index")
    return wide if index is None else _narrowed(name, wide, dtype)


def _through_int64(name: str, run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """For a filter that stores its callback's results in its input's dtype. It runs once."""
    dtype = np.asarray(args[0] if args else kwargs.get("input")).dtype
    if dtype.kind not in "iu" or len(args) > _PLACE_OF_OUTPUT:
        return run(args, kwargs)
    return _narrowed(name, run(args, kwargs | {"output": INT64}), dtype)


def without_wrapping(name: str, run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`run(args, kwargs)`. `name` is the function's, such as `add.reduceat`."""
    if all(map(_has_no_integers, args)) and all(map(_has_no_integers, kwargs.values())):
        return run(args, kwargs)
    words = set(name.split("."))
    if name in ("generic_filter", "generic_filter1d") and "output" not in kwargs:
        return _through_int64(name, run, args, kwargs)
    if name == "labeled_comprehension":
        return _by_labels(name, run, args, kwargs)
    if words & NO_ARITHMETIC or (dtype := _plan(words, args, kwargs)) is None:
        return run(args, kwargs)
    state = np.random.get_state()
    with (
        warnings.catch_warnings(record=True) as caught,
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        widened = _run_widened(run, args, kwargs, dtype)
    given = [*args, *kwargs.values()]
    if widened and dtype == INT64 and not (caught or printed.getvalue()):
        result, wide_args, wide_kwargs = widened
        copies = {*map(id, _leaves([*wide_args, *wide_kwargs.values()]))}
        is_new = copies.isdisjoint(map(id, _leaves(result)))
        is_answer = _are_floats(result) or type(result).__module__.endswith(_COMPUTING_LATER)
        if is_new and is_answer and not any(isinstance(x, _GENERATORS) for x in given):
            return result
    np.random.set_state(state)
    result = run(args, kwargs)
    if widened:
        # A function that gives nothing has changed its first argument.
        ours, wide = (args[:1], widened[1][:1]) if result is None else (result, widened[0])
        for narrow, other in zip(_arrays_in(ours), _arrays_in(wide), strict=False):
            if _differs(narrow, other, is_exact=dtype == INT64):
                raise _would_wrap(name)
    return result
