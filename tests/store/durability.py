"""Nothing is lost or mixed. Each back end's test file imports these, and gives `replicas`."""

import itertools
import json
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from blake3 import blake3

from tensorwire.errors import TensorwireError
from tests.server import read_reply, request_head, wait_until
from tests.store.replicas import QUOTA, mapped_files, mode_of
from tests.support import assert_problem, npy_bytes, refused

HERE = Path(__file__).parent


def put_head(name, length, key="main"):
    head = request_head(f"/v1/store/{name}/binary", length, {"Authorization": f"Bearer {key}"})
    return b"PUT" + head.removeprefix(b"POST")


def test_an_answered_write_is_what_every_worker_reads_next(replicas):
    stores = [replicas.store(server) for server in (replicas.a, replicas.b) * 3]
    for number, writer in enumerate(stores):
        version = writer.put("fresh", {"x": np.array([number])}, "x + 0")["version"]
        assert [each.evaluate("fresh")["result"].item() for each in stores] == [number] * 6
        assert {each.describe("fresh")["version"] for each in stores} == {version}
    stores[0].delete("fresh")
    for each in stores:
        with refused("NOT_FOUND", "fresh"):
            each.evaluate("fresh")


def test_a_download_is_in_the_documented_format(replicas):
    tensors = {"w": np.arange(6.0).reshape(2, 3), "flags": np.array([True, False])}
    version = replicas.store(replicas.a).put("plain", tensors, "w[flags]")["version"]
    file = replicas.b.http.get("/v1/store/plain/binary").content
    np.testing.assert_equal(safetensors.numpy.load(file), tensors)
    metadata = json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])["__metadata__"]
    algorithm, digits = metadata.pop("checksum").split(":")
    assert (algorithm, digits) == (
        "blake3",
        blake3(file.replace(digits.encode(), b"0" * 64)).hexdigest(),
    )
    assert metadata == {"tensorwire_format": "1", "version": version, "program": "w[flags]"}
    replicas.store(replicas.b).put("plain", {"w": np.zeros(20_000)}, None)
    local = replicas.place.local_folder("b")
    assert {mode_of(path) for path in (local, *local.rglob("*"))} == {0o700, 0o600}


def test_concurrent_updates_come_out_exact(replicas):
    replicas.store(replicas.a).put("count", {"n": np.int64(0), "twice": np.int64(0)})

    def add(store):
        done = [store.update("count", "n += 1; twice = twice + 2", None, ["n"]) for _ in range(15)]
        return [each["outputs"]["n"].item() for each in done]

    stores = [replicas.store(server) for server in (replicas.a, replicas.a, replicas.b) * 3]
    with ThreadPoolExecutor(len(stores)) as pool:
        seen = sorted(itertools.chain(*pool.map(add, stores)))
    assert seen == list(range(1, 136))
    assert stores[2].get("count") == {"n": 135, "twice": 270}


def test_new_tensors_never_undo_a_program_that_is_put_meanwhile(replicas):
    author, loader = replicas.store(replicas.a), replicas.store(replicas.b)
    author.put("released", {"x": 0}, "x + 0")
    stop = threading.Event()

    def load():
        while not stop.is_set():
            loader.put("released", {"x": np.zeros(20_000)})

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load)
        try:
            for n in range(1, 15):
                version = author.put_program("released", f"x + {n}")["version"]
                wait_until(lambda v=version: author.describe("released")["version"] != v)
                assert author.describe("released")["program"] == f"x + {n}"
        finally:
            stop.set()
        loading.result()
    author.delete("released")


def test_of_racing_conditional_writes_one_wins(replicas):
    stores = [replicas.store(server) for server in (replicas.a, replicas.b) * 3]

    def winners(write):
        def attempt(index):
            try:
                write(stores[index], index)
            except TensorwireError as error:
                return error.code
            return index

        with ThreadPoolExecutor(len(stores)) as pool:
            return [each for each in pool.map(attempt, range(6)) if each != "VERSION_MISMATCH"]

    (first,) = winners(lambda store, n: store.put("raced", {"n": n}, if_none_match="*"))
    assert stores[0].get("raced") == {"n": first}
    version = stores[0].describe("raced")["version"]
    (second,) = winners(lambda store, n: store.put("raced", {"n": n}, if_match=version))
    assert stores[1].get("raced") == {"n": second}
    with refused("VERSION_MISMATCH"):
        stores[0].delete("raced", if_match=version)
    version = stores[0].describe("raced")["version"]
    assert len(winners(lambda store, _: store.delete("raced", if_match=version))) == 1
    assert "raced" not in [each["name"] for each in stores[1].list()]
    for gone in (stores[0].describe, stores[1].get):
        with refused("NOT_FOUND"):
            gone("raced")
    stores[1].update("raced", "n = 7", save=["n"], if_none_match="*")
    assert stores[0].get("raced") == {"n": 7}


