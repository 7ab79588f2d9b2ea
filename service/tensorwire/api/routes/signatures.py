"""Each op as the Open Inference Protocol describes a model.

The protocol cannot say "any dtype, any rank", so a signature shows the op's example.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPES, is_complex, parse_dtype, real_dtype
from tensorwire.engine import Engine
from tensorwire.ops import Op
from tensorwire.request.fields import RESULT
from tensorwire.request.validation import parameter_kinds

_ANY_LENGTH = -1


class ModelTensor(NamedTuple):
    name: str
    datatype: str
    shape: list[int]
    optional: bool = False


class ModelSignature(NamedTuple):
    """The tensors and the scalar parameters of a request that works, and what it gives."""

    inputs: list[ModelTensor]
    parameters: dict[str, Any]
    outputs: list[ModelTensor]
    # List parameters that the example leaves out.
    further_inputs: list[ModelTensor]


def _array(tensor: dict[str, Any]) -> Array:
    dtype = parse_dtype(tensor["dtype"])
    return np.array(tensor["data"], real_dtype(dtype)).view(dtype).reshape(tensor["shape"])


def _any_size(name: str, array: Array) -> ModelTensor:
    pair = [2] if is_complex(array.dtype) else []
    return ModelTensor(name, DTYPES[array.dtype].datatype, [_ANY_LENGTH] * array.ndim + pair)


@functools.lru_cache(1024)
def signature_of(op: type[Op], engine: Engine) -> ModelSignature:
    """Runs the example, to learn the true outputs."""
    signature = ModelSignature([], {}, [], [])
    fields = dict(op.example)
    arrays: dict[str, Array] = {}
    for input_ in op.inputs:
        name = input_.name
        if input_.variadic:
            fields[name] = [_array(tensor) for tensor in fields[name]]
            arrays |= {f"{name}.{index}": array for index, array in enumerate(fields[name])}
        elif name in fields:
            arrays[name] = fields[name] = _array(fields[name])
    spare = {input_.name for input_ in op.inputs if input_.optional}
    for name, array in arrays.items():
        signature.inputs.append(_any_size(name, array)._replace(optional=name in spare))
    if paired := [name for name, array in arrays.items() if is_complex(array.dtype)]:
        signature.parameters["complex_inputs"] = ",".join(paired)
    for name, kind in parameter_kinds(op).items():
        optional = not op.model_fields[name].is_required()
        if kind == "array" and name in fields:
            signature.inputs.append(ModelTensor(name, "INT64", [len(fields[name])], optional))
        elif kind == "array":
            signature.further_inputs.append(ModelTensor(name, "INT64", [_ANY_LENGTH], optional))
        elif name in fields:
            signature.parameters[name] = fields[name]
    results = engine.run(op.name, **fields)
    named = results if isinstance(results, dict) else {RESULT: results}
    signature.outputs.extend(_any_size(name, array) for name, array in named.items())
    return signature
