"""The tables of the part `loops`."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean, median

from benchmarks.loops.timing import Results, Timed
from benchmarks.options import OURS
from benchmarks.report.tables import Figures, at_least, ms, times, verdict

# The floor and the aim of each compiled group's speed over Python's.
_MEAN_TARGETS = {
    "scalars": (40, 100),
    "small_steps": (10, 40),
    "big_steps": (2.5, 6),
    "monte_carlo": (10,),
}
_EACH_FLOOR = 1
_FIRST_CALL_EXTRA_S = 0.3
# A new length may take this many times as long as a known one, and these seconds more.
_NEW_LENGTH_FACTOR, _NEW_LENGTH_EXTRA_S = 2, 0.0003
_SHORT_FUNCTION_S = 0.002


def regions(results: Results) -> dict[str, Figures]:
    cases = [case for group in results.groups.values() for case in group]
    tables = {
        "loops": Figures(
            ["Program (ms)", "Tensorwire", "Python", "numba", "numba's ratio", "Ratio", "Target"],
            [row for each in results.groups.items() for row in _later_calls(*each)],
        ),
        "loops-first": Figures(
            ["First call (ms)", "Tensorwire", "Python", "numba", "Target"],
            [*map(_first_call, cases)],
        ),
        "loops-new": Figures(["Call (ms)", "New", "Known", "Target"], [*_new_calls(results)]),
    }
    return {name: table for name, table in tables.items() if table.rows}


def _speedup(cases: Sequence[Timed], name: str) -> float | None:
    """Over Python, if the contestant ran every case."""
    if not all(name in case.later for case in cases):
        return None
    return geometric_mean(case.later["numpy"] / case.later[name] for case in cases)


def _cells(seconds: dict[str, float]) -> list[str]:
    return [ms(seconds.get(name)) for name in (OURS, "numpy", "numba")]


def _later_calls(group: str, cases: Sequence[Timed]) -> Iterator[list[str]]:
    def ratios(among: Sequence[Timed], *target: float | None) -> list[str]:
        return [times(_speedup(among, "numba")), *at_least(_speedup(among, OURS), *target)]

    each_floor = _EACH_FLOOR if group in _MEAN_TARGETS else None
    for case in cases:
        yield [case.name, *_cells(case.later), *ratios([case], each_floor)]
    heading = f"**`{group}`: geometric mean of {len(cases)}**"
    yield [heading, "", "", "", *ratios(cases, *_MEAN_TARGETS.get(group, (None,)))]


def _at_most(seconds: float, bound: float) -> str:
    return verdict(f"at most {ms(bound)}", seconds <= bound)


def _first_call(case: Timed) -> list[str]:
    bound = case.first["numpy"] + _FIRST_CALL_EXTRA_S
    return [case.name, *_cells(case.first), _at_most(case.first[OURS], bound)]


def _new_calls(results: Results) -> Iterator[list[str]]:
    for name, known_s, new_s in results.lengths:
        bound = _NEW_LENGTH_FACTOR * known_s + _NEW_LENGTH_EXTRA_S
        yield [f"The length, for {name}", ms(new_s), ms(known_s), _at_most(new_s, bound)]
    if cases := results.short_functions:
        new_s = median(case.first[OURS] for case in cases)
        known_s = median(case.later[OURS] for case in cases)
        heading = f"The text, median of {len(cases)} short functions"
        yield [heading, ms(new_s), ms(known_s), _at_most(new_s, _SHORT_FUNCTION_S)]
