"""Times the Python client or, as the least that any could take, a request that is ready to send."""

import socket
import sys
import time
from collections.abc import Callable
from statistics import median

import httpx
import numpy as np

from tensorwire.client import Client
from tensorwire.client.messages import evaluate_message

Call = Callable[[], np.ndarray]


def through_the_client(url: str, x: np.ndarray) -> Call:
    client = Client(url)
    return lambda: client.evaluate("-x", {"x": x})["result"]


def on_a_bare_socket(url: str, x: np.ndarray) -> Call:
    message, address = evaluate_message("-x", {"x": x}, None), httpx.URL(url)
    body = b"".join(message.pieces)
    head = f"POST {message.path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    request, result = head.encode() + body, np.empty_like(x)
    connection = socket.create_connection((address.host, address.port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    replies = connection.makefile("rb")

    def call() -> np.ndarray:
        connection.sendall(request)
        while replies.readline().strip():
            pass
        replies.read(int.from_bytes(replies.read(8), "little"))
        replies.readinto(result.data)
        return result

    return call


def main(way: str, url: str) -> None:
    for line in sys.stdin:
        elements, seconds = line.split()
        x = np.ones(int(elements), np.float32)
        call = (on_a_bare_socket if way == "bare" else through_the_client)(url, x)
        times, end = [], time.perf_counter() + float(seconds)
        while (start := time.perf_counter()) < end or not times:
            result = call()
            times.append(time.perf_counter() - start)
        assert np.array_equal(result, -x)
        print(median(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
