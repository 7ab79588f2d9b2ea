"""The folder back end, under three worker processes."""

import functools
import shutil

import numpy as np
import pytest

from tests.store.durability import *  # noqa: F403
from tests.store.isolation import *  # noqa: F403
from tests.store.releases import *  # noqa: F403
from tests.store.replicas import FolderPlace, by_express_lane, post_at_once, running
from tests.support import refused


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folder")
    with running(FolderPlace(folder), folder) as started:
        assert not started.place.root.exists(), "it is made at the first write"
        yield started


@pytest.mark.parametrize(("length", "file_name"), [(10_000, "safetensors"), (100_000, "*.part")])
def test_a_mapped_file_that_is_cut_in_place_is_refused(replicas, length, file_name):
    store = replicas.store(replicas.b)
    store.put("cut", {"x": np.ones(length)}, "x.sum()")
    assert store.evaluate("cut") == {"result": length}
    (path,) = replicas.place.root.glob(f"main/cut.{file_name}")
    with path.open("r+b") as file:
        file.truncate(5000)
    with refused("STORE_DAMAGED", "cut short"):
        store.evaluate("cut")
    store.delete("cut")


def test_the_express_lane_keeps_spaces_apart(replicas):
    def call(key):
        headers = {"Authorization": f"Bearer {key}"}
        return post_at_once(
            replicas.b, "/v1/store/lane/evaluate", {"inputs": {"x": [1.0]}}, headers
        )

    for key, value in (("main", 2.0), ("other", 3.0)):
        replicas.store(replicas.a, key).put("lane", [value], "lane * x")
    for key, value in (("main", 2.0), ("other", 3.0), ("reader", 2.0)):
        for reply in (call(key), by_express_lane(functools.partial(call, key))):
            assert reply.json()["outputs"]["result"]["data"] == [value]
        assert (call("plain").status_code, call("wrong").status_code) == (404, 401)


def test_an_entry_wins_over_a_later_op_of_its_name(replicas):
    """Its server is also the one that shows a write outlasting its writer."""
    replicas.store(replicas.b).put("old", {"x": np.array([5])}, "x * 2")
    space = replicas.place.root / "main"
    shutil.copy(space / "old.safetensors", space / "softmax.safetensors")
    replicas.b.process.kill()
    replicas.b = upgraded = replicas.start("b")

    def infer(key):
        return (
            replicas.http(upgraded, key)
            .post("/v2/models/softmax/infer", json={"inputs": []})
            .json()
        )

    assert infer("main")["outputs"][0]["data"] == [10]
    assert "softmax needs the input x" in infer("other")["error"]
    store = replicas.store(upgraded)
    store.update("softmax", "x += 1")
    assert store.evaluate("softmax") == {"result": 12}
    store.delete("softmax")
    assert "softmax needs the input x" in infer("main")["error"]
    with refused("INVALID_REQUEST", "name of an op"):
        store.put("softmax", [1])
