"""Results as text for people."""

import math
import shutil
from collections.abc import Mapping

import numpy as np

from tensorwire.cli.failure import plain
from tensorwire.client.messages import dtype_name
from tensorwire.core.arrays import Array, as_pairs
from tensorwire.core.dtypes import BFLOAT16, FLOAT32, is_complex, is_float
from tensorwire.request.fields import Fields

_MOST_WHOLE = 400
_MOST_IN_SUMMARY = 250
_TINY = 1e-4


def heading(name: str, array: Array) -> str:
    return f"{plain(name)}: {dtype_name(array)} {list(array.shape)}"


def _matrix(array: Array, edge: int = 3) -> str:
    width = shutil.get_terminal_size((100, 24)).columns
    if array.dtype.kind == "U":
        return np.array2string(array, max_line_width=width, threshold=_MOST_WHOLE, edgeitems=edge)
    # NumPy turns to exponents as soon as values differ a thousandfold. Only tiny ones need them.
    parts = as_pairs(array)
    fixed = array.size <= _MOST_WHOLE and not ((parts != 0) & (np.abs(parts) < _TINY)).any()
    return np.array2string(
        array, max_line_width=width, threshold=_MOST_WHOLE, edgeitems=edge, suppress_small=fixed
    )


def _corners(array: Array) -> str:
    for edge in (3, 2, 1):
        if math.prod(min(length, 2 * edge) for length in array.shape) <= _MOST_IN_SUMMARY:
            return _matrix(array, edge)
    # So many short axes that even their ends would fill pages.
    return "flattened: " + _matrix(array.reshape(-1))


def _extremes(array: Array) -> str:
    flat = array.reshape(-1)
    text = f"{array.size:,} elements"
    if is_complex(array.dtype):
        flat, text = np.abs(flat), text + " of magnitude"
    if array.dtype.kind != "U":
        text += f" from {np.fmin.reduce(flat)!s} to {np.fmax.reduce(flat)!s}"
    if is_float(flat.dtype) and (missing := np.count_nonzero(np.isnan(flat))):
        text += f", {missing:,} of them NaN"
    return text + ". Use -o FILE to get them all."


def show_tensors(tensors: Mapping[str, Array]) -> str:
    blocks = []
    for name, array in tensors.items():
        values = array.astype(FLOAT32) if array.dtype == BFLOAT16 else array
        # NumPy's printer does arithmetic on the values, which half types overflow.
        with np.errstate(all="ignore"):
            whole = array.size <= _MOST_WHOLE
            lines = [_matrix(values)] if whole else [_corners(values), _extremes(values)]
        blocks.append("\n".join([heading(name, array), *lines]))
    return "\n\n".join(blocks)


def _shape_text(shape: list[int | None] | None) -> str:
    if shape is None:
        return "?"
    return f"[{', '.join('?' if length is None else str(length) for length in shape)}]"


def show_plan(plan: Fields) -> str:
    """Whatever depends on data is shown as a question mark."""
    tensors, peak_bytes = plan["tensors"], plan["peak_bytes"]
    dtypes = {name: spec["dtype"] or "?" for name, spec in tensors.items()}
    width, dtype_width = max(map(len, tensors), default=0), max([8, *map(len, dtypes.values())])
    rows = [
        f"{name:{width}}  {dtypes[name]:{dtype_width}}  {_shape_text(spec['shape'])}"
        for name, spec in tensors.items()
    ]
    peak = "depends on data" if peak_bytes is None else f"{peak_bytes:,} bytes"
    rows.append(f"Peak memory: {peak}")
    if explanation := plan.get("explanation"):
        rows += ["", *explanation.splitlines()]
    return "\n".join(map(plain, rows))
