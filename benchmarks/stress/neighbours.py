"""One tenant asks for all that it can, and another's ordinary requests are timed beside it."""

import contextlib
import json
import selectors
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

from benchmarks import inputs, servers
from benchmarks.errors import WrongResultError
from benchmarks.stress import Finding, jobs
from tensorwire.client import Client
from tensorwire.errors import TensorwireError

_HEAVY_KEY, _OTHER_KEY = "the-heavy-neighbours-key", "the-other-tenants-key"
_SETTLE_S = 2
_SECONDS = 5
_MOST_S = 1.0
_PRODUCTS = "x = np.zeros((1000, 1000))\nfor _ in range(999):\n    x = x @ x\nx.sum()"
_SINGULAR_VALUES = "np.linalg.svdvals(np.ones((2500, 2500), np.float32))"


class _Load(NamedTuple):
    what: str
    program: str
    clients: int
    has_keys: bool = True
    budget: int = 8 << 30


_LOADS = (
    _Load("40 long jobs of another key", _PRODUCTS, 40),
    _Load("40 long jobs, with no keys", _PRODUCTS, 40, has_keys=False),
    _Load("40 large `svdvals` of another key", _SINGULAR_VALUES, 40),
    _Load("400 long jobs of another key, a 256 MiB budget", _PRODUCTS, 400, budget=256 << 20),
)


@contextlib.contextmanager
def _asking(server: servers.Server, load: _Load) -> Iterator[None]:
    """Each client asks again as soon as it is answered or refused, and leaves at the end."""
    body = json.dumps({"program": load.program}).encode()
    request = (
        f"POST /v1/evaluate HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {_HEAVY_KEY}\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    ).encode() + body
    address, done = jobs.connect(server), threading.Event()

    def ask_again() -> None:
        while not done.wait(0.1):
            for ready, _ in replies.select(0):
                if (client := ready.data).recv(1 << 16):
                    client.sendall(request)

    with contextlib.ExitStack() as stack:
        replies = stack.enter_context(selectors.DefaultSelector())
        for _ in range(load.clients):
            client = stack.enter_context(socket.create_connection((address.host, address.port)))
            client.sendall(request)
            replies.register(client, selectors.EVENT_READ, client)
        thread = threading.Thread(target=ask_again)
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield


def _ordinary_requests(client: Client) -> dict[str, Callable[[], bool]]:
    """Each says whether its answer was right."""
    x, table = inputs.noise((10_000,)), inputs.noise((20_000, 64))
    best = np.argmax(table @ table[7])
    client.store.put("table", {"table": table}, program="np.argmax(table @ query)")
    return {
        "add": lambda: np.array_equal(client.run("add", a=x, b=x), x + x),
        "search": lambda: (
            client.store.evaluate("table", inputs={"query": table[7]})["result"] == best
        ),
        "PUT": lambda: bool(client.store.put("note", {"x": x[:4]})),
    }


def _slowest(requests: dict[str, Callable[[], bool]]) -> tuple[dict[str, float], int]:
    """Each request's longest time, and how many were refused."""
    slowest, refused, end = dict.fromkeys(requests, 0.0), 0, time.monotonic() + _SECONDS
    while time.monotonic() < end:
        for name, request in requests.items():
            began = time.monotonic()
            try:
                if not request():
                    raise WrongResultError(f"The {name} was wrong.")
            except TensorwireError:
                refused += 1
            slowest[name] = max(slowest[name], time.monotonic() - began)
    return slowest, refused


def _reserved_bytes(server: servers.Server) -> float:
    """A request's memory is given back only once its helper process has ended."""
    headers = {"authorization": f"Bearer {_OTHER_KEY}"}
    text = httpx.get(f"{server.url}/metrics", headers=headers, trust_env=False).text
    return float(text.partition("\ntensorwire_reserved_bytes ")[2].split()[0])


def _beside(load: _Load, threads: int, keys_file: Path) -> Iterator[Finding]:
    flags = ["--memory-budget-bytes", load.budget] + ["--api-keys-file", keys_file] * load.has_keys
    with (
        servers.tensorwire(threads, *flags) as server,
        Client(server.url, api_key=_OTHER_KEY, retries=0) as client,
    ):
        requests = _ordinary_requests(client)
        with _asking(server, load):
            time.sleep(_SETTLE_S)
            slowest, refused = _slowest(requests)
        left = time.monotonic()
        while _reserved_bytes(server):
            time.sleep(0.02)
        stop_s = time.monotonic() - left
    times = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in slowest.items())
    yield Finding(
        f"Slowest request beside {load.what}",
        f"{times}, {refused} refused",
        f"{_MOST_S:g} s, none refused",
        max(slowest.values()) < _MOST_S and not refused,
    )
    if load.program == _SINGULAR_VALUES:
        yield Finding(
            "Once their clients have left",
            f"idle in {stop_s:.2f} s",
            f"{_MOST_S:g} s",
            stop_s < _MOST_S,
        )


def run(threads: int) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as folder:
        keys_file = Path(folder, "keys")
        keys_file.write_text(f"{_HEAVY_KEY}\n{_OTHER_KEY}\n")
        for load in _LOADS:
            yield from _beside(load, threads, keys_file)
