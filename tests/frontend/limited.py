"""Runs a program under a small budget, and a deadline that is counted in checks, not in time."""

import functools

from tensorwire.core.arrays import quietly
from tensorwire.core.job import Job
from tensorwire.engine import calls
from tensorwire.engine.executor import Executor
from tensorwire.errors import TensorwireError

BUDGET_BYTES = 128 << 20


class CountedJob(Job):
    checks = 0

    def check(self):
        self.checks += 1
        if self.checks > 150:
            raise TensorwireError("DEADLINE_EXCEEDED", "It was checked too often.")


@functools.cache
def _executor(limits):
    return Executor(limits._replace(memory_bytes=BUDGET_BYTES))


def run_within_limits(engine, program, inputs):
    call = calls.program({"program": program, "inputs": inputs})
    return quietly(_executor(engine.limits).run, CountedJob(), call)
