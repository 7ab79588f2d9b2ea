"""The latency histogram's entry labels are bounded, and kept to their space."""

import collections

from tensorwire.api.observability.latency import MOST_ENTRY_LABELS, Latency, latency_histogram
from tensorwire.api.observability.view import View


def test_entry_labels():
    totals, times = collections.defaultdict(float), (0, 1, 2, 3)
    timings = [("evaluate", "busy", f"e{i}", times) for i in range(MOST_ENTRY_LABELS + 20)]
    Latency().count([*timings, ("evaluate", "quiet", "own", times)], totals)

    def counts(view):
        samples = latency_histogram(totals, view).samples
        return {
            sample.labels["entry"]: sample.value
            for sample in samples
            if sample.name.endswith("_count") and sample.labels["phase"] == "compute"
        }

    assert counts(View("busy")) == {"": 20} | {f"e{i}": 1 for i in range(MOST_ENTRY_LABELS)}
    assert counts(View("quiet")) == {"own": 1}
    assert counts(View(names_entries=False)) == {"": MOST_ENTRY_LABELS + 21}
