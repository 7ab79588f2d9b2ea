"""The calls of SciPy that are so quick that a trip to the helper would be much of their time.

Such a function is listed only if it warns of nothing, changes nothing, releases the GIL and has a
cost that its arguments show. Nothing can interrupt it, so a call that is too long for that, or that
gives any parameter not listed here, goes to the helper. So does one that raises, for its error.
"""

import functools
import importlib
import inspect
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import quietly
from tensorwire.frontend.libraries.modules import override
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.ir.tracer import NotTraceableError
from tensorwire.library_host import names

# Costs are in about a nanosecond for each element, at worst. This is a fifth of a second.
_MOST_COST = 2e8
# With SciPy's temporary arrays.
_BYTES_PER_ELEMENT = 64
# For `job.expect`, whose work is in operations on vectors.
_WORK_PER_COST = 10
_FLOATS, _INEXACT, _REALS = "fd", "fdFD", "?bBhHiIlLfd"
_LONGEST_TRANSFORM = 1 << 16
# SciPy's modules import each other, and two threads could each find the other's half made.
_IMPORTING = threading.Lock()
_LONGEST_LIST = 64
# A window is set up whatever the size of the data.
_FEWEST_COUNTED = 1000
_ABOUT_ARGUMENTS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


class _Rule(NamedTuple):
    # The first is the data, whose dtype's character must be among `dtypes`.
    parameters: str
    dtypes: str
    cost: Callable[..., float]


def _fixed(cost: float) -> Callable[..., float]:
    return lambda *_, **__: cost


def _transform(x: Any, **_: Any) -> float:
    """A prime length takes three transforms of over twice that length."""
    # SciPy keeps its tables for the latest lengths, outside the budget.
    return 6 * math.log2(2 * x.size) if max(x.shape) <= _LONGEST_TRANSFORM else math.inf


def _largest(numbers: Any) -> float:
    """As a float, so that no cost wraps around."""
    return float(np.abs(np.asarray(numbers, np.float64)).max())


def _gaussian(input: Any, sigma: Any, truncate: Any = 4, order: Any = 0, **rest: Any) -> float:
    # Integers could wrap in a derivative, or beside a border of another value.
    is_float = input.dtype.kind == "f"
    if not _largest(order) <= (2 if is_float else 0) or (rest.get("cval") and not is_float):
        return math.inf
    return int(input.ndim) * (10 + _largest(truncate) * _largest(sigma))


def _window(input: Any, size: Any = 3, **_: Any) -> float:
    return int(input.ndim) * (10 + _largest(size))


def _neighbours(input: Any, iterations: Any = 1, **_: Any) -> float:
    """No iterations means as many as change anything."""
    return 4 * math.pow(3, input.ndim) * _largest(iterations) if iterations > 0 else math.inf


def _sections(x: Any, sos: Any, **_: Any) -> float:
    """Each section is also set up by itself, in Python."""
    return float(np.size(sos) * (4 + 20_000 / x.size))


def _area(y: Any, x: Any = None, dx: Any = 1, initial: Any = 0, **_: Any) -> float:
    """Other places could broadcast to any size, or be integers that wrap."""
    fits = x is None or (np.shape(x) == y.shape and np.asarray(x).dtype.char in _FLOATS)
    return 20 if fits and not (np.ndim(dx) or np.ndim(initial)) else math.inf


_FOURIER = "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn dct idct dst idst dctn idctn"
RULES = {
    ("fft", _FOURIER): _Rule("x type axis axes norm", _INEXACT, _transform),
    ("integrate", "cumulative_trapezoid simpson trapezoid"): _Rule(
        "y x dx axis initial", _FLOATS, _area
    ),
    ("ndimage", "gaussian_filter gaussian_filter1d"): _Rule(
        "input sigma axis order mode cval truncate", _REALS, _gaussian
    ),
    (
        "ndimage",
        "maximum_filter maximum_filter1d minimum_filter minimum_filter1d uniform_filter "
        "uniform_filter1d",
    ): _Rule("input size axis mode", _REALS, _window),
    ("ndimage", "laplace prewitt sobel"): _Rule("input axis mode cval", _FLOATS, _window),
    ("ndimage", "binary_closing binary_dilation binary_erosion binary_opening"): _Rule(
        "input iterations", _REALS, _neighbours
    ),
    ("ndimage", "label"): _Rule("input structure", _REALS, _neighbours),
    ("signal", "sosfilt sosfiltfilt"): _Rule("x sos axis padtype", _FLOATS, _sections),
    ("signal", "find_peaks"): _Rule("x height threshold distance", _FLOATS, _fixed(100)),
}
_DISTRIBUTIONS = "cauchy expon laplace logistic lognorm norm uniform"
_OF_DISTRIBUTIONS = "cdf isf logcdf logpdf logsf pdf ppf sf"
_DISTRIBUTION_COST = 100


