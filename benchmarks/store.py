"""The store: a search over HTTP against libraries in process, and a tiny program against itself."""

import contextlib
import functools
import json
import math
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np

from benchmarks import processes, servers
from benchmarks.errors import BenchmarkError, WrongResultError
from benchmarks.options import LABELS, OURS, Options
from benchmarks.report.tables import Figures, at_least
from benchmarks.served import wrk
from benchmarks.served.messages import Request
from benchmarks.store_peer import BEST
from tensorwire.client import Client

SEARCH_TARGET, SEARCH_AIM, TINY_TARGET = 0.8, 2, 0.7
ROWS, WIDTH = 100_000, 384
_SEARCH_CONNECTIONS, _TINY_CONNECTIONS = 4, 32
_TURN_S = 2
_PEER = Path(__file__).with_name("store_peer.py")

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


def _peers_turn(peer: subprocess.Popen[bytes], right: np.ndarray, seconds: int) -> float:
    assert peer.stdin
    assert peer.stdout
    peer.stdin.write(b"%d\n" % seconds)
    peer.stdin.flush()
    if not (line := peer.stdout.readline()):
        raise BenchmarkError(f"{peer.args!r} failed.")
    answer = json.loads(line)
    if not np.array_equal(answer["ids"], right):
        raise WrongResultError(f"{peer.args!r} found {answer['ids']}.")
    processes.wait_until_idle(peer.pid)
    return answer["rate"]


def _rates(options: Options, contestants: Mapping[str, _Contestant]) -> dict[str, float]:
    rates: dict[str, list[float]] = {name: [] for name in contestants}
    for name in options.turns([*contestants]):
        rates[name].append(contestants[name](math.ceil(options.seconds or _TURN_S)))
    return {name: median(each) for name, each in rates.items()}


def _search(options: Options, server: servers.Server, folder: Path) -> list[str]:
    random = np.random.default_rng(0)
    vectors, query = (random.standard_normal(shape, np.float32) for shape in ((ROWS, WIDTH), WIDTH))
    right = np.argsort(-(vectors @ query.astype(np.float64)))[:BEST]
    np.savez(folder / "search.npz", vectors=vectors, query=query)
    with Client(server.url) as client:
        client.store.put("docs", {"vectors": vectors}, f"scores, ids = top_k(vectors @ q, {BEST})")
    fields, path = {"inputs": {"q": query.tolist()}}, "/v1/store/docs/evaluate"
    contestants = {OURS: _over_http(server, path, fields, _SEARCH_CONNECTIONS, right)}
    with contextlib.ExitStack() as peers:
        for name in options.among(["numpy", "faiss"]):
            python = processes.peer_venv("kernels") / "bin/python"
            # -P keeps this folder's modules from hiding the libraries' own.
            command = [python, "-P", _PEER, name, folder / "search.npz"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            running = processes.running(command, processes.environment(options.threads), **pipes)
            contestants[name] = functools.partial(_peers_turn, peers.enter_context(running), right)
        rates = _rates(options, contestants)
    ours = rates.pop(OURS)
    return [
        f"Top {BEST} of a stored {ROWS:,}×{WIDTH}, {_SEARCH_CONNECTIONS} connections",
        ", ".join(f"{LABELS[name]} {rate:,.0f}" for name, rate in rates.items()) + " in process",
        f"{ours:,.0f}",
        *at_least(ours / max(rates.values()) if rates else None, SEARCH_TARGET, SEARCH_AIM),
    ]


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


def _rows(options: Options) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder, servers.tensorwire(options.threads) as server:
        if options.wants("store search"):
            yield _search(options, server, Path(folder))
        if options.wants("store tiny"):
            yield _tiny(options, server)


def run(options: Options) -> Figures | None:
    if not (options.wants("store search") or options.wants("store tiny")):
        return None
    wrk.require()
    header = ["Job", "Against", "Requests a second", "Ratio", "Target"]
    return Figures(header, [*_rows(options)], text_columns=2)
