"""One contestant's process. It answers each line of JSON on stdin with one on stdout."""

import copy
import importlib
import json
import os
import pickle
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.errors import WrongResultError

_TRIAL_S = 0.03


def time_calls(call: Callable[[], Any], seconds: float) -> tuple[list[float], Any]:
    """Seconds for each call after the first, which wakes the threads, and the last one's result."""
    result = call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        # Freed first, and on the clock, so that an allocator can hand the memory out again.
        del result
        result = call()
        times.append(time.perf_counter() - start)
    return times, result


class Worker:
    def __init__(self, name: str, threads: int) -> None:
        self._module = importlib.import_module(f"benchmarks.kernels.contestants.with_{name}")
        self._ours = name == "tensorwire"
        self._threads = threads

    def load(self, path: str) -> str:
        """Take up a case, and name the fastest way to compute it."""
        op, fields, self._expected = pickle.loads(Path(path).read_bytes())
        # Unpickled arrays lack the alignment and huge pages that NumPy gives its own.
        fields = copy.deepcopy(fields)
        calls = dict(self._module.formulations(op, fields, self._threads))
        trials = {}
        for name, call in calls.items():
            trials[name] = statistics.median(self._time(call, _TRIAL_S))
        fastest = min(trials, key=trials.__getitem__)
        self._call = calls[fastest]
        return fastest

    def turn(self, seconds: float) -> list[float]:
        return self._time(self._call, seconds)

    def _time(self, call: Callable[[], Any], seconds: float) -> list[float]:
        times, result = time_calls(call, seconds)
        self._expected.check(result, ours=self._ours)
        return times


def main() -> None:
    # Libraries that print must not write into the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker(sys.argv[1], int(sys.argv[2]))
    for line in sys.stdin:
        method, argument = json.loads(line)
        try:
            reply = {"value": getattr(worker, method)(argument)}
        except WrongResultError as error:
            reply = {"wrong": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
