"""The store's two jobs in examples/, against NumPy."""

import runpy
import sys

import numpy as np
import pytest

from examples import semantic_search, tracker
from tensorwire.client import Client
from tests.server import Server
from tests.support import refused

INDEXER, WEBSITE = "indexer-" + "0" * 24, "website-" + "1" * 24


@pytest.fixture
def with_keys(tmp_path):
    keys = tmp_path / "keys"
    keys.write_text(f"{INDEXER} space=search\n{WEBSITE} space=search run-only\n")
    with Server(api_keys_file=keys) as running:
        yield running


def test_semantic_search(with_keys):
    random, documents = np.random.default_rng(1), {}
    indexer, website = (Client(with_keys.url, api_key=key) for key in (INDEXER, WEBSITE))
    with indexer, website:
        semantic_search.create(indexer, 16)
        for numbers in ([5, 9], range(8, 60), [59, 5, 1000]):
            ids, vectors = (
                [f"é-{n}" for n in numbers],
                random.standard_normal((len(numbers), 16), "f4"),
            )
            tenants = [("acme", "a longer name")[n % 2] for n in numbers]
            semantic_search.add_or_replace(indexer, ids, tenants, vectors)
            documents |= zip(ids, zip(tenants, vectors, strict=True), strict=True)
            semantic_search.remove(indexer, ["é-9"])
            documents.pop("é-9", None)
            for tenant in ("acme", "a longer name", "007"):
                own = {n: each for n, (owner, each) in documents.items() if owner == tenant}
                cosines = {n: each @ vectors[0] / np.linalg.norm(each) for n, each in own.items()}
                best = sorted(cosines, key=cosines.get, reverse=True)[:3]
                found = semantic_search.search(website, tenant, vectors[0])
                assert found["found"].tolist() == best
                expected = np.array([cosines[n] for n in best]) / np.linalg.norm(vectors[0])
                np.testing.assert_allclose(found["scores"], expected, atol=1e-6)
        assert sorted(indexer.store.get(semantic_search.INDEX)["ids"]) == sorted(documents)
        with refused("FORBIDDEN"):
            website.store.get(semantic_search.INDEX)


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
    ("example", "said"), [(semantic_search, "new document: ['faq-1' "), (tracker, "by 0.")]
)
def test_each_runs_as_a_script(server, example, said, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", server.url])
    runpy.run_path(example.__file__, run_name="__main__")
    assert said in capsys.readouterr().out
