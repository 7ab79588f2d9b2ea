"""Modules that pasted code uses in passing: timers, progress bars and plots."""

import time

import httpx
import numpy as np
import pytest

from tensorwire.client import Client
from tensorwire.errors import TensorwireError
from tests.frontend.loops.speeds import at_both_speeds
from tests.frontend.speeds import eagerly, evaluate
from tests.support import refused


def test_a_clock_is_read_anew_by_each_request_and_never_stands_still(engine):
    text = (
        "import time\na, b = time.perf_counter(), time.perf_counter()\nnow, gap = time.time(), b "
        "- a"
    )
    for _ in range(3):
        before, out, after = time.time(), engine.evaluate(text), time.time()
        # Its ticks are 0.1 ms.
        assert before - 3e-4 <= out["now"] <= after + 3e-4
        assert out["gap"] > 0


def test_sleep_moves_the_clocks_on(engine):
    text = "import time\nt = time.time()\ntime.sleep(1e6)\ntime.time() - t, time.process_time()"
    slept, busy = engine.evaluate(text).values()
    assert busy < 1e6 <= slept


def test_a_run_may_stamp_its_time(engine):
    years = [time.gmtime().tm_year, engine.evaluate("import time\nint(time.strftime('%Y'))")]
    assert years[1]["result"] in (years[0], time.gmtime().tm_year)


def test_a_large_array_is_listed_in_pieces(engine):
    for shape in (3, 20_000), (20_000, 3), (300_000,):
        x = np.arange(np.prod(shape)).reshape(shape)
        assert (engine.evaluate("np.array(x.tolist())", {"x": x})["result"] == x).all()


def test_a_loop_over_a_progress_bar_is_native(engine):
    text = """from tqdm.auto import tqdm, trange
import progressbar
total = 0
for i in tqdm(range(9), desc="rounds"):
    total += i
for i in trange(2, 5):
    total += i
for v in progressbar.ProgressBar(widgets=[progressbar.Bar("-")])(x):
    total += v
with tqdm(total=5) as bar:
    bar.update(2), bar.update(), bar.set_postfix(loss=total), tqdm.write("done")
total, bar.n, len(tqdm(x))"""
    with eagerly(engine):
        outcome = at_both_speeds(engine, text, {"x": np.arange(4)})
    assert (outcome.arrays, outcome.native_runs) == ([51, 3, 4], 3)


PLOTS = """import matplotlib.pyplot as plt, seaborn as sns
from mpl_toolkits.mplot3d import Axes3D
plt.rcParams["font.size"] = 9
fig, ((a, b), (c, d)) = plt.subplots(2, 2, figsize=(4, 4))
fig, axes = plt.subplots(2, 3)
sums = [row.sum() for ax, row in zip(axes.flat, x) if [ax.plot(row)]]
(line,) = axes[0, 1].plot(x[0])
counts, edges, _ = plt.hist(x)
line.alpha = 0.5
plt.show()
"""


def test_plots_are_passed_over(engine):
    out = evaluate(engine, PLOTS + "np.array(sums)", {"x": np.ones((9, 2))})
    assert out["result"].tolist() == [2] * 6


@pytest.mark.parametrize(
    "use", ["counts", "counts + 1", "np.sum(counts)", "1 if counts else 2", "[*counts]", "str(a)"]
)
def test_what_a_plot_gives_back_is_refused_where_it_is_used(engine, use):
    with refused("INVALID_PROGRAM", "Plots are not drawn"):
        evaluate(engine, PLOTS + use, {"x": np.ones((9, 2))})


def test_keys_come_from_any_iterable(engine):
    assert evaluate(engine, "len(dict.fromkeys(x))", {"x": np.array([1, 1, 2])})["result"] == 2


def test_a_failed_program_keeps_what_it_printed(server):
    text = "for i in range(99):\n    print('é' * 60, i)\n1 // 0"
    problem = httpx.post(f"{server.url}/v1/evaluate", json={"program": text}).json()
    assert (problem["code"], problem["context"]["line"]) == ("DIVISION_BY_ZERO", 3)
    assert problem["messages"][1] == "é" * 60 + " 1"
    with Client(server.url) as client, pytest.raises(TensorwireError) as caught:
        client.evaluate(text)
    assert caught.value.messages == problem["messages"]
    assert "messages" not in httpx.post(f"{server.url}/v1/evaluate", json={"program": "["}).json()


def test_the_top_of_a_script_tells_nothing_of_the_server(engine):
    text = """import os, sys, pathlib
from numba import njit, types
sys.path.append(str(pathlib.Path(__file__).parent))
was_set = len(os.environ)
os.environ["THREADS"] = "3"
@njit(types.float64(types.Array(types.float64, 1, "C", readonly=True)))
def first(x): return x[0]
np.array([was_set, int(os.getenv("THREADS")), first([5])])"""
    for _ in range(2):
        assert evaluate(engine, text, {})["result"].tolist() == [0, 3, 5]


def test_an_array_takes_no_name_as_a_series_would(engine):
    text = "try:\n    x.name = 'angle'\nexcept AttributeError:\n    x = x + 1\nx"
    assert evaluate(engine, text, {"x": np.zeros(1)})["result"] == 1


def test_a_record_of_warnings_is_refused_where_it_is_read(engine):
    with refused("INVALID_PROGRAM", "cannot be recorded"):
        engine.evaluate(
            "import warnings\nwith warnings.catch_warnings(record=True) as w:\n    len(w)"
        )