def test_a_read_during_replacement_and_deletion_sees_one_whole_version(replicas):
    writer, stop = replicas.store(replicas.a), threading.Event()
    program = "x.min(), x.max(), load('moving/y').min(), y.max(), len(x) - 30_000"

    def read(server):
        store, seen = replicas.store(server), set()
        while not stop.is_set():
            try:
                (value,) = {each.item() for each in store.evaluate("moving").values()}
                assert len(np.unique(np.concatenate([*store.get("moving").values()]))) == 1
                seen.add(value)
            except TensorwireError as error:
                seen.add(error.code)
        return seen

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read, server) for server in (replicas.a, replicas.b)]
        try:
            for n in range(40):
                writer.put("moving", {name: np.full(30_000 + n, n) for name in "xy"}, program)
                if n % 8 == 7:
                    writer.delete("moving")
        finally:
            stop.set()
        seen = set.union(*[each.result() for each in readers]) - {"NOT_FOUND"}
    assert len(seen) > 1
    assert seen <= set(range(40))


def test_rows_from_every_worker_are_all_kept_and_seen_whole(replicas):
    """Each write moves an amount between two rows, and adds enough to cause compactions."""
    table = {"ids": np.arange(6), "x": np.zeros((6, 256), np.float32)}
    replicas.store(replicas.a).put("ledger", table, "x.sum(), len(x) - len(ids)", key="ids")

    def write(number, server):
        store, pair = replicas.store(server), [2 * number, 2 * number + 1]
        for n in range(1, 13):
            added = 1000 * (number + 1) + 50 * n + np.arange(50)
            amounts = np.float32([n, -n, *[0] * 50])[:, None].repeat(256, axis=1)
            upsert = {"ids": np.r_[pair, added], "x": amounts}
            assert store.rows("ledger", upsert, (added - 50)[:10])["inserted"] == 50
            assert [*store.evaluate("ledger").values()] == [0, 0]

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3), (replicas.a, replicas.a, replicas.b)))
    ids, x = replicas.store(replicas.b).get("ledger").values()
    assert len(set(ids)) == len(ids) == 6 + 3 * (12 * 50 - 11 * 10)
    assert x[np.argsort(ids)[:6], 0].tolist() == [12, -12] * 3
    replicas.store(replicas.b).delete("ledger")


def test_an_abandoned_upload_leaves_nothing(replicas):
    file, before = npy_bytes(np.zeros(400_000)), replicas.place.paths()
    with replicas.b.connect() as client:
        client.sendall(put_head("abandoned", len(file)) + file[:2_000_000])
        wait_until(lambda: sum(path.stat().st_size for path in replicas.drafts()) > 1_000_000)
    wait_until(lambda: not replicas.drafts())
    assert replicas.place.paths() == before
    operator = replicas.http(replicas.b, "operator")
    wait_until(lambda: "tensorwire_reserved_bytes 0.0" in operator.get("/metrics").text)


