"""Has the calls timed, and sums them up by kind and by the slowest."""

import itertools
from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks import processes
from benchmarks.options import Options
from benchmarks.report.tables import Figures, at_least, ms
from benchmarks.sweep import timing
from benchmarks.sweep.timing import Timed

_MEAN_TARGETS = (3, 5)
_EACH_FLOOR = 0.8
_SLOWEST = 8


def _summary(name: str, calls: Sequence[Timed], *targets: float) -> list[str]:
    ratios = [call.ratio for call in calls]
    slow = sum(ratio < _EACH_FLOOR for ratio in ratios)
    return [name, str(len(calls)), str(slow), *at_least(geometric_mean(ratios), *targets or [None])]


def _row(call: Timed) -> list[str]:
    figures = [ms(call.ours_s), ms(call.numpy_s), *at_least(call.ratio, _EACH_FLOOR)]
    return [f"`{call.text}`", call.given, *figures]


def regions(options: Options) -> dict[str, Figures]:
    calls = [Timed(*each) for each in processes.ask(timing.__name__, options, options.threads)]
    if not calls:
        return {}
    by_kind = itertools.groupby(calls, lambda call: call.kind)
    kinds = [_summary(kind, [*among]) for kind, among in by_kind]
    whole = _summary(f"All, with seed {options.seed}", calls, *_MEAN_TARGETS)
    slowest = sorted(calls, key=lambda call: call.ratio)[:_SLOWEST]
    return {
        "sweep": Figures(
            ["Kind", "Calls", f"Under {_EACH_FLOOR}×", "Geometric mean", "Target"], [*kinds, whole]
        ),
        "sweep-slowest": Figures(
            ["The slowest (ms)", "Input", "Tensorwire", "NumPy", "Ratio", "Target"],
            [*map(_row, slowest)],
            text_columns=2,
        ),
    }
