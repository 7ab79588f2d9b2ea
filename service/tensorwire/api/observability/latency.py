"""The histogram of each phase's time, by op, space and entry."""

import collections
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from tensorwire.api.observability.view import View
from tensorwire.engine.phases import PHASE_NAMES

# Values by a sample's name and labels.
Totals: TypeAlias = collections.defaultdict[tuple[str, ...], float]
# A request's op and space, its entry's name or none, and its milliseconds in each phase.
Timing: TypeAlias = tuple[str, str, str, Sequence[float]]

# For each space, so that none can tell from its own labels how many entries the others have.
MOST_ENTRY_LABELS = 100
_BUCKETS = (0.0001, 0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 20, 60, float("inf"))
_BOUNDS = [floatToGoString(bound) for bound in _BUCKETS]  # type: ignore[no-untyped-call]
_NAME, _SUM = "phase", "sum"


class Latency:
    def __init__(self) -> None:
        self._labelled: collections.defaultdict[str, set[str]] = collections.defaultdict(set)

    def _label(self, space: str, entry: str) -> str:
        names = self._labelled[space]
        if entry and len(names) < MOST_ENTRY_LABELS:
            names.add(entry)
        return entry if entry in names else ""

    def count(self, timings: Iterable[Timing], totals: Totals) -> None:
        groups = collections.defaultdict(list)
        for op, space, entry, phase_ms in timings:
            groups[op, space, entry].append(phase_ms)
        for (op, space, entry), rows in groups.items():
            for phase, column in zip(PHASE_NAMES, zip(*rows, strict=True), strict=True):
                key = (_NAME, phase, op, space, self._label(space, entry))
                seconds = np.array(column) / 1e3
                # A request that failed has no time in the phases that it did not reach.
                seconds = np.sort(seconds[seconds > 0] if phase != "queue" else seconds)
                totals[*key, _SUM] += float(seconds.sum())
                counts = seconds.searchsorted(_BUCKETS, "right").tolist()
                for bound, count in zip(_BOUNDS, counts, strict=True):
                    totals[*key, bound] += count


def latency_histogram(totals: Totals, view: View) -> HistogramMetricFamily:
    series: dict[tuple[str, ...], collections.defaultdict[str, float]] = {}
    for (name, *labels), value in totals.items():
        if name == _NAME:
            phase, op, space, entry, part = labels
            if view.shows(space):
                shown = view.labels(phase, op, entry if view.names_entries else "", space=space)
                series.setdefault(shown, collections.defaultdict(float))[part] += value
    names = view.labels("phase", "op", "entry", space="space")
    family = HistogramMetricFamily("tensorwire_phase_seconds", "Time in each phase.", labels=names)
    for shown, parts in sorted(series.items()):
        family.add_metric(shown, [(bound, parts[bound]) for bound in _BOUNDS], parts[_SUM])
    return family
