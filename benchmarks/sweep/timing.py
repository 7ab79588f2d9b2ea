"""Times each call in Tensorwire and in NumPy, in this process, and checks its results."""

import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import processes
from benchmarks.errors import WrongResultError
from benchmarks.kernels.worker import time_calls
from benchmarks.options import OURS, Options
from benchmarks.sweep.cases import Case, read_cases
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.engine import Engine

_TURN_S = 0.004
# A program gets its plan at the third, and its own loops after some work.
_FIRST_CALLS, _WARM_UP_S = 3, 0.01
_IDLE_S = 0.001


class Timed(NamedTuple):
    kind: str
    text: str
    # The dtype and shape of the largest input.
    given: str
    ours_s: float
    numpy_s: float

    @property
    def ratio(self) -> float:
        return self.numpy_s / self.ours_s


def _is_running(thread: Path) -> bool:
    try:
        return (thread / "stat").read_text().rpartition(")")[2].split()[0] == "R"
    except OSError:
        return False


def _wait_until_idle() -> None:
    """BLAS's threads spin for a while after a call, and so do ours.

    The process's clock would miss them, since it learns of their time only at each tick.
    """
    time.sleep(_IDLE_S)
    while sum(map(_is_running, Path("/proc/self/task").iterdir())) > 1:
        time.sleep(_IDLE_S)


def _warm_up(call: Callable[[], Any]) -> None:
    for _ in range(_FIRST_CALLS - 1):
        call()
    time_calls(call, _WARM_UP_S)
    COMPILER.wait_until_idle()


def _time_case(engine: Engine, case: Case, options: Options) -> Timed:
    inputs = case.inputs(options.seed)
    calls = {
        OURS: functools.partial(engine.evaluate, case.text, inputs),
        "numpy": functools.partial(case.in_numpy(inputs), **inputs),
    }
    _warm_up(calls[OURS])
    turns: dict[str, list[float]] = {name: [] for name in calls}
    results = {}
    for name in options.turns([*calls]):
        _wait_until_idle()
        results[name] = None
        times, results[name] = time_calls(calls[name], options.seconds or _TURN_S)
        turns[name].append(statistics.median(times))
    try:
        case.check([*results[OURS].values()], results["numpy"], inputs)
    except WrongResultError as error:
        raise WrongResultError(f"`{case.text}` with seed {options.seed}: {error}.") from None
    largest = max(inputs.values(), key=lambda x: x.size)
    given = f"{'×'.join(map(str, largest.shape))} {largest.dtype}"
    return Timed(case.kind, case.text, given, *map(statistics.median, turns.values()))


def measure(options: Options) -> list[tuple[Any, ...]]:
    found = []
    with Engine(options.threads) as engine:
        for case in read_cases():
            if options.wants(f"{case.kind} {case.text}"):
                timed = _time_case(engine, case, options)
                figures = f"{timed.ratio:6.2f}× {1e3 * timed.ours_s:6.2f} ms"
                print(f"{figures}  {case.text}  [{timed.given}]", file=sys.stderr)
                found.append(tuple(timed))
    return found


if __name__ == "__main__":
    processes.answer(measure)
