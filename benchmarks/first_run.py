"""What a program costs a started server the first time, beyond what it costs the second."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks import servers
from benchmarks.kernels.program_cases import PROGRAMS
from benchmarks.options import Options
from tensorwire.client import Client

TARGET_S = 0.1


@dataclass(frozen=True)
class Result:
    name: str
    first_s: float
    second_s: float

    @property
    def extra_s(self) -> float:
        return self.first_s - self.second_s


def run(options: Options) -> Iterator[Result]:
    for case in PROGRAMS:
        if not options.wants(case.name):
            continue
        fields = case.fields()
        expected = case.expect(fields)
        # A server for each, so that no program finds what another has compiled.
        with servers.tensorwire(options.threads) as server, Client(server.url, retries=0) as client:
            # The same bytes go through first, so that the connection and its buffers are not new.
            client.evaluate(", ".join(fields["inputs"]), fields["inputs"])
            seconds = []
            for _ in range(2):
                start = time.perf_counter()
                outputs = client.evaluate(case.text, fields["inputs"])
                seconds.append(time.perf_counter() - start)
                expected.check([*outputs.values()], ours=True)
        yield Result(case.name, *seconds)
