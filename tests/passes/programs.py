"""What an engine makes of a program, in forms that can be compared."""

from tensorwire.core.job import Job
from tensorwire.engine import Engine, calls
from tensorwire.engine.executor import Executor
from tensorwire.errors import TensorwireError


def planning_engine(threads):
    """It plans a program at its first run."""
    engine = Engine(threads)
    engine.executor = Executor(engine.limits._replace(runs_before_plan=0))
    return engine


def plan_of(engine, program, inputs):
    call = calls.program({"program": program, "inputs": inputs})
    return engine.executor.prepare(Job(), call).plan


def outcome(engine, program, inputs):
    """A dict of the results' bits, or a tuple of the error's parts."""
    try:
        results = engine.evaluate(program, inputs)
    except TensorwireError as error:
        return error.code, error.detail, error.pointer, error.context
    return {name: (each.dtype, each.shape, each.tobytes()) for name, each in results.items()}
