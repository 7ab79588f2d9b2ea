"""The S3 back end, under two replicas."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorwire.store.backend import Key
from tensorwire.store.bucket import Bucket
from tests.ecosystem.store_bucket import (
    BUCKET,
    BucketPlace,
    Relay,
    minio,
    status_reply,
    without_own_account,
)
from tests.store.durability import *  # noqa: F403
from tests.store.isolation import *  # noqa: F403
from tests.store.releases import *  # noqa: F403
from tests.store.replicas import running
from tests.support import assert_problem, refused


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bucket")
    with (
        without_own_account(),
        minio(folder) as port,
        Relay(port) as relay,
        running(BucketPlace(folder, port, relay), folder) as started,
    ):
        yield started


@pytest.mark.parametrize("fault", ["down", "silent"])
def test_while_the_bucket_is_down_only_what_needs_it_fails(replicas, fault):
    store, http = replicas.store(replicas.b), replicas.b.http
    version = store.put("needed", {"x": np.ones(2)}, "x")["version"]
    store.evaluate("needed")
    needing = [
        ("POST", "/v1/store/needed/evaluate", {}),
        ("POST", "/v1/evaluate", {"program": "load('needed')"}),
        ("PUT", "/v1/store/needed", {"tensors": {"x": 1}}),
        ("DELETE", "/v1/store/needed", None),
        ("GET", "/v1/store", None),
        # In a queue, these would outlast the test's timeout.
        *[("POST", "/v1/store/needed/update", {"program": "x += 1"})] * 45,
    ]
    with replicas.place.relay.failing(fault), ThreadPoolExecutor(len(needing)) as pool:
        replies = pool.map(lambda each: http.request(*each[:2], json=each[2], timeout=40), needing)
        x = {"name": "x", "shape": [1], "datatype": "FP32", "data": [1]}
        assert http.post("/v2/models/sum/infer", json={"inputs": [x]}).is_success
        assert http.post("/v1/evaluate", json={"program": "1 + 1"}).is_success
        assert http.get("/health/ready").is_success
        assert 'tensorwire_store_up{space="main"} 0' in http.get("/metrics").text
        for reply in replies:
            assert BUCKET not in assert_problem(reply, 503, "STORE_UNAVAILABLE")["detail"]
    assert store.describe("needed")["version"] == version


@pytest.mark.parametrize(
    "reply", [b"", status_reply(b"500 Internal Server Error"), status_reply(b"503 Slow Down")]
)
def test_a_write_whose_reply_is_lost_is_found_and_not_repeated(replicas, reply):
    store, relay = replicas.store(replicas.b), replicas.place.relay
    store.put("once", {"n": 0})
    with relay.failing(reply):
        version = store.update("once", "n += 1")["version"]
    assert (relay.writes_to("main/once"), store.get("once")) == (1, {"n": 1})
    assert store.describe("once")["version"] == version
    with relay.failing(reply):
        store.delete("once")
    assert relay.writes_to("main/once") == 1
    with refused("NOT_FOUND"):
        store.get("once")


def test_a_write_whose_reply_the_bucket_lost_is_known_to_the_other_replica(replicas):
    at, headers = "/v1/store/doubted", {"Idempotency-Key": "k"}
    replicas.b.http.put(at, json={"tensors": {"n": 0}})
    with replicas.place.relay.failing(b""):
        first = replicas.b.http.post(f"{at}/update", json={"program": "n += 1"}, headers=headers)
    again = replicas.a.http.post(f"{at}/update", json={"program": "n += 1"}, headers=headers)
    assert (again.json(), again.headers["idempotent-replayed"]) == (first.json(), "true")
    assert replicas.store(replicas.a).get("doubted") == {"n": 1}
    replicas.a.http.delete(at)


def test_a_bucket_with_no_room(replicas):
    with (
        replicas.place.relay.failing(status_reply(b"507 Insufficient Storage")),
        refused("STORE_FULL"),
    ):
        replicas.store(replicas.b).put("unwanted", [1])


def test_the_cache_is_bounded_and_a_damaged_copy_is_fetched_again(replicas):
    cache, reader = replicas.place.local_folder("b"), replicas.store(replicas.b, "paged")
    writer = replicas.store(replicas.a, "paged")
    for name in "xyz":
        writer.put(name, np.full(300_000, ord(name)), f"{name}.max()")
    for name in "xyzx":
        assert reader.evaluate(name) == {"result": ord(name)}
        assert (
            sum(each.stat().st_size for each in cache.glob("*.safetensors"))
            <= BucketPlace.CACHE_BYTES
        )
    for copy in cache.glob("*.safetensors"):
        with copy.open("r+b") as file:
            file.seek(-2, os.SEEK_END)
            file.write(b"\7")
    assert reader.evaluate("x") == {"result": ord("x")}
    for name in "xyz":
        writer.delete(name)
    with refused("LIMIT_EXCEEDED", "An entry on S3", limit=BucketPlace.CACHE_BYTES):
        writer.put("x", np.zeros(BucketPlace.CACHE_BYTES, np.uint8))


@pytest.mark.parametrize(
    ("bucket", "secret", "mentions"),
    [("absent", None, "does not exist"), (BUCKET, "wrong", "credentials")],
)
def test_a_wrong_setting_is_not_taken_for_a_missing_entry(
    replicas, monkeypatch, tmp_path, bucket, secret, mentions
):
    for name, value in replicas.place.environment("a").items():
        monkeypatch.setenv(name, secret if secret and "SECRET" in name else value)
    backend = Bucket(f"s3://{bucket}", 1 << 20, tmp_path, 1 << 20)
    with refused("STORE_UNAVAILABLE", mentions):
        asyncio.run(backend.stamp(Key("main", "docs")))
    backend.close()