def test_the_quota(replicas):
    store, third = replicas.store(replicas.b, "tight"), np.zeros(QUOTA // 3, np.uint8)
    store.put("one", third)
    store.put("two", {"x": third})
    with refused("STORE_FULL", "MAX_STORE_BYTES", limit=QUOTA):
        store.update("two", "x = concatenate([x, x])")
    with replicas.a.connect() as client:
        client.sendall(put_head("three", third.size + 128, "tight"))
        assert_problem(read_reply(client), 507, "STORE_FULL")
    with replicas.a.connect() as client:
        client.sendall(
            put_head("three", None, "tight")[:-2] + b"Transfer-Encoding: chunked\r\n\r\n"
        )
        client.sendall(b"%x\r\n%b\r\n" % (third.size, third.tobytes()))
        assert_problem(read_reply(client), 507, "STORE_FULL")
    assert store.get("two")["x"].shape == third.shape
    # A replacement needs no room beside what it replaces, and another space has its own.
    store.put("one", third + 1)
    replicas.store(replicas.b, "other").put("three", third)
    store.delete("two")
    store.put("three", third)
    wait_until(lambda: not replicas.drafts())


def test_a_disk_that_takes_no_more(replicas):
    store, pid = replicas.store(replicas.b), replicas.b.process.pid
    version = store.put("squeezed", {"x": np.ones(3)})["version"]
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with refused("STORE_FULL", "disk"):
            store.put("squeezed", {"x": np.ones(20_000)})
        with refused("STORE_FULL", "disk"):
            store.update("squeezed", "x = ones(20_000)")
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    assert store.describe("squeezed")["version"] == version
    wait_until(lambda: not replicas.drafts())


def flipped(file, position):
    return file[:position] + bytes([file[position] ^ 1]) + file[position + 1 :]


def test_a_flipped_byte_or_a_cut_is_never_used(replicas):
    store = replicas.store(replicas.b)
    store.put("hurt", {"x": np.arange(12.0)}, "x.sum()")
    assert store.evaluate("hurt") == {"result": 66}
    file = replicas.place.read("main/hurt.safetensors")
    harmed = [flipped(file, position) for position in range(0, len(file), 5)]
    harmed += [file[:length] for length in (0, 4, 100, len(file) - 1)] + [file + b"\0"]
    for content in harmed:
        replicas.place.write("main/hurt.safetensors", content)
        assert_problem(
            replicas.b.http.post("/v1/store/hurt/evaluate"), 500, "STORE_DAMAGED", "'hurt'"
        )
    for use in (store.get, store.describe, lambda name: store.update(name, "x += 1")):
        with refused("STORE_DAMAGED"):
            use("hurt")
    # The last harm left the program readable, but nothing of a damaged entry is trusted.
    assert store.put("hurt", {"x": np.ones(2)})["program"] is None
    store.put_program("hurt", "x.sum()")
    assert store.evaluate("hurt") == {"result": 2}
    replicas.place.write("main/hurt.safetensors", b"")
    store.delete("hurt")


def test_a_later_format_is_refused_by_name(replicas):
    store = replicas.store(replicas.b)
    store.put("later", {"x": np.ones(2)})
    file = replicas.place.read("main/later.safetensors")
    file = file.replace(b'_format":"2"', b'_format":"3"').replace(b"F64", b"Q64")
    replicas.place.write("main/later.safetensors", file)
    with refused("STORE_DAMAGED", "is in format 3"):
        store.update("later", "x += 1")
    assert replicas.place.read("main/later.safetensors") == file
    reply = replicas.b.http.put("/v1/store/restored/binary", content=file)
    assert_problem(reply, 415, "UNSUPPORTED_MEDIA_TYPE", "is in format 3")


def test_the_format_1_fixture_opens_and_runs(replicas):
    """Never rewrite this file: it stands for the entries that users have."""
    store = replicas.store(replicas.b)
    store.put("fixture", [0])
    replicas.place.write("main/fixture.safetensors", (HERE / "format-1.safetensors").read_bytes())
    assert store.describe("fixture")["inputs"] == ["q"]
    found = store.evaluate("fixture", {"q": [1, 2]})
    assert {name: array.tolist() for name, array in found.items()} == {
        "scores": [11, 2],
        "found": [2**53 + 1, 20],
        "phase": [-2 + 1j],
    }
    assert {name: array.dtype.name for name, array in store.get("fixture").items()} == {
        "vectors": "float32",
        "ids": "int64",
        "live": "bool",
        "scale": "bfloat16",
        "z": "complex128",
    }


@pytest.mark.parametrize(
    ("program", "status"),
    [
        ("x", 200),
        ("cycle = [x[1:]]\ncycle.append(cycle)\nprint(x)\nx", 200),
        ("x[int(x[0]) + len(x)]", 422),
    ],
)
def test_a_deleted_entry_is_unmapped(replicas, program, status):
    store = replicas.store(replicas.b)
    before = set(mapped_files(replicas.b))
    store.put("mapped", {"x": np.ones(20_000)})
    reply = replicas.b.http.post("/v1/store/mapped/evaluate", json={"program": program})
    assert reply.status_code == status
    lines = set(mapped_files(replicas.b)) - before
    assert {line.split()[1] for line in lines} == {"r--s"}
    store.delete("mapped")
    starts = tuple(line[:60] for line in lines)
    wait_until(lambda: not any(each.startswith(starts) for each in mapped_files(replicas.b)))


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_the_list_is_paged_in_the_order_of_names(replicas, limit):
    names, http = ["a", "a-b", "a.b", "b"], replicas.http(replicas.b, "paged")
    sizes = {n: replicas.store(replicas.a, "paged").put(n, [1])["size_bytes"] for n in names[::-1]}
    pages, after = [], ""
    while after is not None:
        page = http.get("/v1/store", params={"after": after, "limit": limit}).json()
        pages.append([(each["name"], each["size_bytes"]) for each in page["entries"]])
        after = page["next"]
    expected = sorted(sizes.items())
    assert pages == [expected[start : start + limit] for start in range(0, 4, limit)]
