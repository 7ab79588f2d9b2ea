"""The S3 back end, against the ways in which providers differ and fail."""

import asyncio
import itertools
import random
import threading
from asyncio import run
from pathlib import Path

import pytest

from tensorwire.errors import TensorwireError
from tensorwire.store import bucket_probe, commits, s3
from tensorwire.store.manifest import MARKER_BYTES
from tests.store.mock_bucket import Fault
from tests.store.workers import SPACE, workers
from tests.support import refused

ENTRY, PATH = r"\.safetensors", f"{SPACE}/a.safetensors"


@pytest.fixture
def replica(bucket, engine, tmp_path):
    caches = (tmp_path / str(number) for number in itertools.count())
    with workers(engine) as start:
        yield lambda **more: start(store="s3://bucket", store_cache=next(caches), **more)


@pytest.fixture
def worker(bucket, replica):
    """It has written the entry `a`."""
    started = replica()
    run(started.put("a"))
    bucket.requests.clear()
    return started


def outcomes(*calls):
    async def gather():
        return await asyncio.gather(*calls, return_exceptions=True)

    return [each.code if isinstance(each, Exception) else "OK" for each in run(gather())]


@pytest.mark.parametrize(
    "quirk", ["none", "matches_missing", "wants_bare_tags", "throttles_repeats"]
)
def test_no_increment_is_lost(bucket, replica, quirk):
    setattr(bucket, quirk, True)
    first, second = replica(), replica()
    run(first.put("a"))
    assert outcomes(*[each.increment("a") for each in (first, second) * 25]) == ["OK"] * 50
    assert run(second.count("a")) == 50
    assert bucket.objects.keys() == {PATH, f"{SPACE}/.usage"}


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
def test_a_bucket_that_ignores_a_condition_is_only_read(
    bucket, worker, replica, monkeypatch, header
):
    bucket.ignored, before = [header.lower()], dict(bucket.objects)
    other = replica()
    for write in (other.put("b"), other.upload("b"), other.increment("a"), other.delete("a")):
        with refused("STORE_UNAVAILABLE", f"ignores {header}"):
            run(write)
    assert (run(other.count("a")), bucket.objects) == (0, before)
    bucket.ignored = ()
    monkeypatch.setattr(bucket_probe, "_FAILURE_LASTS_S", -1)
    run(other.increment("a"))
    assert run(other.count("a")) == 1


@pytest.mark.parametrize(
    ("fault", "mentions"), [(Fault(501, "NotImplemented"), "conditional"), (Fault(500), "failing")]
)
def test_a_probe_that_fails_leaves_no_doubt(bucket, replica, fault, mentions):
    bucket.fail("PUT", "probe", fault, Fault(400))
    with refused("STORE_UNAVAILABLE", mentions):
        run(replica().put("a"))
    assert bucket.objects == {}


@pytest.mark.parametrize("resets", [False, True])
def test_a_probe_outlives_a_dropped_connection(bucket, replica, resets):
    """MinIO may close a connection after a 412, just as the next write is sent on it."""
    bucket.fail("PUT", "probe", Fault(None, resets=resets))
    run(replica().put("a"))
    assert [key for key in bucket.objects if "probe" in key] == []


def while_a_write_is_on_its_way(bucket, action):
    """The write is throttled once, and sent again after `action`."""
    bucket.fail("PUT", ENTRY, Fault(429, meanwhile=lambda: run(action)))


@pytest.mark.parametrize("matches_missing", [False, True])
def test_an_update_does_not_bring_back_a_deleted_entry(bucket, replica, matches_missing):
    bucket.matches_missing = matches_missing
    first, second = replica(), replica()
    run(first.put("a"))
    while_a_write_is_on_its_way(bucket, second.delete("a"))
    with refused("NOT_FOUND"):
        run(first.increment("a"))
    assert run(first.read("a")) is None


