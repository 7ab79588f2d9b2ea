"""What ten times the input costs in time and memory."""

import math
import time
from collections.abc import Callable, Iterator

from benchmarks import inputs, processes, servers
from benchmarks.stress import Finding, jobs

_FACTOR = 10
# The smaller input fits in the CPU's cache, and the larger does not.
_MOST = 15
_REPEATS = 5


def _square(elements: int) -> tuple[int, int]:
    return (math.isqrt(elements),) * 2


_JOBS: dict[str, Callable[[int], jobs.Job]] = {
    "transpose, JSON lists": lambda k: jobs.as_lists(
        "transpose", inputs.noise(_square(k * 1_500_000))
    ),
    "transpose, base64": lambda k: jobs.as_base64(
        "transpose", inputs.noise(_square(k * 4_000_000))
    ),
    "inverse, .npy": lambda k: jobs.as_npy("inverse", inputs.well_conditioned((k * 320_000, 4, 4))),
    "segment_sum, safetensors": lambda k: jobs.summed(inputs.noise((k * 300_000, 16)), 1000),
}


def _cost(job: jobs.Job, threads: int) -> tuple[float, int]:
    """The least seconds, and the growth of a fresh server's peak memory."""
    with servers.tensorwire(threads) as server:
        processes.reset_peak_memory(server.pid)
        before = processes.peak_memory(server.pid)
        job.right_reply(server)
        growth = processes.peak_memory(server.pid) - before
        connection, times, room = jobs.connect(server), [], bytearray(1 << 20)
        for _ in range(_REPEATS):
            began = time.perf_counter()
            response = job.send(connection)
            while response.readinto(room):
                pass
            times.append(time.perf_counter() - began)
    return min(times), growth


def run(threads: int) -> Iterator[Finding]:
    for name, make in _JOBS.items():
        job = make(1)
        small, large = _cost(job, threads), _cost(make(_FACTOR), threads)
        seconds, memory = large[0] / small[0], large[1] / small[1]
        yield Finding(
            f"{_FACTOR} times {len(job.body) / 1e6:.0f} MB: {name}",
            f"{seconds:.1f}× the time, {memory:.1f}× the memory",
            f"{_MOST}×",
            max(seconds, memory) <= _MOST,
        )
