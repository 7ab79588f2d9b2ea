"""The calls of SciPy that are so quick that a trip to the helper would be much of their time.

A function is listed only if `quick_calls.py` can take it, it releases the GIL if it takes long, it
gives BLAS no work that threads would share, and its arguments show its cost. A call that is too
long, or that gives any parameter not listed here, goes to the helper.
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
from tensorwire.frontend import python
from tensorwire.frontend.libraries.formulas import Formula, NotFormulaError
from tensorwire.frontend.libraries.modules import override
from tensorwire.frontend.libraries.quick_calls import (
    ABOUT_ARGUMENTS,
    as_real,
    call_in_process,
    eager_tracer,
)
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.library_host import names

# Costs are in about a nanosecond for each element, at worst. This is a fifth of a second.
_MOST_COST = 2e8
# With SciPy's temporary arrays.
_BYTES_PER_ELEMENT = 64
_FLOATS, _INEXACT, _REALS = "fd", "fdFD", "?bBhHiIlLfd"
LONGEST_TRANSFORM = 1 << 16
# SciPy's modules import each other, and two threads could each find the other's half made.
_IMPORTING = threading.Lock()
_LONGEST_LIST = 64
# A window is set up whatever the size of the data.
_FEWEST_COUNTED = 1000
# Of a filter or a fit. BLAS keeps matrices of this size on one thread.
_HIGHEST_ORDER = 16
_LONGEST_FITTED_WINDOW = 255
_METRICS = ("chebyshev", "cityblock", "euclidean", "sqeuclidean")


def _fixed(cost: float) -> Callable[..., float]:
    return lambda *_, **__: cost


class _Rule(NamedTuple):
    # The first is the data, whose dtype's character must be among `dtypes`, unless there are none.
    parameters: str
    dtypes: str
    cost: Callable[..., float]
    # How many times as much memory as usual it takes.
    growth: Callable[..., float] = _fixed(1)


def _transform(x: Any, **_: Any) -> float:
    """A prime length takes three transforms of over twice that length."""
    # SciPy keeps its tables for the latest lengths, outside the budget.
    return 6 * math.log2(2 * x.size) if max(x.shape) <= LONGEST_TRANSFORM else math.inf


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


def _are_numbers(options: Mapping[str, Any]) -> bool:
    """An array among them could broadcast to any size."""
    return not any(map(np.ndim, options.values()))


def _statistic(a: Any, **options: Any) -> float:
    """Lines that hold NaN are taken one at a time, in Python."""
    return 50 if _are_numbers(options) and (a.ndim < 2 or not np.isnan(a).any()) else math.inf


def _entropy(pk: Any, **options: Any) -> float:
    return _statistic(pk, **options)


def _by_labels(input: Any, labels: Any = None, index: Any = None) -> float:
    fits = np.shape(labels) in ((), input.shape) and np.size(index) <= input.size
    return 150 if fits else math.inf


def _design(N: Any, Wn: Any, **options: Any) -> float:  # noqa: N803
    is_small = _largest(N) <= _HIGHEST_ORDER and np.size(Wn) <= 2
    return 2000 if is_small and _are_numbers(options) else math.inf


def _both_ways(b: Any, a: Any, **_: Any) -> float:
    """With one coefficient in `a`, each line is taken by itself, in Python."""
    is_recursive = np.ndim(a) == np.ndim(b) == 1 and len(a) > 1
    taps = max(np.size(b), np.size(a))
    return 20 + 6 * taps if is_recursive and taps <= _HIGHEST_ORDER + 1 else math.inf


def _smoothing(x: Any, deriv: Any = 0, **options: Any) -> float:
    """`delta` is raised to the power of `deriv`, which with Python's integers takes any time."""
    window, order = _largest(options["window_length"]), _largest([options["polyorder"], deriv])
    is_small = x.ndim == 1 and window <= _LONGEST_FITTED_WINDOW and order <= _HIGHEST_ORDER
    return 10 + window if is_small and _are_numbers(options) else math.inf


def _segments(x: Any, nperseg: Any = 256, **options: Any) -> float:
    """Each is also set up by itself, in Python."""
    is_usual = x.ndim == 1 and 0 < nperseg <= LONGEST_TRANSFORM and _are_numbers(options)
    return 100 + 80_000 / _largest(nperseg) if is_usual else math.inf


def _fit(f: Formula, xdata: Any, ydata: Any, sigma: Any = None, **_: Any) -> float:
    """Of what comes between two looks at the deadline: a call, and a factorisation."""
    unknowns = len(f.__signature__.parameters) - 1
    fits = xdata.ndim == 1 and np.shape(ydata) == xdata.shape and np.ndim(sigma) <= 1
    return 100 * f.steps + 4 * unknowns**2 if fits and unknowns <= _HIGHEST_ORDER else math.inf


def _of_formula(args: Any = (), **options: Any) -> float:
    (formula,) = (each for each in options.values() if type(each) is Formula)
    are_floats = type(args) is tuple and all(isinstance(each, float) for each in args)
    return formula.steps if are_floats and _are_numbers(options) else math.inf


def _columns(c: Any, r: Any = None) -> float:
    """Other ranks are batches, which are taken one at a time."""
    row = c if r is None else r
    return 2 * len(row) if c.ndim == np.ndim(row) == 1 else math.inf


