"""Makes a draw of any size within the deadline and the budget, on NumPy's own stream."""

import itertools
import json
from typing import Any

import numpy as np

from tensorwire.core import random_states
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.job import tile_cuts
from tensorwire.core.shapes import Shape
from tensorwire.cpu.kernels.library_calls import PROCESS_BYTES, draws
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.python.run import current
from tensorwire.frontend.random.arguments import count_of, signature_of
from tensorwire.frontend.random.seeds import eager_tracer

# Some milliseconds of the slowest distribution.
PART = 1 << 15
# In numbers drawn: some tens of milliseconds, for which NumPy may hold the GIL.
_MOST_IN_PROCESS = 1 << 21
# These take no longer for this many numbers, and so are spared the copy of each part.
_QUICK = ("integers", "normal", "randint", "random", "random_sample", "standard_normal", "uniform")
_QUICK_COUNT = 1 << 20
_NUMBERS_PER_TICK = 64
_WORK_PER_NUMBER = 8
_WORD_BYTES = 8
# NumPy's copies of the arguments, its temporaries and its result.
_COPIES = 4


def _prepare(numbers: int, nbytes: int) -> None:
    tracer = eager_tracer()
    tracer.runner.claim(nbytes)
    if numbers > PART:
        tracer.job.expect(numbers * _WORK_PER_NUMBER, 0)
    current().spend(numbers // _NUMBERS_PER_TICK)


def refuse_wrapped(counts: Any) -> None:
    """NumPy casts a count from a float, and gives what is past 64 bits as a limit of int64."""
    limits = np.iinfo(np.int64)
    if np.size(counts) and (np.min(counts) < 0 or np.max(counts) == limits.max):
        raise TensorwireError("NUMERIC_OVERFLOW", "A number that was drawn does not fit int64.")


def whole(real: Any, method: str, arguments: dict[str, Any], size: int, work: int = 0) -> Any:
    """One call of NumPy's, whose largest array has about `size` elements."""
    arrays = {name: each for name, each in arguments.items() if np.ndim(each) and name != "size"}
    size = max([size, *(each.size for each in arrays.values())])
    work, nbytes = max(work, size), size * _WORD_BYTES * _COPIES
    if work <= _MOST_IN_PROCESS:
        _prepare(work, nbytes)
        return getattr(real, method)(**arguments)
    _prepare(work, nbytes + sum(each.nbytes for each in arrays.values()) + PROCESS_BYTES)
    result, report = eager_tracer().job.call_library(
        draws.draw,
        nbytes,
        *arrays.values(),
        generator=random_states.describe(real),
        method=method,
        array_names=[*arrays],
        others={name: _as_json(each) for name, each in arguments.items() if name not in arrays},
    )
    outcome = json.loads(report.tobytes())
    if "error" in outcome:
        raise python.failure(draws.ERRORS[outcome["error"]], outcome["message"])
    random_states.advance(real, outcome["generator"])
    return result if result.ndim or arguments.get("size") == () else result.item()


def _as_json(value: Any) -> Any:
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    return value.item() if isinstance(value, np.ndarray) else value


def in_parts(
    real: Any, method: str, arguments: dict[str, Any], shape: Shape, dtype: DType
) -> Array:
    """For a distribution that draws one element after another, each from its own parameters."""
    count, draw = count_of(shape), getattr(real, method)
    _prepare(count, count * dtype.itemsize + PART * _WORD_BYTES * _COPIES)
    spread = {
        name: np.broadcast_to(each, shape)
        for name, each in arguments.items()
        if isinstance(each, np.ndarray) and each.ndim
    }
    fills = "out" in signature_of(type(real), method).parameters
    if method in _QUICK and not (fills or spread) and count <= _QUICK_COUNT:
        return draw(**arguments)  # type: ignore[no-any-return]
    out, before = eager_tracer().job.empty(shape, dtype), random_states.state_of(real)
    for box in itertools.product(*tile_cuts(shape, PART)):
        current().refuel()
        part, given = out[box], arguments | {name: each[box] for name, each in spread.items()}
        try:
            if fills:
                draw(**given | {"size": None, "out": part})
            else:
                part[...] = draw(**given | {"size": part.shape})
        except draws.ERRORS:
            # NumPy looks at all the parameters before it draws.
            random_states.set_state(real, before)
            raise
    return out
