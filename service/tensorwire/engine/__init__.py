"""The ops in process, with no HTTP."""

import contextlib
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

from tensorwire.core import machine
from tensorwire.core.arrays import Array, Result, quietly
from tensorwire.core.dtypes import is_text
from tensorwire.core.job import Job
from tensorwire.core.text import decode_text
from tensorwire.engine import calls, pinning
from tensorwire.engine.buffers import BufferPool
from tensorwire.engine.executor import Executor
from tensorwire.engine.planning.limits import Limits
from tensorwire.engine.pool import Pool
from tensorwire.engine.pooled_job import PooledJob
from tensorwire.errors import TensorwireError
from tensorwire.ir.tracer import Call
from tensorwire.ops import find_op
from tensorwire.request.fields import lone_or_all

__all__ = ["Engine"]

# Buffers that have been idle for longer are freed at the next call.
IDLE_BUFFER_S = 10
# A call that has made this much in small arrays leaves none of it in the C library's heap.
_MUCH_HEAP_BYTES = 64 << 20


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
        self.pool = Pool(threads or machine.usable_cpus())
        memory_bytes = memory_budget_bytes or machine.usable_memory() // 2
        self.limits = Limits(max_result_bytes, memory_bytes, self.pool.threads)
        self.buffers = BufferPool(memory_bytes)
        self.executor = Executor(self.limits)
        resources = contextlib.ExitStack()
        resources.callback(self.pool.close)
        resources.callback(self.buffers.close)
        self._release = weakref.finalize(self, resources.close)

    def run(self, op: str, /, **fields: Any) -> Any:
        """Run one op. Its result, or a dict of its results, is C-contiguous and the caller's."""
        given = {name: value for name, value in fields.items() if value is not None}
        return lone_or_all(self._execute(calls.single_op(find_op(op), given)))

    def evaluate(
        self,
        program: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        seed: int | None = None,
    ) -> dict[str, Array]:
        """Run NumPy code; without `outputs`, its last statement decides what is returned."""
        if outputs is None and seed is None and type(inputs) is dict and type(program) is str:
            key = pinning.key_of(program, inputs)
            pinned: pinning.PinnedPlan | None = self.executor.plans.get(key)
            if pinned:
                if (results := self._in_a_job(pinned.run, inputs)) is not None:
                    return results
                pinning.unpin(self.executor.plans, key, program)
            if {str, *map(type, inputs)} == {str}:
                recipe = calls.checked_program(program, *inputs)
                return self._execute(Call(recipe, calls.sources_of(inputs)), key)
        fields = {"program": program, "inputs": inputs, "outputs": outputs, "seed": seed}
        return self._execute(calls.program(fields))

    def pipeline(
        self,
        inputs: Mapping[str, Any],
        steps: Sequence[Mapping[str, Any]],
        outputs: Sequence[str] | None = None,
    ) -> dict[str, Array]:
        """Run several ops; `outputs` defaults to the last step."""
        return self._execute(calls.pipeline({"inputs": inputs, "steps": steps, "outputs": outputs}))

    def _execute(self, call: Call, key: Hashable = None) -> dict[str, Array]:
        """Under `key`, its plan is pinned if it can be."""
        return self._in_a_job(self._run_call, call, key)

    def _run_call(self, job: Job, call: Call, key: Hashable) -> dict[str, Array]:
        for reference in call.recipe.references:
            detail = "`load` reads a server's store, and an Engine has none; pass it as an input."
            raise reference.origin.blame(TensorwireError("STORE_UNAVAILABLE", detail))
        execution = self.executor.prepare(job, call)
        results = execution.finish()
        if key:
            pinning.pin(self.executor.plans, key, execution, call, results)
        return {name: decode_text(x) if is_text(x.dtype) else x for name, x in results.items()}

    def _in_a_job(self, work: Callable[..., Result], *arguments: Any) -> Result:
        if not self._release.alive:
            raise RuntimeError("This engine is closed.")
        buffers = self.buffers
        buffers.tidy(self.limits.memory_bytes // 8, IDLE_BUFFER_S)
        job, heap_bytes = PooledJob(self.pool, buffers), buffers.heap_bytes
        try:
            with job:
                return quietly(work, job, *arguments)
        finally:
            if buffers.heap_bytes - heap_bytes > _MUCH_HEAP_BYTES:
                buffers.release_heap()

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
