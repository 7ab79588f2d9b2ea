"""Gives each contestant its turns at one table."""

import contextlib
import functools
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks import processes, servers
from benchmarks.errors import BenchmarkError
from benchmarks.options import LABELS, OURS, Options
from benchmarks.report.tables import Figures, at_least
from benchmarks.search import postgres, table
from benchmarks.search.ours import Ours
from benchmarks.served import wrk

_TURN_S = 1
_PEER = Path(__file__).with_name("peer.py")
_IN_PROCESS = ("numpy", "faiss")


class Case(NamedTuple):
    connections: int
    is_changing: bool = False
    # Of NumPy's rate or, while rows change, of the rate without changes.
    floor: float | None = None
    aim: float | None = None
    is_filtered: bool = False
    # Whether the Python client sends it, as a file. Otherwise wrk does, as JSON.
    by_client: bool = False

    @property
    def key(self) -> "_Key":
        way = ", text filter" * self.is_filtered + ", Python client" * self.by_client
        return OURS + way, self.connections, self.is_changing

    def turn(self, ours: Ours, seconds: int) -> float:
        if self.by_client:
            return ours.turn_of_client(self.is_filtered, seconds)
        return ours.turn(self.connections, self.is_changing, self.is_filtered, seconds)


# By the name of the part: the table's rows, and the cases.
PARTS = {
    "search": (
        100_000,
        [
            Case(1, False, 2, 4),
            Case(1, False, 2, 4, is_filtered=True),
            Case(1, False, 2, 4, by_client=True),
            Case(1, False, 2, 4, is_filtered=True, by_client=True),
            Case(64, False, 6, 15),
            Case(1, True, 0.7, 0.9),
            Case(64, True, 0.7, 0.9),
        ],
    ),
    "search-large": (1_000_000, [Case(1), Case(64)]),
}

# A name, a number of connections, and whether rows change.
_Key = tuple[str, int, bool]
# Runs for some seconds, and gives its rate.
_Turn = Callable[[int], float]


def _peers_turn(
    name: str, peer: subprocess.Popen[bytes], vectors: np.ndarray, seconds: int
) -> float:
    assert peer.stdin
    assert peer.stdout
    peer.stdin.write(b"%d\n" % seconds)
    peer.stdin.flush()
    if not (line := peer.stdout.readline()):
        raise BenchmarkError(f"{peer.args!r} failed.")
    answer = json.loads(line)
    processes.wait_until_idle(peer.pid)
    table.check(LABELS[name], vectors, np.array([answer["query"]]), [answer["rows"]])
    return float(answer["rate"])


def _peers(
    options: Options, stack: contextlib.ExitStack, vectors: np.ndarray, file: Path
) -> dict[_Key, _Turn]:
    turns: dict[_Key, _Turn] = {}
    for name in options.among(_IN_PROCESS):
        # -P keeps this folder's modules from hiding the libraries' own.
        command = [processes.peer_venv("kernels") / "bin/python", "-P", _PEER, name, file]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        running = processes.running(command, processes.environment(options.threads), **pipes)
        peer = stack.enter_context(running)
        turns[name, 1, False] = functools.partial(_peers_turn, name, peer, vectors)
    if options.among(["pgvector"]):
        if programs := postgres.find_programs():
            database = stack.enter_context(postgres.serving(programs, vectors, options.threads))
            turns["pgvector", 1, False] = functools.partial(database.turn, 1)
            # With more connections than it has cores, none would be answered within a turn.
            turns["pgvector", 64, False] = functools.partial(database.turn, options.threads)
        else:
            print("There is no PostgreSQL with pgvector, so it is left out.", file=sys.stderr)
    return turns


def _row(rows: int, case: Case, rates: dict[_Key, float], changes: list[float]) -> list[str]:
    connections, is_changing, floor, aim, *_ = case
    ours, way = rates[case.key], case.key[0].removeprefix(OURS)
    against = rates.get((OURS, connections, False) if is_changing else ("numpy", 1, False))
    peers = [*((name, 1, is_changing) for name in _IN_PROCESS), ("pgvector", *case[:2])]
    job = f"{rows:,}×{table.WIDTH}, {connections} connection{'s' * (connections > 1)}{way}"
    return [
        f"{job}, {median(changes):.0f} changes a second" if is_changing else job,
        f"{ours:,.0f}",
        *(f"{rates[key]:,.{int(rates[key] < 10)}f}" if key in rates else "" for key in peers),
        *at_least(ours / against if against else None, floor, aim),
    ]


def run(part: str, options: Options) -> Figures:
    wrk.require()
    rows, cases = PARTS[part]
    vectors = table.make_vectors(rows)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        np.save(file := folder / "vectors.npy", vectors)
        server = stack.enter_context(servers.tensorwire(options.threads))
        ours = stack.enter_context(contextlib.closing(Ours(server, vectors, folder)))
        for is_filtered in sorted({case.is_filtered for case in cases}):
            ours.fill(file, is_filtered)
        turns = _peers(options, stack, vectors, file)
        turns |= {case.key: functools.partial(case.turn, ours) for case in cases}
        rates: dict[_Key, list[float]] = {key: [] for key in turns}
        for key in options.turns([*turns]):
            rates[key].append(turns[key](math.ceil(options.seconds or _TURN_S)))
            # The check's BLAS threads spin for a while.
            processes.wait_until_idle(os.getpgrp())
    medians = {key: median(each) for key, each in rates.items()}
    names = [LABELS[name] for name in (OURS, *_IN_PROCESS, "pgvector")]
    header = [f"Top {table.BEST} (queries a second)", *names, "Ratio", "Target"]
    return Figures(
        header, [_row(rows, case, medians, ours.change_rates[case.connections]) for case in cases]
    )
