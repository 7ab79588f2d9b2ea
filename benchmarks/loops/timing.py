"""Times the sample programs in this process, and checks every result against Python's."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import median
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.errors import NumbaError

from benchmarks.loops.cases import Case, Inputs, check, in_python, read_group
from benchmarks.options import LABELS, OURS, Options
from tensorwire.core import garbage
from tensorwire.cpu.codegen.warm_up import compile_all
from tensorwire.engine import Engine

Program = Callable[[Inputs], Iterable[Any]]

GROUPS = (
    "scalars",
    "small_steps",
    "big_steps",
    "monte_carlo",
    "windows",
    "containers",
    "interpreted",
)
_TURN_S = 0.05
_LENGTHS_A_ROUND = 20
_SHORTEST = 8


class Timed(NamedTuple):
    """Seconds by contestant. numba is left out if it cannot run the case."""

    name: str
    first: dict[str, float]
    later: dict[str, float]


class Lengths(NamedTuple):
    name: str
    known_s: float
    new_s: float


class Results(NamedTuple):
    groups: dict[str, list[Timed]]
    lengths: list[Lengths]
    short_functions: list[Timed]


def measure(options: Options) -> Results:
    def wanted(group: str) -> list[Case]:
        return [case for case in read_group(group) if options.wants(f"{group} {case.name}")]

    with Engine(options.threads) as engine:
        _start_compilers(engine)
        short = [time_case(engine, case, options, 0) for case in wanted("short_functions")]
        lengths = [_time_lengths(engine, case, options) for case in wanted("new_lengths")]
        turn_s = options.seconds or _TURN_S
        groups = {
            group: [time_case(engine, case, options, turn_s) for case in cases]
            for group in GROUPS
            if (cases := wanted(group))
        }
    return Results(groups, lengths, short)


def _start_compilers(engine: Engine) -> None:
    """So that no case pays for what a process does only once. A server loads its kernels so."""
    compile_all()
    numba.njit(lambda x: x.sum())(np.ones(3))
    engine.evaluate("total = 0\nfor i in range(10**6):\n    total += i\nx + total", {"x": 1.0})


def _in_tensorwire(engine: Engine, case: Case) -> Program:
    return lambda inputs: engine.evaluate(case.text, inputs).values()


def _time_call(program: Program, inputs: Inputs, expected: Iterable[Any], who: str) -> float:
    start = time.perf_counter()
    results = program(inputs)
    seconds = time.perf_counter() - start
    check(results, expected, who)
    return seconds


def _time_turn(call: Callable[[], float], seconds: float) -> float:
    calls = [call()]
    while sum(calls) < seconds:
        calls.append(call())
    return median(calls)


def time_case(engine: Engine, case: Case, options: Options, turn_s: float) -> Timed:
    inputs = case.inputs()
    expected = in_python(case.text)(inputs)
    programs = {OURS: _in_tensorwire(engine, case), "numpy": in_python(case.text)}
    if "def kernel(" in case.text and "numba" in options.contestants:
        programs["numba"] = in_python(case.text, numba.njit)
    calls, first = {}, {}
    for name, program in programs.items():
        who = f"{LABELS[name]} at {case.name}"
        calls[name] = functools.partial(_time_call, program, inputs, expected, who)
        try:
            first[name] = calls[name]()
        except NumbaError:
            if name != "numba":
                raise
    # A collection that walked numba's objects would take longer than a whole turn.
    garbage.settle()
    turns = defaultdict(list)
    for name in options.turns([*first]):
        turns[name].append(_time_turn(calls[name], turn_s))
    return Timed(case.name, first, {name: median(each) for name, each in turns.items()})


def _time_lengths(engine: Engine, case: Case, options: Options) -> Lengths:
    """The known length is the middle one of the new lengths, each of which comes once."""
    ours, python = _in_tensorwire(engine, case), in_python(case.text)

    def time_each(lengths: Iterable[int]) -> list[float]:
        prepared = [(x := case.inputs(length=length), python(x)) for length in lengths]
        return [_time_call(ours, *each, f"{LABELS[OURS]} at {case.name}") for each in prepared]

    lengths = [*range(_SHORTEST, _SHORTEST + options.rounds * _LENGTHS_A_ROUND + 1)]
    repeated = [lengths.pop(len(lengths) // 2)] * _LENGTHS_A_ROUND
    time_each(repeated)
    known, new = [], []
    for number in range(options.rounds):
        known += time_each(repeated)
        new += time_each(lengths[number :: options.rounds])
    return Lengths(case.name, median(known), median(new))
