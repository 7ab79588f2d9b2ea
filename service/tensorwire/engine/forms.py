"""Recognises an op call that differs from an earlier one only in its elements."""

from collections.abc import Hashable

import numpy as np

from tensorwire.graph.fields import Fields
from tensorwire.graph.sources import ArraySource, Source
from tensorwire.ops import Op

_MOST_TENSORS = 16
_LISTS = (list, tuple)
_PLAIN = frozenset([bool, int, float, str, type(None)])


def form_of(op: type[Op], fields: Fields) -> tuple[Hashable, dict[str, Source]] | None:
    """All that planning sees of the call, and its inputs. None unless those are plain arrays."""
    parameters, arrays = dict(fields), {}
    for input_ in op.inputs:
        value, pointer = parameters.pop(input_.name, None), "/" + input_.name
        if not input_.variadic:
            arrays[pointer] = value
        elif type(value) in _LISTS and len(value) <= _MOST_TENSORS:
            arrays |= {f"{pointer}/{index}": item for index, item in enumerate(value)}
        else:
            return None
    for value in parameters.values():
        if not _PLAIN.issuperset(map(type, value if type(value) in _LISTS else [value])):
            return None
    if set(map(type, arrays.values())) != {np.ndarray}:
        return None
    # `repr` tells 1 from True, and 0.0 from -0.0.
    form = op, repr(parameters), *[(array.dtype, array.shape) for array in arrays.values()]
    return form, {pointer: ArraySource(array, pointer) for pointer, array in arrays.items()}
