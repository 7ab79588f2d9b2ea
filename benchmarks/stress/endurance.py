"""Many good and bad requests, after which the server should be no larger."""

import json
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import inputs, processes, servers
from benchmarks.errors import BenchmarkError
from benchmarks.stress import Finding, jobs
from tensorwire.engine.planned import PLAN_CACHE_BYTES, PLAN_ITEM_BYTES
from tensorwire.ops import OPS

# A path, a body and the expected status. A `#` becomes a new number, which no cache has seen.
Request = tuple[str, bytes, int]

_REQUESTS = 100_000
_STAGES = 10
_CLIENTS = 4
# 45 bytes a request.
_MOST_GROWTH = 4 << 20
_NEW_PLAN = "/v1/ops/slice", b'{"x": [1, 2], "starts": [0], "stops": [#]}'


def _requests() -> list[Request]:
    npy = jobs.as_npy("transpose", inputs.noise((300, 300)))
    good = [(f"/v1/ops/{name}", json.dumps(op.example).encode()) for name, op in OPS.items()]
    good += [
        (npy.path, npy.body),
        (
            "/v1/pipeline",
            b'{"inputs": {"a#": [1]}, "steps": [{"id": "b", "op": "sum", "x": "a#"}]}',
        ),
        _NEW_PLAN,
        (
            "/v2/models/inverse/infer",
            b'{"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [#]}]}',
        ),
    ]
    bad = [
        ("/v1/ops/inverse", b'{"x": [[#, #], [#, #]]}', 422),
        ("/v1/ops/inverse", b'{"x": [[1, #], [3', 400),
        ("/v1/ops/inverse", b'{"x": [[1]], "field#": 1}', 422),
        ("/v1/ops/expand", b'{"x": 1, "shape": [#, 1000000000]}', 422),
        ("/v1/ops/op#", b"{}", 404),
        ("/v2/models/model#/infer", b"{}", 404),
        (npy.path, npy.body[:-1], 400),
        (npy.path, b"not a file", 415),
    ]
    return [(path, body, 200) for path, body in good] + 3 * bad


def run(threads: int) -> Iterator[Finding]:
    requests, share = _requests(), _REQUESTS // _STAGES // _CLIENTS

    def client(first: int, count: int = share, requests: list[Request] = requests) -> None:
        chooser, connection = random.Random(first), jobs.connect(server)
        for number in range(first + 1, first + 1 + count):
            path, body, status = chooser.choice(requests)
            body = body.replace(b"#", b"%d" % number) if body.startswith(b"{") else body
            connection.request("POST", path.replace("#", str(number)), body)
            response = connection.getresponse()
            reply = response.read()
            if response.status != status:
                raise BenchmarkError(
                    f"{path} gave {response.status}, not {status}: {reply[:500]!r}"
                )
        connection.close()

    sizes = []
    with servers.tensorwire(threads) as server, ThreadPoolExecutor(_CLIENTS) as clients:
        # A cache that is still filling would look like a leak. `programs` holds it to its size.
        client(_REQUESTS, PLAN_CACHE_BYTES // PLAN_ITEM_BYTES, [(*_NEW_PLAN, 200)])
        for first in range(0, _REQUESTS, share * _CLIENTS):
            list(clients.map(client, range(first, first + share * _CLIENTS, share)))
            sizes.append(processes.peak_memory(server.pid))
    yield Finding(
        f"Peak memory over {_REQUESTS:,} good and bad requests, with the plan cache full",
        f"{sizes[0] / 2**20:.1f} MiB after a tenth, {sizes[-1] / 2**20:.1f} MiB at the end",
        f"{_MOST_GROWTH >> 20} MiB more",
        sizes[-1] - sizes[0] <= _MOST_GROWTH,
    )
