"""Gives the servers their turns at each request."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median

import httpx
import numpy as np

from benchmarks import processes, reference, servers
from benchmarks.errors import BenchmarkError, WrongResultError
from benchmarks.options import LABELS, OURS, Options
from benchmarks.served import messages, wrk
from benchmarks.served.cases import CASES, Case

_TURN_S = 2


@dataclass(frozen=True)
class Figures:
    per_second: float
    p50: float
    p99: float
    peak_bytes: int
    errors: int


@dataclass(frozen=True)
class Result:
    case: Case
    figures: dict[str, Figures]

    @property
    def ratio(self) -> float | None:
        return self._against(*self.case.rivals)

    @property
    def share_of_echo(self) -> float | None:
        return self._against("echo")

    def _against(self, *names: str) -> float | None:
        rates = [self.figures[name].per_second for name in names if name in self.figures]
        return self.figures[OURS].per_second / max(rates) if rates else None


class _Contestant:
    """A running server and the one request that it is sent."""

    def __init__(
        self, name: str, case: Case, server: servers.Server, request: messages.Request
    ) -> None:
        self._name, self._case, self._server, self._request = name, case, server, request
        self._who = f"{LABELS[name]} at {case.name}"
        self._loads: list[wrk.Load] = []

    def warm_up(self, expected: reference.Expected) -> None:
        """Check one reply against the reference, then every reply under load against that one."""
        request = self._request
        response = httpx.post(
            self._server.url + request.path,
            content=request.body,
            headers=request.headers,
            timeout=120,
            trust_env=False,
        )
        if response.status_code != 200:
            raise BenchmarkError(f"{self._who}: {response.status_code} {response.text[:500]}")
        self._reply = response.content
        if self._name != "echo":
            try:
                expected.check(request.read(response), ours=self._name == OURS)
            except WrongResultError as error:
                raise WrongResultError(f"{self._who}: {error}.") from None
        elif self._reply != request.body:
            raise WrongResultError(f"{self._who}: the reply is not the request.")
        self._warm_up_errors = self._load(1, self._reply).errors

    def turn(self, seconds: int) -> None:
        load = self._load(seconds)
        if not load.requests:
            raise BenchmarkError(f"{self._who}: no reply in {seconds} s; try more --seconds.")
        # This catches what wrk does not count: a redirect, or a success with no result.
        if not load.errors and load.bytes < load.requests * len(self._reply):
            raise WrongResultError(f"{self._who}: some replies were too short.")
        self._loads.append(load)

    def figures(self) -> Figures:
        return Figures(
            per_second=median(load.requests / load.seconds for load in self._loads),
            p50=median(load.p50 for load in self._loads),
            p99=median(load.p99 for load in self._loads),
            peak_bytes=processes.peak_memory(self._server.pid),
            errors=self._warm_up_errors + sum(load.errors for load in self._loads),
        )

    def _load(self, seconds: int, reply: bytes | None = None) -> wrk.Load:
        load = wrk.load(self._server.url, self._request, self._case.connections, seconds, reply)
        processes.wait_until_idle(self._server.pid)
        return load


def run(options: Options) -> Iterator[Result]:
    for case in CASES:
        if options.wants(case.name):
            yield _measure(case, options)


def _measure(case: Case, options: Options) -> Result:
    x = case.x()
    expected = reference.expect(case.op, {"x": x})
    if case.encoding == "lists" and expected.tolerance is None:
        # Triton reads long decimals a few bits off. Ours must still be exact.
        slack = 4 * np.spacing(abs(expected.values))
        expected = replace(expected, tolerance=slack, our_tolerance=np.zeros(()))
    contestants = {}
    # Fresh servers for each case, so that peak memory is this case's own.
    with contextlib.ExitStack() as stack:
        for name in options.among([OURS, *case.rivals, *case.onlookers, "echo"]):
            request = messages.request_for(name, case, x)
            server = stack.enter_context(_start(name, case.op, x, request, options.threads))
            contestants[name] = _Contestant(name, case, server, request)
            contestants[name].warm_up(expected)
        for contestant in options.turns([*contestants.values()]):
            contestant.turn(math.ceil(options.seconds or _TURN_S))
        return Result(case, {name: each.figures() for name, each in contestants.items()})


def _start(
    name: str, op: str, x: np.ndarray, request: messages.Request, threads: int
) -> servers.Starting:
    match name:
        case "triton":
            return servers.triton(op, messages.datatype(x), x.ndim, threads)
        case "mlserver":
            return servers.mlserver(op)
        case "textbook":
            return servers.textbook()
        case "echo":
            return servers.echo(len(request.body))
        case _:
            return servers.tensorwire(threads)
