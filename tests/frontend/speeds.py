"""Runs a program in each way that the executor can, and holds them all to the same outcome."""

import contextlib
import functools
import math
from unittest import mock

from tensorwire.engine import eager
from tensorwire.engine.executor import Executor
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy import cached_calls, cells, quick_arithmetic


@functools.cache
def _eager_executor(limits, defers):
    return Executor(limits._replace(runs_before_plan=math.inf))


@contextlib.contextmanager
def eagerly(engine, defers=False):
    """If it `defers`, even a tensor of two elements counts as large."""
    with contextlib.ExitStack() as stack:
        executor = _eager_executor(engine.limits, defers)
        stack.enter_context(mock.patch.object(engine, "executor", executor))
        for module in (cached_calls, cells, eager, quick_arithmetic) if defers else ():
            stack.enter_context(mock.patch.object(module, "LARGE", 2))
        yield


def outcome_of(run):
    try:
        results = run()
    except TensorwireError as error:
        return error, (error.code, error.detail, error.pointer, error.context)
    return results, [(name, x.dtype, x.shape, x.tobytes()) for name, x in results.items()]


def at_every_speed(engine, run):
    """What `run()` gives or raises: by a plan if there can be one, eagerly, and deferring steps."""
    given, expected = outcome_of(run)
    for defers in (False, True):
        with eagerly(engine, defers):
            other, outcome = outcome_of(run)
        # Deferring skips a step that nothing needs, which could have failed.
        if not (defers and isinstance(given, TensorwireError)):
            assert outcome == expected, (defers, other, given)
    if isinstance(given, TensorwireError):
        raise given
    return given


def evaluate(engine, program, inputs, outputs=None):
    return at_every_speed(engine, lambda: engine.evaluate(program, inputs, outputs))
