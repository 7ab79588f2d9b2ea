"""The errors that `np.errstate` asks for. Kernels set no flags, so NumPy itself is asked."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorwire.core.job import tile_cuts
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor


def unless_flagged(short_way: Callable[..., Any], *args: Any) -> Any:
    """For one that computes by NumPy's own code. None if that meets any floating-point error."""
    try:
        with np.errstate(all="raise"):
            return short_way(*args)
    except FloatingPointError:
        return None


def check_float_errors(name: str, operands: Sequence[Operand]) -> None:
    if not isinstance(ufunc := getattr(np, name, None), np.ufunc):
        return
    modes = {kind: mode for kind, mode in session().error_modes.items() if mode == "raise"}
    given = [each.array() if isinstance(each, Tensor) else each for each in operands]
    try:
        shape = np.broadcast_shapes(*map(np.shape, given))
        for box in itertools.product(*tile_cuts(shape)):
            session().poll()
            parts = [np.broadcast_to(x, shape)[box] if np.ndim(x) else x for x in given]
            with np.errstate(**modes):  # type: ignore[arg-type]
                ufunc(*parts)
    except FloatingPointError as error:
        message = str(error)
        detail = f"The program raised FloatingPointError: {message}."
        context = {"exception": "FloatingPointError", "message": message}
        refusal = TensorwireError("PROGRAM_RAISED", detail, None, context)
        raise python.stands_for(refusal, FloatingPointError) from None
    except (TypeError, ValueError, OverflowError):
        # The op itself refuses these operands, in its own words.
        return
