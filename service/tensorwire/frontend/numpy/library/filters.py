"""The usual calls of NumPy's and SciPy's filters, in process. The libraries serve all others."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType
from tensorwire.core.shapes import Shape
from tensorwire.frontend import libraries
from tensorwire.frontend.numpy.conversions import as_tensor, converted
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.overriding import override, take_if
from tensorwire.frontend.numpy.library.registry import Family
from tensorwire.frontend.numpy.promotion import compute, result_type, step
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.ops.indexing.subscripts import Subscript
from tensorwire.ops.signal.filters import Correlate, RecursiveFilter

family = Family("Filters")

# Past these the libraries are as quick, with BLAS or with Fourier transforms.
_MOST_WEIGHTS, _MOST_BEFORE_FOURIER = 1024, 128
_OF_NDIMAGE = {
    "constant": "constant", "mirror": "reflect", "nearest": "edge", "reflect": "symmetric",
    "wrap": "wrap",
}  # fmt: skip
_OF_SIGNAL = {"fill": "constant", "symm": "symmetric", "wrap": "wrap"}


def _operand(value: Any) -> Tensor:
    take_if(type(value) in (Tensor, list, int, float))
    tensor = as_tensor(value)
    take_if(tensor.size and tensor.dtype.kind in "iuf")
    return tensor


def _number(value: Any) -> float:
    take_if(type(value) in (int, float) or (type(value) is Tensor and not value.ndim))
    return float(_operand(value).as_python()) if type(value) is Tensor else float(value)


def _choice(given: Any, choices: Mapping[str, str]) -> str:
    take_if(type(given) is str and given in choices)
    return choices[given]


def _in_dtype(x: Tensor, dtype: DType) -> Tensor:
    return converted(x, dtype) if x.dtype != dtype or x.untyped else x


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else compute("reshape", x, shape=shape)


def _reversed(x: Tensor) -> Tensor:
    return x.view(Subscript(items=(slice(None, None, -1),) * x.ndim))


def _slide(x: Tensor, weights: Tensor, before: Shape, shape: Shape, **options: Any) -> Tensor:
    """A vector is one row."""
    rows = (1,) * (2 - x.ndim)
    op = Correlate(shape=rows + shape, before=(0,) * len(rows) + before, **options)
    matrices = [_reshaped(each, rows + each.shape) for each in (x, _in_dtype(weights, FLOAT64))]
    (result,) = step(op, *matrices)
    return new_array(_reshaped(new_array(result), shape).value)


def _extent(mode: str, length: int, window: int, leans_right: bool) -> tuple[int, int]:
    """How far before the start the first window lies, and how many there are."""
    if mode == "same":
        return (window - leans_right) // 2, length
    return (window - 1, length + window - 1) if mode == "full" else (0, length - window + 1)


def _by_mode(
    x: Any, weights: Any, mode: Any, ranks: Sequence[int], flips: bool, most: int = _MOST_WEIGHTS,
    leans_right: bool = False, border: str = "absent", value: float = 0,
) -> Tensor:  # fmt: skip
    """With `leans_right`, a window of even length has its longer side after its middle."""
    x, weights = _operand(x), _operand(weights)
    dtype = result_type([x, weights])
    take_if(dtype in (FLOAT32, FLOAT64) and x.ndim == weights.ndim and x.ndim in ranks)
    lengths = [*zip(x.shape, weights.shape, strict=True)]
    take_if(weights.size <= most and all(n >= k for n, k in lengths))
    take_if(type(mode) is str and mode in ("full", "same", "valid"))
    before, shape = zip(*[_extent(mode, n, k, leans_right) for n, k in lengths], strict=True)
    weights = _reversed(weights) if flips else weights
    return _slide(_in_dtype(x, dtype), weights, before, shape, border=border, value=value)


def _of_vectors(name: str, a: Tensor, v: Tensor, mode: Any) -> Any:
    try:
        return _by_mode(a, v, mode, [1], flips=name == "convolve")
    except NotTakenError:
        # A list that has no dtype takes the other's.
        pair = [converted(x, result_type([a, v])) if x.untyped else x for x in (a, v)]
        return libraries.call(f"numpy.{name}", [*pair, mode])


@family.add("convolve")
def convolve(a: Tensor, v: Tensor, mode: Any = "full") -> Any:
    return _of_vectors("convolve", a, v, mode)


@family.add("correlate")
def correlate(a: Tensor, v: Tensor, mode: Any = "valid") -> Any:
    return _of_vectors("correlate", a, v, mode)


def _of_signals(
    flips: bool, in1: Any, in2: Any, mode: Any = "full", method: Any = "auto"
) -> Tensor:
    take_if(type(method) is str and method in ("auto", "direct"))
    border = "absent" if _operand(in1).ndim == 1 else "constant"
    return _by_mode(in1, in2, mode, [1, 2], flips, _MOST_BEFORE_FOURIER, border=border)


def _of_matrices(
    flips: bool, in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0
) -> Tensor:
    border, value = _choice(boundary, _OF_SIGNAL), _number(fillvalue)
    return _by_mode(in1, in2, mode, [2], flips, leans_right=not flips, border=border, value=value)


def _image(given: Any) -> Tensor:
    x = _operand(given)
    take_if(x.dtype in (FLOAT32, FLOAT64) and x.ndim in (1, 2))
    return _in_dtype(x, x.dtype)


def _of_image(
    flips: bool, input: Any, weights: Any, *, mode: Any = "reflect", cval: Any = 0.0
) -> Tensor:
    x, weights, border = _image(input), _operand(weights), _choice(mode, _OF_NDIMAGE)
    take_if(weights.ndim == x.ndim and weights.size <= _MOST_WEIGHTS)
    take_if(all(n >= k for n, k in zip(x.shape, weights.shape, strict=True)))
    before = tuple((length - flips) // 2 for length in weights.shape)
    weights = _reversed(weights) if flips else weights
    return _slide(x, weights, before, x.shape, border=border, value=_number(cval), skips_zeros=True)


def _gaussian_filter(
    input: Any, sigma: Any, *, mode: Any = "reflect", cval: Any = 0.0, truncate: Any = 4.0
) -> Tensor:
    x, border, width = _image(input), _choice(mode, _OF_NDIMAGE), _number(sigma)
    take_if(getattr(sigma, "dtype", FLOAT64) != FLOAT32 and width > 1e-3)
    take_if(0 <= (reach := _number(truncate) * width + 0.5) < _MOST_WEIGHTS // 2)
    radius = int(reach)
    bell = np.exp(-0.5 / (width * width) * np.arange(-radius, radius + 1) ** 2)
    options = {"border": border, "value": _number(cval), "is_symmetric": True}
    for along in np.eye(x.ndim, dtype=int):
        weights = session().tracer.constant((bell / bell.sum()).reshape(2 * radius * along + 1))
        x = _slide(x, new_array(weights), (*(radius * along).tolist(),), x.shape, **options)
    return x


def _lfilter(b: Any, a: Any, x: Any, axis: Any = -1) -> Tensor:
    b, a, x = map(_operand, (b, a, x))
    take_if(type(axis) is int and axis in (-1, x.ndim - 1) and max(b.ndim, a.ndim) <= 1 <= x.ndim)
    take_if(np.result_type(b.dtype, a.dtype, x.dtype) == FLOAT64)
    take_if((length := max(b.size, a.size)) <= _MOST_WEIGHTS)
    b, a = (_reshaped(_in_dtype(each, FLOAT64), (each.size,)) for each in (b, a))
    x = _in_dtype(x, FLOAT64)
    if a.size == 1:
        take_if(x.ndim <= 2)
        weights = _reshaped(_reversed(compute("divide", b, a)), (1,) * (x.ndim - 1) + b.shape)
        return _slide(x, weights, (0,) * (x.ndim - 1) + (length - 1,), x.shape, border="absent")
    b, a = (compute("pad", each, before=[0], after=[length - each.size]) for each in (b, a))
    return new_array(*step(RecursiveFilter(), x, b, a))


override("scipy.signal.lfilter", _lfilter)
override("scipy.ndimage.gaussian_filter", _gaussian_filter)
for _name in ("convolve", "correlate"):
    for _pattern, _function in (
        ("scipy.signal.{}", _of_signals),
        ("scipy.signal.{}2d", _of_matrices),
        ("scipy.ndimage.{}", _of_image),
    ):
        _bound = functools.partial(_function, _name == "convolve")
        override(_pattern.format(_name), _bound)
