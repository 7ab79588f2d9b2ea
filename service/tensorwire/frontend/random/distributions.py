"""The distributions of `Generator` and `RandomState`."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core import random_states
from tensorwire.core.dtypes import FLOAT64, INT64, UINT64, DType
from tensorwire.core.shapes import Shape
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.numpy.indexing import overwrite
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.values.arithmetic import make_text
from tensorwire.frontend.random import drawing
from tensorwire.frontend.random.arguments import as_result, by_name, count_of, real_arguments
from tensorwire.frontend.random.generators import BIT_CLASSES, Generator, RandomState, serve, serves

_REALS = """beta chisquare exponential f gamma gumbel laplace logistic lognormal
    noncentral_chisquare noncentral_f normal pareto power random random_sample rayleigh
    standard_cauchy standard_exponential standard_gamma standard_normal standard_t triangular
    uniform vonmises wald weibull"""
_COUNTS = "binomial geometric hypergeometric logseries negative_binomial poisson zipf"
# The distributions that draw an element at a time, with the dtype that each gives unless told.
ELEMENTWISE: dict[str, DType] = {
    **dict.fromkeys(_REALS.split(), FLOAT64),
    **dict.fromkeys([*_COUNTS.split(), "integers", "randint", "tomaxint"], INT64),
    "random_raw": UINT64,
}
MAY_WRAP = frozenset({"geometric", "negative_binomial"})
# Outside these bounds, NumPy's sampler may reject for ever.
_BOUNDS: dict[tuple[type, str], tuple[str, float, float]] = {
    (np.random.RandomState, "zipf"): ("a", 1.001, 1000),
    (np.random.RandomState, "vonmises"): ("kappa", 0, 1e12),
    (np.random.RandomState, "hypergeometric"): ("nsample", 0, 1e18),
}


def _check_bounds(real: Any, name: str, arguments: dict[str, Any]) -> None:
    parameter, least, most = _BOUNDS.get((type(real), name), ("", 0, 0))
    if (value := arguments.get(parameter)) is not None:
        # What NumPy refuses is left to it.
        values = np.asarray(value, FLOAT64)
        if ((values > most) | ((int(least) < values) & (values < least))).any():
            raise invalid_program(
                f"The legacy {name} may never end unless {parameter} is from {least} to {most:g}; "
                "use default_rng()."
            )


def _shape_of(arguments: dict[str, Any]) -> Shape:
    size = arguments.get("size")
    shapes = [each.shape for each in arguments.values() if isinstance(each, np.ndarray)]
    shape: Shape = np.broadcast_shapes(*shapes, size or ()) if shapes else size or ()
    if size is not None and shape != size:
        raise python.failure(ValueError, "the parameters' shapes do not suit the size")
    return shape


def draw_elements(name: str, real: Any, arguments: dict[str, Any]) -> Any:
    _check_bounds(real, name, arguments)
    shape, dtype = _shape_of(arguments), np.dtype(arguments.get("dtype", ELEMENTWISE[name]))
    # NumPy takes several narrow integers from one draw, and drops what is left at a call's end.
    if count_of(shape) > drawing.PART and dtype.itemsize >= 4:
        result = drawing.in_parts(real, name, arguments, shape, dtype)
    else:
        result = drawing.whole(real, name, arguments, count_of(shape))
    if name in MAY_WRAP:
        drawing.refuse_wrapped(result)
    return result


def _into(out: Any, name: str, real: Any, arguments: dict[str, Any]) -> Tensor:
    if not isinstance(out, Tensor) or out.dtype != arguments.get("dtype", FLOAT64):
        raise python.failure(TypeError, "Supplied output array has the wrong type.")
    if arguments.get("size") not in (None, out.shape):
        raise python.failure(ValueError, "size must match out.shape when used together")
    # NumPy fills it in the order of its memory.
    if out.size > 1 and not out.has_layout(lambda array: array.flags.c_contiguous):
        raise invalid_program("out must be contiguous and in C order; assign the result instead.")
    overwrite(out, as_result(draw_elements(name, real, arguments | {"size": out.shape})))
    return out


def _elementwise(name: str, real: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (args or kwargs) and name != "random_raw":
        return getattr(real, name)()
    given = by_name(real, name, args, kwargs)
    out, shows = given.pop("out", None), given.pop("output", True)
    if out is not None:
        return _into(out, name, real, real_arguments(given))
    result = draw_elements(name, real, real_arguments(given))
    return as_result(result) if shows else None


for _name in ELEMENTWISE:
    _kinds: tuple[Any, ...] = (Generator, RandomState, *BIT_CLASSES.values())
    _having = [each for each in _kinds if hasattr(getattr(np.random, each.kind_name), _name)]
    serve(_having, _name, functools.partial(_elementwise, _name))

# These take the lengths as their arguments.
BY_LENGTHS = {"rand": "random_sample", "randn": "standard_normal"}


def _by_lengths(name: str, real: Any, /, *lengths: Any) -> Any:
    return _elementwise(name, real, *[tuple(map(operator.index, lengths))] * bool(lengths))


for _name, _meant in BY_LENGTHS.items():
    serve([RandomState], _name, functools.partial(_by_lengths, _meant))


@serves("random_integers", RandomState)
def _random_integers(real: Any, /, low: Any, high: Any = None, size: Any = None) -> Any:
    low, high = (1, low) if high is None else (low, high)
    return _elementwise("randint", real, low, operator.index(high) + 1, size, "l")


@serves("bytes", Generator, RandomState)
def _bytes(real: Any, /, length: Any) -> Any:
    length = operator.index(length)
    return make_text(length, real.bytes, length)


def _rows(name: str, parameter: str) -> Callable[..., Any]:
    """A distribution whose every draw is a vector as long as a parameter's last axis."""

    def method(real: Any, /, *args: Any, **kwargs: Any) -> Any:
        arguments = real_arguments(by_name(real, name, args, kwargs))
        *batch, length = np.shape(arguments[parameter]) or (1,)
        rows = count_of(np.broadcast_shapes(tuple(batch), np.shape(arguments.get("n", 0))))
        size = max(rows, count_of(arguments.get("size"))) * length
        work = 8 * size
        if arguments.get("method") == "count":
            # It lists every item.
            items = int(np.abs(np.asarray(arguments["colors"], FLOAT64)).sum())
            size, work = size + items, work + items * (1 + count_of(arguments.get("size")))
        return as_result(drawing.whole(real, name, arguments, size, work))

    return method


