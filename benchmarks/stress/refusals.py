"""A load so far past the budget that requests are refused, among them the largest that can fit."""

import collections
import http.client
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import inputs, servers
from benchmarks.stress import Finding, jobs
from benchmarks.stress.overload import outcome

_CLIENTS = 96
_BUDGET = 128 << 20
_SECONDS = 20
# A client that reads at this pace keeps its result's memory for a while, on any machine.
_READ_PAUSE_S = 0.3
_LEAST_TURNS = 2


def run(threads: int) -> Iterator[Finding]:
    usual = jobs.as_npy("transpose", inputs.noise((2000, 2000)))
    largest = jobs.as_npy("transpose", inputs.noise((3600, 3600)))

    def client(job: jobs.Job, right: bytes) -> Iterator[str]:
        connection = jobs.connect(server)
        while time.monotonic() < end:
            try:
                response = job.send(connection)
                time.sleep(_READ_PAUSE_S if response.status == 200 else 0)
                yield outcome(response, right)
            except (OSError, http.client.HTTPException) as error:
                connection.close()
                yield type(error).__name__

    with (
        servers.tensorwire(threads, "--memory-budget-bytes", _BUDGET) as server,
        ThreadPoolExecutor(_CLIENTS + 1) as clients,
    ):
        usual_reply, largest_reply = usual.right_reply(server), largest.right_reply(server)
        end = time.monotonic() + _SECONDS
        crowd = [
            clients.submit(collections.Counter, client(usual, usual_reply)) for _ in range(_CLIENTS)
        ]
        # It joins a line that has already formed.
        time.sleep(1)
        turns = collections.Counter(client(largest, largest_reply))
        counts = sum((each.result() for each in crowd), collections.Counter())

    yield Finding(
        f"{_CLIENTS} clients, jobs of 16 MB, a {_BUDGET >> 20} MiB budget, {_SECONDS} s",
        ", ".join(f"{count:,} {name}" for name, count in counts.most_common()),
        "right answers and 503s, some of each",
        counts.keys() == {"right", "refused"},
    )
    yield Finding(
        "Meanwhile, a job that needs three quarters of the budget",
        ", ".join(f"{count:,} {name}" for name, count in turns.most_common()),
        f"{_LEAST_TURNS} right",
        turns["right"] >= _LEAST_TURNS and turns.keys() <= {"right", "refused"},
    )
