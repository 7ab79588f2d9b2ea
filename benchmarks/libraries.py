"""The part `libraries`: calls of NumPy and SciPy, against Python, with every result checked."""

from typing import NamedTuple

from benchmarks import processes
from benchmarks.loops.cases import Case, read_group
from benchmarks.loops.timing import Timed, time_case
from benchmarks.options import OURS, Options
from benchmarks.report.tables import Figures, at_least, ms, verdict
from tensorwire.engine import Engine

_TURN_S = 0.05
_CALLS = 200
_LARGE_FLOOR = 0.8
_CALLBACK_TARGETS = (0.5, 2)
_CALL_EXTRA_S = 0.0002


class Results(NamedTuple):
    large: list[Timed]
    callbacks: list[Timed]
    # Each small case, with one call and with many more.
    small: list[tuple[Timed, Timed]]


def _measure(options: Options) -> Results:
    def wanted(group: str) -> list[Case]:
        return [case for case in read_group(f"library_{group}") if options.wants(case.name)]

    def timed(case: Case, calls: int | None = None) -> Timed:
        setup = case.setup + f"\ncalls = {calls}" * bool(calls)
        return time_case(engine, case._replace(setup=setup), options, options.seconds or _TURN_S)

    with Engine(options.threads) as engine:
        small = [(timed(case, 1), timed(case, 1 + _CALLS)) for case in wanted("small")]
        return Results([*map(timed, wanted("large"))], [*map(timed, wanted("callbacks"))], small)


def _against_python(case: Timed, *targets: float) -> list[str]:
    ours, python = case.later[OURS], case.later["numpy"]
    return [case.name, ms(ours), ms(python), *at_least(python / ours, *targets)]


def _small_call(once: Timed, often: Timed) -> list[str]:
    ours, python = ((often.later[who] - once.later[who]) / _CALLS for who in (OURS, "numpy"))
    bound = python + _CALL_EXTRA_S
    target = verdict(f"at most {ms(bound)}", ours <= bound)
    return [once.name, ms(once.later[OURS]), ms(ours), ms(python), target]


def regions(options: Options) -> dict[str, Figures]:
    large, callbacks, small = processes.ask(__name__, options, options.threads)
    columns = ["Tensorwire", "Python", "Ratio", "Target"]
    tables = {
        "libraries-large": Figures(
            ["A million elements (ms)", *columns],
            [_against_python(case, _LARGE_FLOOR) for case in large],
        ),
        "libraries-callbacks": Figures(
            ["With a callback (ms)", *columns],
            [_against_python(case, *_CALLBACK_TARGETS) for case in callbacks],
        ),
        "libraries-small": Figures(
            ["A small call (ms)", "A request with one", "Each further call", "Python", "Target"],
            [_small_call(*pair) for pair in small],
        ),
    }
    return {name: table for name, table in tables.items() if table.rows}


if __name__ == "__main__":
    processes.answer(lambda options: tuple(_measure(options)))