class _NotPlainError(Exception):
    pass


def _real(value: Any) -> Any:
    if type(value) is Tensor and value.dtype.char in _REALS + _INEXACT:
        return value.as_python()
    if type(value) in (list, tuple) and len(value) <= _LONGEST_LIST:
        if any(type(item) in (list, tuple) or getattr(item, "ndim", 0) for item in value):
            raise _NotPlainError
        return type(value)(map(_real, value))
    if value is None or type(value) in (bool, int, float, str) or isinstance(value, np.number):
        return value
    raise _NotPlainError


def _result(made: Any) -> Any:
    if type(made) is tuple:
        return tuple(map(_result, made))
    if type(made) is dict:
        return {key: _result(each) for key, each in made.items()}
    if not isinstance(made, np.ndarray):
        return made
    eager: Any = session().eager
    return new_array(eager.adopt(np.asarray(made, order="C")), made.flags.c_contiguous)


class _Call:
    """SciPy is imported at the first."""

    def __init__(self, name: str, rule: _Rule | None) -> None:
        self._name, self._rule = name, rule
        self._function: Callable[..., Any] | None = None

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        assert self._function
        return inspect.signature(self._function)

    def _size_and_cost(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[int, float]:
        if self._rule is None:
            operands = [*map(np.asarray, (*args, *kwargs.values()))]
            size = math.prod(np.broadcast_shapes(*(each.shape for each in operands)))
            return size, _DISTRIBUTION_COST if all(map(_may_be_shifted, operands)) else math.inf
        given = self._signature.bind(*args, **kwargs).arguments
        first, *others = self._rule.parameters.split()
        data, options = given[first], [given[name] for name in others if name in given]
        is_usual = type(data) is np.ndarray and data.size and data.dtype.char in self._rule.dtypes
        if not is_usual or len(given) > 1 + len(options) or any(map(np.iscomplexobj, options)):
            raise _NotPlainError
        return data.size, self._rule.cost(**given)

    def _import(self) -> Any:
        module, rest = names.split(self._name)
        with _IMPORTING:
            return functools.reduce(getattr, rest, importlib.import_module(module))

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        current = session()
        if not (eager := current.eager):
            raise NotTraceableError(f"it calls {self._name}")
        if self._function is None:
            eager.job.expect(math.inf, 0)
            self._function = self._import()
        try:
            given, named = [*map(_real, args)], {key: _real(x) for key, x in kwargs.items()}
            size, cost = quietly(self._size_and_cost, given, named)
            if current.raises_float_errors or not max(size, _FEWEST_COUNTED) * cost <= _MOST_COST:
                return NotImplemented
            eager.job.expect(size * cost * _WORK_PER_COST, 0)
            eager.runner.claim(_BYTES_PER_ELEMENT * size + int(cost) * _BYTES_PER_ELEMENT)
            current.run.refuel()
            return _result(quietly(functools.partial(self._function, *given, **named)))
        except (_NotPlainError, *_ABOUT_ARGUMENTS):
            return NotImplemented


def _may_be_shifted(x: Any) -> bool:
    """A distribution subtracts its `loc` before it converts to floats."""
    if x.dtype == np.int64:
        return bool(np.abs(x / 2**62).max(initial=0) < 1)
    return x.dtype.char in _FLOATS


for (_module, _functions), _rule in RULES.items():
    for _name in (f"scipy.{_module}.{function}" for function in _functions.split()):
        override(_name, _Call(_name, _rule))
for _distribution in _DISTRIBUTIONS.split():
    for _name in (f"scipy.stats.{_distribution}.{method}" for method in _OF_DISTRIBUTIONS.split()):
        override(_name, _Call(_name, None))