serve([Generator, RandomState], "dirichlet", _rows("dirichlet", "alpha"))
serve([Generator, RandomState], "multinomial", _rows("multinomial", "pvals"))
serve([Generator], "multivariate_hypergeometric", _rows("multivariate_hypergeometric", "colors"))

_NOT_SEMIDEFINITE = "covariance is not symmetric positive-semidefinite."


@serves("multivariate_normal", Generator, RandomState)
def _multivariate_normal(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    arguments = real_arguments(by_name(real, "multivariate_normal", args, kwargs))
    if not np.isfinite(arguments["cov"]).all():
        raise TensorwireError("NON_FINITE_INPUT", "The covariance holds NaN or infinity.")
    side = max(np.size(arguments["mean"]), *np.shape(arguments["cov"]), 1)
    size = max(count_of(arguments.get("size")), 4 * side) * side

    def draw(check: str) -> Any:
        checked = arguments | {"check_valid": check}
        return drawing.whole(real, "multivariate_normal", checked, size, size * (1 + side // 32))

    if (check := arguments.get("check_valid", "warn")) != "warn":
        return as_result(draw(check))
    before = random_states.state_of(real)
    try:
        return as_result(draw("raise"))
    except ValueError as error:
        if "semidefinite" not in str(error):
            raise
    # What NumPy then draws has another covariance than the one that was given.
    if python.warn(_NOT_SEMIDEFINITE, RuntimeWarning):
        detail = f"The {_NOT_SEMIDEFINITE} To draw even so, give check_valid='ignore'."
        raise TensorwireError("NOT_POSITIVE_DEFINITE", detail)
    random_states.set_state(real, before)
    return as_result(draw("ignore"))
