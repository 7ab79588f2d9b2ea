"""JAX: the program under `jit`, compiled before the clock starts, with its inputs resident."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks import texts
from benchmarks.kernels.contestants import Formulations

_NAMES = {"jax": jax, "np": jax.numpy, "softmax": jax.nn.softmax}


def formulations(op: str, fields: dict[str, Any], threads: int) -> Formulations:
    # XLA has no setting for its threads. It starts one for each CPU that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    inputs = fields["inputs"]
    jax.config.update("jax_enable_x64", any(each.dtype == np.float64 for each in inputs.values()))
    resident = [jax.device_put(each) for each in inputs.values()]
    for number, text in enumerate(fields["jax"], 1):
        program = jax.jit(texts.as_function(text, inputs, _NAMES))
        yield f"text {number}", functools.partial(_wait_for, program, resident)


def _wait_for(program: Callable[..., Any], inputs: list[jax.Array]) -> Any:
    return jax.block_until_ready(program(*inputs))
