"""The ops in process, with no HTTP."""

import contextlib
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tensorwire.core import machine
from tensorwire.core.arrays import Array
from tensorwire.engine import calls
from tensorwire.engine.buffers import BufferPool
from tensorwire.engine.forms import form_of
from tensorwire.engine.planner import Limits, Planner
from tensorwire.engine.pool import Pool
from tensorwire.engine.pooled_job import PooledJob
from tensorwire.engine.program import Arrays, Program
from tensorwire.ops import find_op

__all__ = ["Engine"]

# Buffers that have been idle for longer are freed at the next call.
IDLE_BUFFER_S = 10
_MOST_PROGRAMS = 128


class Engine:
    """Runs ops on NumPy arrays, with the service's rules and errors. Threads may share it."""

    def __init__(
        self,
        threads: int | None = None,
        *,
        max_result_bytes: int = 1 << 30,
        memory_budget_bytes: int | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise ValueError(f"threads must be 1 or more, not {threads}")
        self.limits = Limits(max_result_bytes, memory_budget_bytes or machine.usable_memory() // 2)
        self.pool = Pool(threads or machine.usable_cpus())
        self.buffers = BufferPool(self.limits.memory_bytes)
        self._programs: dict[Hashable, Program] = {}
        resources = contextlib.ExitStack()
        resources.callback(self.pool.close)
        resources.callback(self.buffers.close)
        self._release = weakref.finalize(self, resources.close)

    def run(self, op: str, /, **fields: Any) -> Array:
        """Run one op. The result is C-contiguous and the caller's to keep."""
        declared = find_op(op)
        form, inputs = form_of(declared, fields) or (None, {})
        if program := self._programs.get(form):
            with self._job() as job:
                arrays: Arrays = {}
                program.load(job, inputs, arrays)
                return program.run(job, arrays)[calls.RESULT]
        return self._execute(calls.single_op(declared, fields), form)[calls.RESULT]

    def pipeline(
        self,
        inputs: Mapping[str, Any],
        steps: Sequence[Mapping[str, Any]],
        outputs: Sequence[str] | None = None,
    ) -> dict[str, Array]:
        """Run several ops; `outputs` defaults to the last step."""
        return self._execute(calls.pipeline({"inputs": inputs, "steps": steps, "outputs": outputs}))

    @contextlib.contextmanager
    def _job(self) -> Iterator[PooledJob]:
        if not self._release.alive:
            raise RuntimeError("This engine is closed.")
        self.buffers.trim(self.limits.memory_bytes // 8, IDLE_BUFFER_S)
        job = PooledJob(self.pool, self.buffers)
        with job, np.errstate(all="ignore"):
            yield job

    def _execute(self, call: calls.Call, form: Hashable = None) -> dict[str, Array]:
        """Given a `form`, the plan is kept for the next call like this one."""
        with self._job() as job:
            planner = Planner(job, call, self.limits)
            program = planner.plan()
            if form and not planner.loaded:
                if len(self._programs) >= _MOST_PROGRAMS:
                    self._programs.clear()
                self._programs[form] = program
            program.load(job, call.inputs, planner.loaded)
            return program.run(job, planner.loaded)

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
