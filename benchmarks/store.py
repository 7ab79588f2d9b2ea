"""The store: a tiny stored program against the same program sent inline."""

import json
import math
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

import httpx
import numpy as np

from benchmarks import processes, servers
from benchmarks.errors import BenchmarkError, WrongResultError
from benchmarks.options import Options
from benchmarks.report.tables import Figures, at_least
from benchmarks.served import wrk
from benchmarks.served.messages import Request
from tensorwire.client import Client

TINY_TARGET = 0.7
_TINY_CONNECTIONS = 32
_TURN_S = 2

# Runs for some seconds, and gives its rate.
_Contestant = Callable[[int], float]


def _over_http(
    server: servers.Server, path: str, fields: Mapping[str, Any], connections: int, right: Any
) -> _Contestant:
    """Every reply must be, byte for byte, one whose last output was found to be `right`."""

    def read(reply: httpx.Response) -> np.ndarray:
        return np.array([*reply.raise_for_status().json()["outputs"].values()][-1]["data"])

    request = Request(path, json.dumps(fields).encode(), read)
    reply = httpx.post(server.url + path, content=request.body, trust_env=False, timeout=60)
    if not np.array_equal(read(reply), right):
        raise WrongResultError(f"{path} gave {reply.text}.")

    def take_turn(seconds: int) -> float:
        load = wrk.load(server.url, request, connections, seconds, reply.content)
        if load.errors:
            raise BenchmarkError(f"{load.errors} requests to {path} failed or got a wrong reply.")
        processes.wait_until_idle(server.pid)
        return load.requests / load.seconds

    return take_turn


def _rates(options: Options, contestants: Mapping[str, _Contestant]) -> dict[str, float]:
    rates: dict[str, list[float]] = {name: [] for name in contestants}
    for name in options.turns([*contestants]):
        rates[name].append(contestants[name](math.ceil(options.seconds or _TURN_S)))
    return {name: median(each) for name, each in rates.items()}


def _tiny(options: Options, server: servers.Server) -> list[str]:
    """Inline, the request carries the weights as well as the program."""
    program, right = "x * w + 1", [4, 11, 22]
    inputs, weights = {"x": [1.5, 2.5, 3.5]}, {"w": [2.0, 4.0, 6.0]}
    with Client(server.url) as client:
        client.store.put("tiny", weights, program)
    ways = {
        "stored": ("/v1/store/tiny/evaluate", {"inputs": inputs}),
        "inline": ("/v1/evaluate", {"program": program, "inputs": inputs | weights}),
    }
    rates = _rates(
        options,
        {name: _over_http(server, *way, _TINY_CONNECTIONS, right) for name, way in ways.items()},
    )
    return [
        f"A tiny stored program, {_TINY_CONNECTIONS} connections",
        f"{rates['inline']:,.0f} sent inline",
        f"{rates['stored']:,.0f}",
        *at_least(rates["stored"] / rates["inline"], TINY_TARGET),
    ]


def run(options: Options) -> Figures | None:
    if not options.wants("store tiny"):
        return None
    wrk.require()
    with servers.tensorwire(options.threads) as server:
        header = ["Job", "Against", "Requests a second", "Ratio", "Target"]
        return Figures(header, [_tiny(options, server)], text_columns=2)
