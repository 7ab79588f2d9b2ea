"""How far one large binary transpose raises a fresh server's peak memory."""

from dataclasses import dataclass

from benchmarks import inputs, processes, reference, servers
from benchmarks.options import Options
from tensorwire.client import Client

TARGET = 1.2
_SHAPE = 5000, 5000


@dataclass(frozen=True)
class Result:
    growth_bytes: int
    tensor_bytes: int

    @property
    def ratio(self) -> float:
        return self.growth_bytes / self.tensor_bytes


def run(options: Options) -> Result:
    x = inputs.noise(_SHAPE)
    with servers.tensorwire(options.threads) as server, Client(server.url, retries=0) as client:
        # A small one first, so that loading code is not counted.
        client.run("transpose", x=inputs.noise((128, 128)))
        processes.reset_peak_memory(server.pid)
        before = processes.peak_memory(server.pid)
        y = client.run("transpose", x=x)
        growth = processes.peak_memory(server.pid) - before
    reference.expect("transpose", {"x": x}).check(y, ours=True)
    return Result(growth, x.nbytes + y.nbytes)
