"""The worked jobs in examples/, against NumPy."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from examples import normalize_images, relative_poses, score_documents
from tensorwire.client import Client
from tests.support import assert_same_bits


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


def test_normalize_images(client):
    inputs = normalize_images.make_inputs()
    expected = (inputs["images"].transpose(0, 3, 1, 2).astype("f4") - inputs["mean"]) / inputs[
        "std"
    ]
    assert_same_bits(normalize_images.run(client, inputs), expected)


def test_score_documents(client):
    inputs = score_documents.make_inputs()
    found = score_documents.run(client, inputs)
    for document in (0, 1, 3):
        pooled = inputs["tokens"][inputs["document_of_token"] == document].mean(axis=0)
        cosines = (
            inputs["queries"]
            @ pooled
            / np.linalg.norm(inputs["queries"], axis=1)
            / np.linalg.norm(pooled)
        )
        np.testing.assert_allclose(found["scores"][:, document], cosines, atol=1e-5)
    assert found["scores"][:, 2].tolist() == [0, 0]
    assert found["best"].tolist() == [3, 0]


def test_relative_poses(client):
    inputs = relative_poses.make_inputs()
    camera, target = inputs.values()
    found = relative_poses.run(client, inputs)
    np.testing.assert_allclose(found["relative"], np.linalg.solve(camera, target), atol=1e-11)
    np.testing.assert_allclose(
        found["distances"], np.linalg.norm((camera - target)[:, :3, 3], axis=1)
    )


@pytest.mark.parametrize("example", [normalize_images, relative_poses, score_documents])
def test_each_runs_as_a_script(server, example):
    assert subprocess.check_output([sys.executable, Path(example.__file__), server.url]).strip()
