"""The image example through the Python client: as one pipeline, and as a call for each step."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from benchmarks import servers
from benchmarks.options import Options
from benchmarks.reference import Expected
from examples.normalize_images import STEPS, make_inputs
from tensorwire.client import Client

TARGET = 3
COUNT, SIDE = 32, 224
_TURN_S = 1
_TENSOR_FIELDS = ("x", "a", "b")
_NUMPY = {
    "transpose": lambda x, perm: x.transpose(perm),
    "cast": lambda x, dtype: x.astype(np.float64),
    "subtract": lambda a, b: a - b,
    "divide": lambda a, b: a / b,
}


@dataclass(frozen=True)
class Result:
    pipeline_s: float
    separate_s: float

    @property
    def ratio(self) -> float:
        return self.separate_s / self.pipeline_s


def run(options: Options) -> Result:
    inputs = make_inputs(COUNT, SIDE)
    values = _step_by_step(lambda op, **fields: _NUMPY[op](**fields), inputs)
    expected = Expected(values, np.dtype("float32"), 4 * np.finfo("float32").eps * abs(values))
    with servers.tensorwire(options.threads) as server, Client(server.url, retries=0) as client:
        ways = {
            "pipeline_s": lambda: client.pipeline(inputs, STEPS)[STEPS[-1]["id"]],
            "separate_s": lambda: _step_by_step(client.run, inputs),
        }
        times: dict[str, list[float]] = {name: [] for name in ways}
        for way in ways.values():
            way()
        for name in options.turns([*ways]):
            end = time.perf_counter() + (options.seconds or _TURN_S)
            while True:
                start = time.perf_counter()
                result = ways[name]()
                times[name].append(time.perf_counter() - start)
                if time.perf_counter() > end:
                    break
            expected.check(result, ours=True)
    return Result(**{name: median(each) for name, each in times.items()})


def _step_by_step(call: Callable[..., np.ndarray], inputs: Mapping[str, Any]) -> np.ndarray:
    values = dict(inputs)
    for step in STEPS:
        fields = {
            key: values[value] if key in _TENSOR_FIELDS else value
            for key, value in step.items()
            if key not in ("id", "op")
        }
        values[step["id"]] = call(step["op"], **fields)
    return values[STEPS[-1]["id"]]
