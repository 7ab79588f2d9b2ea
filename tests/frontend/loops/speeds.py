"""Runs a program with its loops interpreted, and with them native."""

import ast
import contextlib
import copy
import traceback
from typing import NamedTuple
from unittest import mock

import numpy as np

from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.loops import queue
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.loops import Loops, WholeFunctions, execution, records
from tensorwire.frontend.loops.translation import FAULT


class Outcome(NamedTuple):
    # Each output's dtype, shape and bytes; or else an error's code and words.
    seen: object
    arrays: list | None
    native_runs: int = 0
    restarts: int = 0
    refusals: tuple = ()


def _evaluate(engine, text, inputs):
    try:
        arrays = list(engine.evaluate(text, copy.deepcopy(inputs)).values())
    except TensorwireError as error:
        return Outcome((error.code, error.detail), None)
    return Outcome([(x.dtype, x.shape, x.tobytes()) for x in arrays], arrays)


def interpreted(engine, text, inputs):
    with mock.patch.object(Loops, "run", return_value=python.NEVER):
        return _evaluate(engine, text, inputs)


def native(engine, text, inputs, after_rounds=0, whole_functions=False):
    runs, refusals, restarts, failures = [], [], [], []
    finish, translation = execution.Execution.finish_loop, records.Translation

    def counted(self, *arguments):
        runs.append(self)
        try:
            return finish(self, *arguments)
        except execution.UnrepresentableError:
            restarts.append(self)
            raise

    def noted(*arguments):
        made = translation(*arguments)
        refusals.extend([made.refusal] if made.graph is None else [])
        return made

    with (
        mock.patch.object(Loops, "at_once", True),
        mock.patch.object(WholeFunctions, "at_once", whole_functions),
        mock.patch("tensorwire.frontend.numpy.host._ROUNDS_BEFORE_OFFER", after_rounds),
        mock.patch.object(execution.Execution, "finish_loop", counted),
        mock.patch.object(records, "Translation", noted),
        mock.patch.object(records, "_RECORDS", records.LruCache(1 << 24)),
        mock.patch("tensorwire.cpu.codegen.background._LOG") as log,
    ):
        log.exception.side_effect = lambda *_: failures.append(traceback.format_exc(limit=-4))
        # A text that has been seen before may get a plan in place of loops.
        outcome = _evaluate(engine, f"{text}\n# native after {after_rounds}", inputs)
    assert not failures, failures[0]
    assert FAULT not in refusals, text
    return outcome._replace(native_runs=len(runs), restarts=len(restarts), refusals=(*refusals,))


@contextlib.contextmanager
def queued_at_once():
    """A map is compiled for the queue as soon as it is offered, and less work is shared."""
    with (
        mock.patch.object(queue, "COMPILER", wraps=COMPILER, submit=COMPILER.build_now),
        mock.patch.object(queue, "WORTH_COMPILING", 0),
        mock.patch.object(queue, "WORTH_SHARING", 1 << 16),
    ):
        yield


def in_python(text, inputs):
    """The arrays of the last line, or None if it raises."""
    tree, names = ast.parse(text), copy.deepcopy(inputs)
    last = compile(ast.Expression(tree.body.pop().value), "last", "eval")
    try:
        with np.errstate(all="ignore"):
            exec(compile(tree, "program", "exec"), names)
            values = eval(last, names)
    except Exception:
        return None
    return [np.asarray(each) for each in (values if isinstance(values, tuple) else [values])]


def at_both_speeds(engine, text, inputs, after_rounds=0, whole_functions=False):
    slow = interpreted(engine, text, inputs)
    fast = native(engine, text, inputs, after_rounds, whole_functions)
    assert fast.seen == slow.seen, f"{text}\n{fast.arrays or fast.seen}\n{slow.arrays or slow.seen}"
    return fast


def assert_as_python(outcome, text, inputs):
    expected = in_python(text, inputs)
    assert expected is not None, text
    for ours, theirs in zip(outcome.arrays, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), text
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6, err_msg=text)
