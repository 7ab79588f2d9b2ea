"""The limit for data movement: the result's bytes, written in order into warm memory."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.kernels.contestants import Formulations
from benchmarks.reference import expect
from tensorwire.cpu.kernels.copy import copying
from tensorwire.engine import Engine
from tensorwire.engine.pooled_job import PooledJob

_engine = functools.cache(Engine)
_CACHED_BYTES = 16 << 10


def formulations(op: str, fields: dict[str, Any], threads: int) -> Formulations:
    engine = _engine(threads)
    finished = expect(op, fields).values

    def copier(method: Callable[..., None], source: np.ndarray) -> Callable[[], np.ndarray]:
        target = engine.buffers.empty(source.shape, source.dtype)
        target.fill(0)

        def call() -> np.ndarray:
            job = PooledJob(engine.pool, engine.buffers)
            with job:
                method(job, target, source)
            return target.reshape(finished.shape)

        return call

    yield "memcpy", copier(_memcpy, finished.reshape(-1))
    yield "our copy", copier(copying.copy, finished.reshape(-1))
    # One repeated row stays in the cache, so only the writes need reach memory.
    if op == "expand" and len(fields["x"]) == 1 and fields["x"].nbytes <= _CACHED_BYTES:
        rows = np.broadcast_to(fields["x"], finished.shape)
        yield "memcpy of one row", copier(_memcpy, rows)
        yield "our copy of one row", copier(copying.copy, rows)


def _memcpy(job: PooledJob, target: np.ndarray, source: np.ndarray) -> None:
    job.split_range(
        len(target),
        -(-len(target) // job.threads),
        lambda start, stop: np.copyto(target[start:stop], source[start:stop]),
    )
