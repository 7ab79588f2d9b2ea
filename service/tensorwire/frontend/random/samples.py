"""`choice`, `permutation` and `shuffle`. NumPy draws the positions, and an op takes the rows."""

import operator
from typing import Any

import numpy as np

from tensorwire.frontend import python
from tensorwire.frontend.numpy.conversions import as_tensor
from tensorwire.frontend.numpy.indexing import overwrite
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.items import set_item
from tensorwire.frontend.python.values.iteration import Stream, polled
from tensorwire.frontend.random import drawing
from tensorwire.frontend.random.arguments import as_result, by_name, count_of, real_arguments
from tensorwire.frontend.random.distributions import draw_elements
from tensorwire.frontend.random.generators import Generator, RandomState, serves

# A search for each number; or rounds of that, until there are enough distinct ones.
_WORK_WITH_WEIGHTS, _WORK_OF_DISTINCT = 4, 32
# Past a population this many times the sample, `Generator` does not list the population.
_SPARSE = 50


def _is_count(value: Any) -> bool:
    return isinstance(value, int | np.integer) or (isinstance(value, Tensor) and not value.ndim)


def _length(x: Tensor, axis: int) -> int:
    return x.shape[np.lib.array_utils.normalize_axis_index(axis, x.ndim)]


def _take(x: Tensor, positions: Any, axis: int) -> Any:
    return python.call(get_attribute(x, "take"), [as_result(positions)], {"axis": axis})


def _holds_objects(items: Any) -> bool:
    """NumPy would make an array of strings or objects, and give one back as it is."""
    if type(items) not in (list, tuple) or not items:
        return False
    kinds = set(map(type, polled(items)))
    numeric = (int, float, complex, np.generic, Tensor, list, tuple, range)
    return not any(issubclass(kind, numeric) for kind in kinds)


def _positions(real: Any, population: int, arguments: dict[str, Any]) -> Any:
    is_legacy, size = isinstance(real, np.random.RandomState), arguments.get("size")
    count, replaces = count_of(size), arguments.get("replace", True)
    if arguments.get("p") is not None:
        factor = _WORK_OF_DISTINCT if is_legacy and not replaces else _WORK_WITH_WEIGHTS
        work = factor * count + (1 if replaces else factor) * arguments["p"].size
        return drawing.whole(real, "choice", {"a": population, **arguments}, count, work)
    if replaces and count > drawing.PART and population > 0:
        name = "randint" if is_legacy else "integers"
        return draw_elements(name, real, {"low": population, "size": size})
    listed = 0 if replaces else population if is_legacy else min(population, _SPARSE * count)
    return drawing.whole(real, "choice", {"a": population, **arguments}, max(count, listed))


@serves("choice", Generator, RandomState)
def _choice(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = by_name(real, "choice", args, kwargs)
    a, axis = python.unwrap(given.pop("a")), operator.index(given.pop("axis", 0))
    arguments = real_arguments(given)
    if arguments.get("p") is not None:
        arguments["p"] = np.asarray(arguments["p"])
    if _is_count(a):
        return as_result(_positions(real, operator.index(a), arguments))
    if arguments.get("size") is None and axis == 0 and _holds_objects(a):
        return a[_positions(real, len(a), arguments)]
    x = as_tensor(a)
    if isinstance(real, np.random.RandomState) and x.ndim != 1:
        raise python.failure(ValueError, "a must be 1-dimensional or an integer")
    if not x.ndim:
        raise python.failure(ValueError, "a must be a sequence or an integer")
    return _take(x, _positions(real, x.shape[axis], arguments), axis)


def _order(real: Any, length: int) -> Any:
    return drawing.whole(real, "permutation", {"x": length}, length)


def _reordered(real: Any, x: Tensor, axis: int) -> Any:
    return _take(x, _order(real, _length(x, axis)), axis)


@serves("permutation", Generator, RandomState)
def _permutation(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = by_name(real, "permutation", args, kwargs)
    if isinstance(x := python.unwrap(given["x"]), int | np.integer):
        return as_result(_order(real, int(x)))
    if not (x := as_tensor(x)).ndim:
        return as_result(_order(real, operator.index(x)))
    return _reordered(real, x, operator.index(given.get("axis", 0)))


@serves("shuffle", Generator, RandomState)
def _shuffle(real: Any, /, *args: Any, **kwargs: Any) -> None:
    given = by_name(real, "shuffle", args, kwargs)
    x, axis = given["x"], operator.index(given.get("axis", 0))
    length = len(x)
    if isinstance(x, Tensor):
        if x.size or isinstance(real, np.random.RandomState):
            overwrite(x, _reordered(real, x, axis))
        return
    if axis:
        raise NotImplementedError("Axis argument is only supported on ndarray objects")
    items = python.collect(Stream(python.get_item(x, place) for place in range(length)))
    for place, source in enumerate(Stream(iter(_order(real, length).data))):
        set_item(x, place, items[source])


@serves("permuted", Generator)
def _permuted(real: Any, /, x: Any, *, axis: Any = None, out: Any = None) -> Any:
    x = as_tensor(x)
    if out is not None and not isinstance(out, Tensor):
        raise python.failure(TypeError, "out must be a numpy array")
    if out is not None and out.shape != x.shape:
        raise python.failure(ValueError, "out must have the same shape as x")
    if axis is not None:
        _length(x, axis := operator.index(axis))
    elif not all(each.in_c_order for each in (x, out) if each is not None):
        raise invalid_program(
            "With no axis, permuted follows the order of memory, which is not known here; give "
            "it x.copy()."
        )
    result = as_result(drawing.whole(real, "permuted", {"x": x.array(), "axis": axis}, x.size))
    if out is None:
        return result
    overwrite(out, result)
    return out