def test_new_tensors_take_a_program_that_was_put_meanwhile(bucket, worker, replica):
    while_a_write_is_on_its_way(bucket, replica().put("a", program="n + 1"))
    assert run(worker.put("a", padding=3)).program == "n + 1"
    entry = run(worker.read("a"))
    assert (entry.program, entry.tensors["padding"].size) == ("n + 1", 3)


@pytest.mark.parametrize("fault", [Fault(429, "TooManyRequests"), Fault(503, "SlowDown")])
def test_throttling_is_waited_out(bucket, worker, fault):
    for method in ("PUT", "HEAD"):
        bucket.fail(method, ENTRY, fault)
    bucket.fail("PUT", ENTRY, fault, fault)
    run(worker.put("b", program="n"))
    assert run(worker.read("b")).program == "n"
    run(worker.delete("b"))
    assert run(worker.read("b")) is None


def test_throttling_that_lasts_is_a_refusal(bucket, worker, monkeypatch):
    clock = itertools.count(step=3)
    monkeypatch.setattr(s3, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    bucket.fail("PUT", ENTRY, *[Fault(503, "SlowDown")] * 9)
    with refused("OVERLOADED", "503 SlowDown"):
        run(worker.increment("a"))
    assert run(worker.count("a")) == 0


@pytest.mark.parametrize("write", ["increment", "delete"])
@pytest.mark.parametrize(
    "fault",
    [Fault(400, "InvalidRequest"), Fault(403, "AccessDenied"), Fault(501, "NotImplemented")],
)
def test_a_refusal_is_reported_as_one(bucket, worker, caplog, write, fault):
    bucket.fail("PUT", ENTRY, fault)
    with refused("STORE_UNAVAILABLE", f"({fault.status} {fault.code}). Nothing was changed"):
        run(getattr(worker, write)("a"))
    assert bucket.requests.count(("PUT", PATH)) == 1
    assert f"{fault.code} As asked." in caplog.text
    assert "hush" not in caplog.text


def test_a_full_bucket_can_be_emptied(bucket, worker, replica):
    bucket.fail("PUT", "", *[Fault(507, "XMinioStorageFull")] * 2)
    other = replica()
    with refused("STORE_FULL"):
        run(other.put("b"))
    run(other.delete("a"))
    assert PATH not in bucket.objects


@pytest.mark.parametrize("status", [None, 500, 503])
@pytest.mark.parametrize("is_applied", [False, True])
def test_an_update_in_doubt_is_applied_once(bucket, worker, status, is_applied):
    bucket.fail("PUT", ENTRY, Fault(status, is_applied=is_applied))
    run(worker.increment("a"))
    assert run(worker.count("a")) == 1


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_write_whose_outcome_another_hides_is_applied_once(bucket, worker, replica, is_applied):
    other = replica()
    bucket.fail("PUT", ENTRY, Fault(500, "", is_applied, lambda: run(other.increment("a"))))
    run(worker.increment("a"))
    assert run(worker.count("a")) == 2


@pytest.mark.parametrize("is_applied", [False, True])
def test_doubt_remains_if_many_writes_hide_the_outcome(
    bucket, worker, replica, monkeypatch, is_applied
):
    def overtake():
        for _ in range(3):
            run(other.increment("a"))

    other = replica()
    monkeypatch.setattr(commits, "_MOST_WINNERS", 2)
    bucket.fail("PUT", ENTRY, Fault(500, "", is_applied, overtake))
    with refused("WRITE_UNCERTAIN"):
        run(worker.increment("a"))
    assert run(worker.count("a")) == 3 + is_applied


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_passing_failure_leaves_no_create_or_delete_in_doubt(bucket, worker, is_applied):
    for write, exists in ((worker.put, True), (worker.delete, False), (worker.put, True)):
        bucket.fail("PUT", ENTRY, Fault(500, is_applied=is_applied))
        run(write("new"))
        assert bool(run(worker.read("new"))) == exists


def test_a_create_that_is_sent_again_does_not_undo_a_later_delete(bucket, worker, replica):
    other = replica()
    bucket.fail("PUT", ENTRY, Fault(500, "", True, lambda: run(other.delete("new"))))
    with refused("WRITE_UNCERTAIN"):
        run(worker.put("new"))
    assert run(worker.read("new")) is None


def test_a_slow_reply_is_read_while_it_moves(bucket, worker, replica, monkeypatch):
    """Each reply takes twice the patience, in 40 parts."""
    monkeypatch.setattr(s3, "_PATIENCE_S", 1)
    other = replica()
    bucket.pause_s = 0.05

    async def read():
        return await asyncio.gather(other.count("a"), other.backend.listing(SPACE))

    count, (listed,) = run(read())
    assert (count, listed.name) == (0, "a")


def test_queued_updates_fail_together_when_the_bucket_pauses(bucket, worker, monkeypatch):
    queued, queue = threading.Event(), worker.store.writer.locks._queues

    def pause():
        queued.wait(30)
        monkeypatch.setattr(s3, "_PATIENCE_S", 0.2)
        bucket.running.clear()
        bucket.requests.clear()

    async def watch():
        while ("PUT", PATH) not in bucket.requests:
            await asyncio.sleep(0.01)
        later = asyncio.gather(*[worker.increment("a") for _ in range(12)], return_exceptions=True)
        while sum(map(len, queue.values())) < 13:
            await asyncio.sleep(0.01)
        queued.set()
        assert {each.code for each in await later} == {"STORE_UNAVAILABLE"}

    bucket.fail("PUT", ENTRY, Fault(400, meanwhile=pause))
    assert outcomes(worker.increment("a"), watch()) == ["STORE_UNAVAILABLE", "OK"]
    assert len(bucket.requests) <= 1, "only the first of the 12 waited for the bucket"
    monkeypatch.setattr(s3, "_PATIENCE_S", 3)
    bucket.running.set()
    run(worker.increment("a"))
    assert run(worker.count("a")) == 1


def test_a_new_entry_needs_no_listing(bucket, replica, monkeypatch):
    bucket.objects |= {f"{SPACE}/{n}.safetensors": bytes(100) for n in range(2500)}
    first, second = replica(), replica()
    for each in (first, second):
        run(each.put("a"))
    assert len(run(first.backend.listing(SPACE))) == 2501
    bucket.requests.clear()
    with monkeypatch.context() as patch:
        # Nor is the cache scanned.
        patch.delattr(Path, "glob")
        for number, each in enumerate((first, second) * 3):
            run(each.upload(f"new-{number}"))
    assert {method for method, _ in bucket.requests} == {"HEAD", "GET", "PUT"}


def test_replicas_keep_the_quota(bucket, replica):
    quota, overhead, choose, sizes = 200_000, 2400, random.Random(0), {}
    replicas, seen = [replica(max_store_bytes=quota) for _ in range(3)], set()
    for _ in range(120):
        each, name = choose.choice(replicas), f"e{choose.randrange(12)}"
        if sizes.get(name, 0) > MARKER_BYTES and choose.random() < 0.25:
            run(each.delete(name))
            sizes[name] = MARKER_BYTES
            continue
        room = quota - sum(size for other, size in sizes.items() if other != name)
        padding = max(0, choose.choice([0, 50, 30_000, room - overhead, room - overhead // 2]))
        try:
            run(each.upload(name, padding))
            files = [key for key in bucket.objects if key.startswith(f"{SPACE}/{name}.")]
            sizes[name] = sum(len(bucket.objects[key]) for key in files)
            seen.add("OK")
        except TensorwireError as error:
            assert padding > room - overhead
            seen.add(error.code)
        assert sum(len(v) for k, v in bucket.objects.items() if "/." not in k) <= quota
    assert seen == {"OK", "STORE_FULL"}


def test_entries_that_were_copied_in_count_once_they_are_listed(bucket, replica):
    worker = replica(max_store_bytes=200_000)
    run(worker.put("a"))
    bucket.objects[f"{SPACE}/restored.safetensors"] = bytes(199_500)
    run(worker.backend.listing(SPACE))
    with refused("STORE_FULL"):
        run(worker.put("b"))
