"""The programs in examples/programs, against NumPy and SciPy doing the job in their own way."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.cluster.vq
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse.csgraph
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from tensorwire.errors import TensorwireError

FOLDER = Path(__file__).parents[2] / "examples/programs"


@pytest.fixture
def run(engine):
    return lambda name, **inputs: engine.evaluate((FOLDER / f"{name}.py").read_text(), inputs)


@pytest.fixture
def normal():
    source = np.random.default_rng(1)
    return lambda *shape: source.standard_normal(shape)


def test_pca(run, normal):
    x = normal(200, 6) * np.arange(1, 7) + 1000
    out = run("pca", x=x, k=2)
    variances, directions = scipy.linalg.eigh(np.cov(x.T))
    assert_allclose(out["explained"], variances[:-3:-1] / variances.sum())
    assert_allclose(np.abs(out["components"] @ directions[:, :-3:-1]), np.eye(2), atol=1e-9)
    assert_allclose(out["scores"].var(axis=0, ddof=1), variances[:-3:-1])


def test_ridge(run, normal):
    x, y = normal(50, 4) + 3, normal(50)
    out = run("ridge", x=x, y=y, alpha=2)
    rows = np.block([[x, np.ones((50, 1))], [np.sqrt(2) * np.eye(4), np.zeros((4, 1))]])
    expected = scipy.linalg.lstsq(rows, np.append(y, np.zeros(4)))[0]
    assert_allclose(np.append(out["weights"], out["intercept"]), expected)


@pytest.mark.filterwarnings("ignore:One of the clusters is empty")
def test_k_means(run, normal):
    points, centres = normal(300, 3), np.vstack([normal(4, 3), [99, 99, 99]])
    out = run("k_means", points=points, centres=centres, rounds=5)
    expected, labels = scipy.cluster.vq.kmeans2(points, centres, 5, minit="matrix")
    assert_allclose(out["centres"], expected)
    assert_array_equal(out["labels"], labels)


def test_kalman(run, normal):
    roots, state, z, f, h = normal(7, 4, 4), normal(7, 4), normal(7, 2), normal(4, 4), normal(2, 4)
    covariance, q, r = roots @ roots.mT, np.eye(4) / 9, np.eye(2) / 4
    out = run("kalman", state=state, covariance=covariance, z=z, f=f, q=q, h=h, r=r)
    # The information form.
    prior = np.linalg.inv(f @ covariance @ f.T + q)
    posterior = np.linalg.inv(prior + 4 * h.T @ h)
    evidence = prior @ f @ state[..., None] + 4 * h.T @ z[..., None]
    assert_allclose(out["covariance"], posterior, atol=1e-9)
    assert_allclose(out["state"], (posterior @ evidence)[..., 0], atol=1e-9)


@pytest.mark.parametrize("depth", [1, 0])
def test_rigid_fit(run, normal, depth):
    source, shift = normal(40, 6, 3) * [1, 1, depth], normal(40, 3)
    rotation = Rotation.from_quat(normal(40, 4)).as_matrix()
    out = run("rigid_fit", source=source, target=source @ rotation.mT + shift[:, None])
    assert_allclose(out["rotation"], rotation, atol=1e-10)
    assert_allclose(out["shift"], shift, atol=1e-10)


def test_letterbox(run):
    image = np.random.default_rng(2).integers(0, 256, (30, 50, 3), np.uint8)
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    planes = run("letterbox", image=image, side=40, mean=mean, std=std)["planes"]
    resized = scipy.ndimage.zoom(image / 1, (0.8, 0.8, 1), order=1, grid_mode=True, mode="nearest")
    canvas = np.pad(resized, ((8, 8), (0, 0), (0, 0)), constant_values=114)
    assert planes.dtype == np.float32
    assert_allclose(planes, ((canvas / 255 - mean) / std).transpose(2, 0, 1), atol=1e-5)


@pytest.mark.parametrize("min_score", [0.6, 2])
def test_detections(run, min_score):
    raw = np.random.default_rng(3).random((200, 7)) * [60, 60, 40, 40, 1, 1, 1]
    out = run("detections", raw=raw, min_score=min_score, iou_threshold=0.3)

    def overlap(a, b):
        sides = np.minimum(a[:2] + a[2:4] / 2, b[:2] + b[2:4] / 2)
        shared = (sides - np.maximum(a[:2] - a[2:4] / 2, b[:2] - b[2:4] / 2)).clip(0).prod()
        return shared / (a[2:4].prod() + b[2:4].prod() - shared)

    kept = []
    for row in sorted(raw, key=lambda row: -row[4:].max()):
        rivals = [other for other in kept if other[4:].argmax() == row[4:].argmax()]
        if row[4:].max() > min_score and all(overlap(row, other) <= 0.3 for other in rivals):
            kept.append(row)
    assert out["scores"].tolist() == [row[4:].max() for row in kept]
    assert out["classes"].tolist() == [row[4:].argmax() for row in kept]
    assert out["boxes"].shape == (len(kept), 4)


def test_spectrogram(run, normal):
    signal = normal(1000)
    decibels = run("spectrogram", signal=signal, length=64, hop=16)["decibels"]
    *_, frames = scipy.signal.stft(signal, nperseg=64, noverlap=48, boundary=None, padded=False)
    assert_allclose(decibels, 20 * np.log10(np.abs(32 * frames.T)), atol=1e-8)


def test_attention(run, normal):
    queries, keys, values = normal(3, 2, 9, 4).astype("f4")
    attended = run("attention", queries=queries, keys=keys, values=values)["attended"]
    assert attended.dtype == np.float32
    for head, at in np.ndindex(2, 9):
        weights = scipy.special.softmax(keys[head, : at + 1] @ queries[head, at] / 2)
        assert_allclose(attended[head, at], weights @ values[head, : at + 1], atol=1e-5)


def test_graph_layer(run, normal):
    features, weights = normal(9, 5), normal(5, 3)
    sources, targets = np.random.default_rng(4).integers(0, 8, (2, 30))
    out = run("graph_layer", features=features, weights=weights, sources=sources, targets=targets)
    hidden = features @ weights
    for node in np.unique(targets):
        near = hidden[sources[targets == node]]
        expected = scipy.special.softmax(near @ hidden[node]) @ near
        assert_allclose(out["updated"][node], expected.clip(0), atol=1e-12)
    assert out["updated"][8].tolist() == [0, 0, 0]


def sample(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def test_kalman_filter(run):
    inputs = sample("kalman_filter")
    out = run("kalman_filter", **inputs)
    # Long before the first state that is returned, it has become the steady-state filter.
    f, q, h, r = (np.array(inputs[name]) for name in "fqhr")
    prior = scipy.linalg.solve_discrete_are(f.T, h.T, q, r)
    gain = prior @ h.T / (h @ prior @ h.T + r)
    keep, time = np.eye(2) - gain @ h, np.arange(10_000)
    readings = 50 * np.sin(time / 500) + np.sin(2.4 * time)
    _, states, _ = scipy.signal.dlsim((keep @ f, gain, keep @ f, gain, 1), readings)
    assert_allclose(out["states"], states[999::1000], atol=1e-9)
    assert_allclose(out["covariance"], keep @ prior)


@pytest.mark.parametrize(("n", "m"), [(1, 4), (200, 170)])
def test_dtw(run, normal, n, m):
    a, b = normal(n), normal(m)
    out = run("dtw", a=a, b=b)
    # The shortest path through the grid of pairs.
    gaps = np.abs(a[:, None] - b)
    down, across = (scipy.sparse.eye(k) + scipy.sparse.eye(k, k=1) for k in (n, m))
    edges = scipy.sparse.kron(down, across, "csr") @ scipy.sparse.diags(gaps.ravel())
    shortest = gaps[0, 0] + scipy.sparse.csgraph.dijkstra(edges, indices=0)[-1]
    assert_allclose(out["distance"], shortest)
    # Several paths may be as short.
    path = out["path"]
    assert path[[0, -1]].tolist() == [[0, 0], [n - 1, m - 1]]
    assert {*map(tuple, np.diff(path, axis=0))} <= {(0, 1), (1, 0), (1, 1)}
    assert_allclose(gaps[*path.T].sum(), shortest)


def test_pagerank(run, normal):
    links = normal(30, 30).clip(0)
    links[7] = 0
    inputs = {"links": links, "damping": 0.85, "tolerance": 1e-12}
    out = run("pagerank", **inputs, max_rounds=500)
    moves = np.array([row / row.sum() if row.any() else np.full(30, 1 / 30) for row in links])
    assert_allclose(out["ranks"], np.linalg.solve(np.eye(30) - 0.85 * moves.T, [0.15 / 30] * 30))
    with pytest.raises(TensorwireError, match=f"after {out['rounds'] - 1} rounds"):
        run("pagerank", **inputs, max_rounds=int(out["rounds"]) - 1)


def test_tree_ensemble(run, normal):
    # Full trees of depth 4, in which the children of node k are 2k + 1 and 2k + 2.
    x, threshold, value, nodes = normal(300, 5), normal(20, 31), normal(20, 31), np.arange(31)
    feature = np.random.default_rng(5).integers(0, 5, (20, 31))
    left, right = (np.tile(np.where(nodes < 15, 2 * nodes + k, -1), (20, 1)) for k in (1, 2))
    tables = {"feature": feature, "threshold": threshold, "left": left, "right": right}
    out = run("tree_ensemble", x=x, value=value, **tables)
    trees, at = np.arange(20), np.zeros((300, 20), int)
    for _ in range(4):
        at = 2 * at + 1 + (np.take_along_axis(x, feature[trees, at], 1) > threshold[trees, at])
    assert_allclose(out["scores"], value[trees, at].sum(axis=1))
    assert_allclose(out["probabilities"], scipy.special.expit(out["scores"]))
    assert_allclose(run("tree_ensemble", **sample("tree_ensemble"))["scores"], [-1.2, 0.5, 1.7])


def test_option_price(run):
    given = sample("option_price")
    out, spread = run("option_price", **given), given["vol"] * np.sqrt(given["years"])
    discounted = given["strike"] * np.exp(-given["rate"] * given["years"])
    d = np.log(given["spot"] / discounted) / spread + np.array([spread, -spread]) / 2
    black_scholes = scipy.special.ndtr(d) @ [given["spot"], -discounted]
    assert abs(out["price"] - black_scholes) < 3 * out["error"] < 0.1
    assert run("option_price", **given) == out


def test_heart_rate(run):
    # The sample is 1.2 beats a second, at 20 readings a second, with drift and noise.
    out = run("heart_rate", **sample("heart_rate"))
    assert_allclose(out["peaks"], (np.arange(len(out["peaks"])) + 0.25) * 20 / 1.2, atol=1.5)
    assert_allclose(out["beats_per_minute"], 72, atol=1)


def test_curve_fit(run, normal):
    times = np.linspace(0, 12, 400)
    readings = 2 + 8 * 0.5 ** (times / 3) + normal(400) / 20
    out = run("curve_fit", times=times, readings=readings, confidence=0.999)
    assert (np.abs(out["fitted"] - [8, 3, 2]) < out["margins"]).all()
    assert (out["margins"] < 0.1).all()


def test_sparse_pagerank(run):
    given = sample("sparse_pagerank")
    links = np.zeros((5, 5))
    links[given["sources"], given["targets"]] = 1
    dense = run("pagerank", links=links, damping=0.85, tolerance=1e-12, max_rounds=500)
    out = run("sparse_pagerank", **given)
    assert_allclose(out["ranks"], dense["ranks"], atol=1e-9)
    assert out["best"].tolist() == [0, 2, 1]
