"""The store's two jobs in examples/, against NumPy."""

import runpy
import sys

import numpy as np
import pytest

from examples import semantic_search, tracker
from tensorwire.client import Client


def test_semantic_search(server):
    random, documents = np.random.default_rng(1), {}
    with Client(server.url) as client:
        semantic_search.create(client, 16)
        for ids in ([5, 9], range(8, 60), [59, 5, 1000], [7, 9, 7, 5, 5]):
            vectors = random.standard_normal((len(ids), 16), np.float32)
            semantic_search.add_or_replace(client, np.array(ids), vectors)
            documents |= zip(ids, vectors / np.linalg.norm(vectors, axis=1)[:, None], strict=True)
            cosines = {n: each @ documents[ids[1]] for n, each in documents.items()}
            best = sorted(cosines, key=cosines.get, reverse=True)[:3]
            found = semantic_search.search(client, vectors[1])
            assert found["found"].tolist() == best
            np.testing.assert_allclose(found["scores"], [cosines[n] for n in best], atol=1e-6)
        assert sorted(client.store.get(semantic_search.INDEX)["ids"]) == sorted(documents)


def test_tracker(server):
    f, q, h, r = tracker.MODEL.values()
    x, p = np.zeros(4), 1e4 * np.eye(4)
    with Client(server.url) as client:
        tracker.start(client, 3)
        for seen in np.random.default_rng(1).normal(size=(5, 3, 2)).cumsum(axis=0):
            x, p = f @ x, f @ p @ f.T + q
            gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
            x, p = x + gain @ (seen[2] - h @ x), (np.eye(4) - gain @ h) @ p
            np.testing.assert_allclose(tracker.observe(client, seen)[2], x, atol=1e-9)
        np.testing.assert_allclose(tracker.forecast(client, 2)[2], h @ f @ f @ x, atol=1e-9)


@pytest.mark.parametrize(
    ("example", "said"), [(semantic_search, "5000: [5000 "), (tracker, "by 0.")]
)
def test_each_runs_as_a_script(server, example, said, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", server.url])
    runpy.run_path(example.__file__, run_name="__main__")
    assert said in capsys.readouterr().out
