"""Gives the contestants their turns at each case."""

import contextlib
import json
import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import processes
from benchmarks.errors import BenchmarkError, WrongResultError
from benchmarks.kernels.cases import Case
from benchmarks.kernels.groups import Group
from benchmarks.kernels.program_case import ProgramCase
from benchmarks.options import LABELS, OURS, Options

_PEERS = ("numpy", "torch", "onnxruntime", "jax")
_TURN_S = 0.05
# Otherwise glibc returns each large array to the system, and a peer mostly waits for fresh pages.
_KEEP_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 33),
    "MALLOC_ARENA_MAX": "1",
}


@dataclass(frozen=True)
class Result:
    case: Case | ProgramCase
    seconds: dict[str, float]
    formulations: dict[str, str]

    @property
    def ratio(self) -> float | None:
        peers = [self.seconds[name] for name in _PEERS if name in self.seconds]
        return min(peers) / self.seconds[OURS] if peers else None

    @property
    def share_of_copy(self) -> float | None:
        return self.seconds["copy"] / self.seconds[OURS] if "copy" in self.seconds else None


def run(group: Group, options: Options) -> Iterator[Result]:
    cases = [case for case in group.cases if options.wants(case.name)]
    if not cases:
        return
    copier = ["copy"] if any(case.moves_data for case in cases) else []
    with contextlib.ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "case.pickle")
        workers = {
            name: stack.enter_context(_start(name, group, options.threads))
            for name in options.among([OURS, *group.peers, *copier])
        }
        for case in cases:
            fields = case.fields()
            with path.open("wb") as file:
                pickle.dump((case.op, fields, case.expect(fields)), file, protocol=5)
            yield _measure(case, path, workers, options)


def _start(
    name: str, group: Group, threads: int
) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    python = processes.peer_venv("kernels") / "bin/python" if name in _PEERS else sys.executable
    tuning = _KEEP_MEMORY if name in _PEERS and group.peers_keep_memory else {}
    return processes.running(
        [python, "-m", "benchmarks.kernels.worker", name, threads],
        processes.environment(threads) | tuning,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def _measure(
    case: Case | ProgramCase,
    path: Path,
    workers: dict[str, subprocess.Popen[bytes]],
    options: Options,
) -> Result:
    def ask(name: str, method: str, argument: object) -> Any:
        worker = workers[name]
        with contextlib.suppress(BrokenPipeError):
            worker.stdin.write(json.dumps([method, argument]).encode() + b"\n")
            worker.stdin.flush()
        if not (line := worker.stdout.readline()):
            raise BenchmarkError(f"{LABELS[name]} stopped during {case.name}.")
        if "wrong" in (reply := json.loads(line)):
            raise WrongResultError(f"{LABELS[name]} is wrong at {case.name}: {reply['wrong']}.")
        processes.wait_until_idle(worker.pid)
        return reply["value"]

    names = [name for name in workers if name != "copy" or case.moves_data]
    formulations = {name: ask(name, "load", str(path)) for name in names}
    turns: dict[str, list[float]] = {name: [] for name in names}
    for name in options.turns(names):
        turns[name].append(statistics.median(ask(name, "turn", options.seconds or _TURN_S)))
    return Result(case, {name: statistics.median(turns[name]) for name in names}, formulations)
