import pytest

from tensorwire.engine import Engine
from tensorwire.engine.executor import Executor


@pytest.fixture(scope="module")
def unfused():
    with Engine(threads=1) as single:
        single.executor = Executor(single.limits._replace(fuses=False, runs_before_plan=0))
        yield single