def _distances(XA: Any, XB: Any, metric: Any = "euclidean") -> float:  # noqa: N803
    is_usual = metric in _METRICS and XB.dtype.char in _FLOATS and XB.size <= _MOST_COST / 100
    return 3 * len(XB) if is_usual else math.inf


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
    ("linalg", "circulant hankel toeplitz"): _Rule(
        "c r", _FLOATS, _columns, lambda **given: 1 + _columns(**given) / 8
    ),
    ("ndimage", "center_of_mass"): _Rule("input", _FLOATS, _window),
    ("ndimage", "mean sum_labels"): _Rule("input labels index", _FLOATS, _by_labels),
    ("optimize", "curve_fit"): _Rule(
        "xdata f ydata p0 sigma absolute_sigma maxfev",
        _REALS,
        _fit,
        lambda f, **_: 2 + (f.steps + 2 * len(f.__signature__.parameters)) / 8,
    ),
    ("optimize", "bisect brentq"): _Rule("f a b args xtol rtol maxiter", "", _of_formula),
    ("integrate", "quad"): _Rule("func a b args epsabs epsrel", "", _of_formula),
    ("signal", "argrelmax argrelmin"): _Rule(
        "data axis order", _FLOATS, lambda order=1, **_: 20 * _largest(order)
    ),
    ("signal", "butter"): _Rule("N Wn btype analog output fs", "", _design),
    ("signal", "filtfilt"): _Rule("x b a axis padtype", _FLOATS, _both_ways, _fixed(2)),
    ("signal", "savgol_filter"): _Rule(
        "x window_length polyorder deriv delta mode", _FLOATS, _smoothing
    ),
    ("signal", "welch"): _Rule("x fs nperseg scaling", _FLOATS, _segments, _fixed(2)),
    ("spatial.distance", "cdist"): _Rule(
        "XA XB metric",
        _FLOATS,
        _distances,
        lambda XA, XB, **_: 1 + (len(XB) / XA.shape[-1] + XB.size / XA.size) / 8,  # noqa: N803
    ),
    ("special", "log_softmax softmax"): _Rule("x axis", _FLOATS, _fixed(40)),
    ("special", "logsumexp"): _Rule("a axis keepdims", _FLOATS, _fixed(80)),
    ("stats", "gmean kurtosis sem skew variation zscore"): _Rule(
        "a axis bias ddof fisher", _FLOATS, _statistic
    ),
    ("stats", "entropy"): _Rule("pk base axis", _FLOATS, _entropy),
}
_DISTRIBUTIONS = "cauchy expon laplace logistic lognorm norm uniform"
_OF_DISTRIBUTIONS = "cdf isf logcdf logpdf logsf pdf ppf sf"
_DISTRIBUTION_COST = 100


def _is_plain(value: Any) -> bool:
    if type(value) is Tensor:
        return value.dtype.char in _REALS + _INEXACT
    if type(value) in (list, tuple):
        are_nested = (type(item) in (list, tuple) or getattr(item, "ndim", 0) for item in value)
        return len(value) <= _LONGEST_LIST and not any(are_nested) and all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str) or isinstance(value, np.number)


class _Call:
    """SciPy is imported at the first."""

    def __init__(self, name: str, rule: _Rule | None) -> None:
        self._name, self._rule = name, rule
        self._function: Callable[..., Any] | None = None

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        assert self._function
        return inspect.signature(self._function)

    def _measure(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[int, float, float]:
        """The size of its data, its cost and its growth."""
        if (rule := self._rule) is None:
            operands = [*map(np.asarray, (*args, *kwargs.values()))]
            size = math.prod(np.broadcast_shapes(*(each.shape for each in operands)))
            return size, _DISTRIBUTION_COST if all(map(_may_be_shifted, operands)) else math.inf, 1
        given = self._signature.bind(*args, **kwargs).arguments
        given |= given.pop("kwargs", {})
        listed = rule.parameters.split()
        options = [given[name] for name in listed[bool(rule.dtypes) :] if name in given]
        if given.keys() - listed or any(map(np.iscomplexobj, options)):
            return 1, math.inf, 1
        if not rule.dtypes:
            return 1, rule.cost(**given), 1
        data = given[listed[0]]
        if not (type(data) is np.ndarray and data.size and data.dtype.char in rule.dtypes):
            return 1, math.inf, 1
        return data.size, rule.cost(**given), rule.growth(**given)

    def _import(self) -> Any:
        module, rest = names.split(self._name)
        with _IMPORTING:
            return functools.reduce(getattr, rest, importlib.import_module(module))

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        eager = eager_tracer(self._name)
        is_solver = self._rule is not None and self._rule.cost in (_fit, _of_formula)
        has_callback = is_solver and bool(args) and type(args[0]) is python.Function
        if not all(map(_is_plain, (*args[has_callback:], *kwargs.values()))):
            return NotImplemented
        given, named = [*map(as_real, args)], {key: as_real(x) for key, x in kwargs.items()}
        try:
            if has_callback:
                given[0] = Formula(args[0], eager.job)
            if self._function is None:
                eager.job.expect(math.inf, 0)
                self._function = self._import()
            size, cost, growth = quietly(self._measure, given, named)
        except (NotFormulaError, *ABOUT_ARGUMENTS):
            return NotImplemented
        if not max(size, _FEWEST_COUNTED) * cost <= _MOST_COST:
            return NotImplemented
        nbytes = int(_BYTES_PER_ELEMENT * (size * growth + cost))
        return call_in_process(eager, self._function, given, named, size * cost, nbytes)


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
