"""Large requests in every format, each with a reply that has been checked against NumPy."""

import base64
import gzip
import http.client
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
import safetensors.numpy

from benchmarks import inputs, reference
from benchmarks.errors import BenchmarkError
from benchmarks.served.messages import read_result
from benchmarks.servers import Server


def connect(server: Server) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=120)


@dataclass
class Job:
    op: str
    fields: dict[str, Any]
    path: str
    body: bytes
    read: Callable[[bytes], np.ndarray]
    headers: dict[str, str] = field(default_factory=dict)

    def send(self, connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
        connection.request("POST", self.path, self.body, self.headers)
        return connection.getresponse()

    def right_reply(self, server: Server) -> bytes:
        response = self.send(connect(server))
        reply = response.read()
        if response.status != 200:
            raise BenchmarkError(f"{self.path}: {response.status} {reply[:500]!r}")
        reference.expect(self.op, self.fields).check(self.read(reply), ours=True)
        return reply


def _read_npy(reply: bytes) -> np.ndarray:
    return np.load(io.BytesIO(reply))


def as_npy(op: str, x: np.ndarray, **lists: list[int]) -> Job:
    file = io.BytesIO()
    np.save(file, x)
    query = "&".join(f"{name}={','.join(map(str, value))}" for name, value in lists.items())
    return Job(op, {"x": x, **lists}, f"/v1/ops/{op}/binary?{query}", file.getvalue(), _read_npy)


def as_lists(op: str, x: np.ndarray) -> Job:
    tensor = {"dtype": x.dtype.name, "data": x}
    body = orjson.dumps({"x": tensor}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Job(op, {"x": x}, f"/v1/ops/{op}", body, read_result)


def as_base64(op: str, x: np.ndarray) -> Job:
    tensor = {"dtype": x.dtype.name, "shape": x.shape, "base64": base64.b64encode(x).decode()}
    return Job(op, {"x": x}, f"/v1/ops/{op}", json.dumps({"x": tensor}).encode(), read_result)


def summed(x: np.ndarray, segments: int) -> Job:
    ids = inputs.segment_ids(len(x), segments, "int64", shuffled=True)
    tensors = {"x": x, "segment_ids": ids}
    return Job(
        "segment_sum",
        tensors | {"num_segments": segments},
        "/v1/ops/segment_sum/binary",
        safetensors.numpy.save(tensors),
        lambda reply: safetensors.numpy.load(reply)["result"],
    )


def _gzipped(job: Job) -> Job:
    job.body, job.headers = gzip.compress(job.body, 1), {"Content-Encoding": "gzip"}
    return job


def mixed() -> Iterator[Job]:
    """From 8 to 100 MB. Each comes twice with other values, so a stale buffer would show."""
    for seed in (1, 2):
        yield as_npy("transpose", inputs.noise((1000, 2000), seed=seed))
        yield as_npy("transpose", inputs.noise((5000, 5000), seed=seed))
        yield as_npy("inverse", seed * inputs.well_conditioned((500_000, 4, 4)))
        yield as_npy("expand", inputs.noise((1, 4000), seed=seed), shape=[5000, 4000])
        yield summed(inputs.noise((900_000, 16), seed=seed), 10_000)
        yield as_lists("transpose", inputs.noise((1400, 1400), seed=seed))
        yield as_base64("transpose", inputs.noise((3000, 3000), seed=seed))
        yield _gzipped(as_npy("transpose", inputs.noise((4000, 4000), "uint8", seed) // 32))
