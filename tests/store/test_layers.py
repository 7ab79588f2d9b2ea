"""Format 2, in both back ends: what a change costs, and what readers see meanwhile."""

import asyncio
import contextlib
import itertools
import mmap
import random
import time
from asyncio import run

import numpy as np
import pytest

from tensorwire.core.snapshots import snapshot_of
from tensorwire.engine.scheduler import Scheduler
from tensorwire.engine.served_job import NotSmallError
from tensorwire.ir.tracer import Call
from tensorwire.request.sources import ArraySource
from tensorwire.serving.store_session import PinnedEntry, StoreSession
from tensorwire.store import gathering, images, reader, upkeep
from tensorwire.store.backend import Key
from tensorwire.store.entry import Entry
from tensorwire.store.layers import Layered
from tensorwire.store.recipes import OnEntry
from tensorwire.store.rows import RowsRequest, change_rows
from tests.server import wait_until
from tests.store.model import apply, columns_of, new_rows, random_write, rows_in
from tests.store.workers import NO_CONDITIONS, SPACE, workers
from tests.support import refused

KEY = Key(SPACE, "t")


class Place:
    """Starts workers that share a store, and shows its files."""

    def __init__(self, start, folder, mock):
        self._start, self._folder, self.bucket = start, folder, mock
        self._caches = (folder / str(number) for number in itertools.count())

    def worker(self, **settings):
        if self.bucket:
            return self._start(store="s3://bucket", store_cache=next(self._caches), **settings)
        return self._start(store=self._folder, **settings)

    def files(self):
        if self.bucket:
            files = {key.partition("/")[2]: body for key, body in self.bucket.objects.items()}
        else:
            files = {path.name: path.read_bytes() for path in (self._folder / SPACE).iterdir()}
        return {name: body for name, body in files.items() if name[0] != "." and len(body) != 7}

    def write(self, name, content):
        """None removes it."""
        if self.bucket:
            self.bucket.objects.pop(f"{SPACE}/{name}", None)
            self.bucket.objects |= {f"{SPACE}/{name}": content} if content else {}
        else:
            (path := self._folder / SPACE / name).unlink(missing_ok=True)
            if content:
                path.write_bytes(content)

    def bytes_written_by(self, write):
        before = self.files()
        run(write)
        return sum(len(body) for name, body in self.files().items() if before.get(name) != body)


@pytest.fixture(params=["folder", "bucket"])
def place(request, engine, tmp_path):
    mock = request.getfixturevalue("bucket") if request.param == "bucket" else None
    with workers(engine) as start:
        yield Place(start, tmp_path, mock)


def with_table(worker, count=2000):
    rows = new_rows(random.Random(0), count)
    run(apply(worker, "t", ["put", rows]))
    return rows


def write(worker, rows, kind, seed=1):
    change, after = random_write(random.Random(seed), rows, kind)
    run(apply(worker, "t", change))
    return after


def read(worker, name="t"):
    return rows_in(run(worker.read(name)).tensors)


def test_random_writes_against_a_dict(place):
    """Readers keep old versions, and a cache follows the rows that are said to have changed."""
    choose, pair = random.Random(0), (place.worker(), place.worker())
    rows, held, followed = with_table(pair[0], 600), [], None
    for _ in range(120):
        change, rows = random_write(choose, rows)
        run(apply(writer := choose.choice(pair), "t", change))
        if choose.random() < 0.5:
            run(writer.store.upkeep.compact_if_due(KEY))
        tensors = run(choose.choice(pair).read("t")).tensors
        assert rows_in(tensors) == rows
        vectors, snapshot = tensors["vectors"], snapshot_of(tensors["vectors"]).snapshot
        if followed and (changed := snapshot.rows_changed_since(followed[0])) is not None:
            same = np.setdiff1d(np.arange(len(vectors)), changed)
            assert (vectors[same, 0] == followed[1][same]).all()
        followed = snapshot, vectors[:, 0].copy()
        held = [*[each for each in held if choose.random() < 0.6], (tensors, rows)]
        assert all(rows_in(old) == old_rows for old, old_rows in held)
    orders = [run(each.read("t")).tensors["ids"].tolist() for each in (*pair, place.worker())]
    assert orders[0] == orders[1] == orders[2]
    assert len(place.files()) == 1 + len(run(pair[0].head("t")).manifest.parts)


def test_a_change_costs_its_own_size(place, monkeypatch):
    first, second = place.worker(), place.worker()
    rows, choose = with_table(first), random.Random(1)
    rows = write(first, rows, "rows")
    assert read(second) == read(first) == rows
    # No part is read again, and no image is made.
    monkeypatch.delattr(reader, "Part")
    monkeypatch.delattr(images, "_Image")
    for kind in ("rows", "tags", "update") * 2:
        change, rows = random_write(choose, rows, kind)
        assert place.bytes_written_by(apply(first, "t", change)) < 100_000
        assert read(second) == read(first) == rows


def test_a_copy_shares_its_bytes_and_outlives_its_source(place):
    first, second = place.worker(), place.worker()
    rows = write(first, with_table(first), "many rows")
    read(second)
    run(first.copy("twin", "t"))
    copied = run(second.read("twin"))
    originals = {part.origin.stamp.inode for part in run(second.read("t")).layers.values()}
    assert {part.origin.stamp.inode for part in copied.layers.values()} == originals
    run(first.delete("t"))
    assert read(place.worker(), "twin") == rows
    assert all(name.startswith("twin.") for name in place.files())


def test_writes_that_arrive_together_are_one_commit(place, monkeypatch):
    worker = place.worker()
    rows, swaps, swap = with_table(worker), [], worker.backend.swap
    monkeypatch.setattr("tensorwire.store.transaction._LONGEST_BATCH_S", 600)
    monkeypatch.setattr(worker.backend, "swap", lambda *given: swaps.append(0) or swap(*given))
    changes = [new_rows(random.Random(seed), 2) for seed in range(1, 11)]
    oldest = next(iter(rows))

    async def all_at_once():
        async with worker.store.writer.locks.hold(KEY):
            writes = [apply(worker, "t", ["rows", each, []]) for each in changes]
            writes.insert(3, apply(worker, "t", ["tags", {"not there": (0, 0)}, []]))
            writes.insert(6, apply(worker, "t", ["update", [oldest, *changes[0]], 7]))
            tasks = []
            for each in writes:
                tasks.append(asyncio.ensure_future(each))
                while len(worker.store.writer.locks._queues[KEY]) <= len(tasks):
                    await asyncio.sleep(0.001)
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert [each.code for each in run(all_at_once()) if each] == ["INVALID_REQUEST"]
    for each in changes:
        rows |= each
    rows |= {key: (7, rows[key][1]) for key in (oldest, *changes[0])}
    assert (read(place.worker()), len(swaps)) == (rows, 1)


def test_a_writer_has_its_new_version_at_hand_but_never_one_that_was_outrun(engine, tmp_path):
    with workers(engine) as start:
        worker, rival = start(store=tmp_path), start(store=tmp_path)
        own, seen = worker.store.reader, []
        own.drop_stale = lambda: None
        run(worker.put("t"))
        run(worker.increment("t"))
        assert own.at_hand(KEY).tensors["n"] == 1
        open_successor = own.open_successor

        def open_and_be_outrun(*given):
            open_successor(*given)
            seen.append(run(worker.count("t")))
            if len(seen) == 1:
                run(rival.update("t", lambda _: {"n": np.array(10)}))
                seen.append(run(worker.count("t")))

        own.open_successor = open_and_be_outrun
        run(worker.increment("t"))
        assert (seen, own.at_hand(KEY).tensors["n"]) == ([1, 10, 10], 11)


def test_a_request_that_gives_up_a_pinned_plan_keeps_its_version(engine, tmp_path):
    with workers(engine) as start:
        worker = start(store=tmp_path)
        worker.store.reader.drop_stale = lambda: None
        run(worker.put("t"))
        version = run(worker.read("t")).version
        session = StoreSession(worker.store, SPACE, NO_CONDITIONS)
        assert session.pinned_tensors([PinnedEntry(KEY, version, True, {})]) == {}
        run(worker.increment("t"))
        assert run(worker.count("t")) == 1
        count = session.bind(Call(OnEntry("n", entry="t"), {})).inputs["n"].load(None, None)
        assert (session.version_read, count) == (version, 0)


@pytest.mark.parametrize(("pages", "is_at_hand"), [(3, True), (30, False)])
def test_narrow_rows_on_many_pages_are_not_written_at_once(
    engine, tmp_path, monkeypatch, pages, is_at_hand
):
    monkeypatch.setattr(images, "_NEAR_PAGES", 10)
    ids = np.arange(40 * mmap.PAGESIZE // 8)
    with workers(engine) as start:
        worker = start(store=tmp_path)
        worker.store.reader.drop_stale = lambda: None
        run(worker.put_tensors("t", {"ids": ids, "n": 0 * ids}, key="ids"))
        for changed in (ids[:1], ids[:: mmap.PAGESIZE // 8][:pages]):
            run(worker.read("t"))
            run(worker.rows("t", {"ids": changed, "n": changed + 7}))
        assert (worker.store.reader.at_hand(KEY) is not None) == is_at_hand


@pytest.mark.parametrize(
    ("width", "program"), [(2_000_000, "ids"), (1, "ids" + "\n" * 20_000)], ids=["text", "program"]
)
def test_wide_text_or_a_long_program_makes_no_small_change(engine, width, program):
    def change(keys, program):
        ids = {"ids": Layered.of(np.array([b"a", b"b"]))}
        table = Entry.of("t", ids, {"key": "ids", "program": program})
        with contextlib.closing(Scheduler(engine, 60)) as scheduler:
            job = scheduler.new_job(lambda: False)
            job.small = True
            job.check = lambda: None
            return change_rows(job, table, RowsRequest({}, ArraySource(keys, "")))

    assert change(np.array([b"a"]), "ids").deleted == 1
    with pytest.raises(NotSmallError):
        change(np.array([b"a" * width]), program)


def test_writes_to_a_busy_entry_wait_for_one_another(engine, tmp_path, monkeypatch):
    monkeypatch.setattr("tensorwire.store.transaction._LONGEST_BATCH_S", 600)
    monkeypatch.setattr(gathering, "_LONGEST_WAIT_S", 600)

    async def one_after_another(worker):
        worker.store.reader.drop_stale = lambda: None
        await worker.put("t")
        # Nobody reads it, so these do not wait.
        await worker.increment("t")
        assert [await worker.count("t") for _ in range(4)] == [1] * 4
        await worker.increment("t")
        writer, waiting = worker.store.writer, []
        for count in (1, 2):
            waiting.append(asyncio.ensure_future(worker.increment("t")))
            while KEY not in writer._batches or writer._batches[KEY].writes < count:
                await asyncio.sleep(0.001)
            assert (await worker.count("t"), any(each.done() for each in waiting)) == (2, False)
        await asyncio.gather(*waiting, worker.increment("t"))
        return await worker.count("t")

    with workers(engine) as start:
        assert run(one_after_another(start(store=tmp_path))) == 5


def test_readers_that_wait_for_a_version_open_it_once_and_none_gets_an_older(place, monkeypatch):
    writer, worker = place.worker(), place.worker()
    run(writer.put("t"))
    mapped, opened, late = worker.store.reader.mapped, [], []

    async def overtaken(version):
        opened.append(version)
        if len(opened) == 1:
            await writer.increment("t")
            late.extend(asyncio.ensure_future(worker.count("t")) for _ in range(5))
            await asyncio.sleep(0)
        return await mapped(version)

    async def crowd():
        return await worker.count("t"), await asyncio.gather(*late)

    monkeypatch.setattr(worker.store.reader, "mapped", overtaken)
    assert run(crowd()) == (0, [1] * 5)
    # In a bucket each asks for itself, since waiting would add a round trip.
    assert len(opened) == (6 if place.bucket else 2)


def test_writes_go_on_during_a_compaction_and_no_reader_waits_for_it(place, monkeypatch):
    compactor, other = place.worker(), place.worker()
    rows, stage = write(other, with_table(other), "many rows"), compactor.backend.stage

    async def stage_and_be_overtaken(*given):
        nonlocal rows
        staged = await stage(*given)
        for kind in ("many rows", "rows"):
            change, rows = random_write(random.Random(kind), rows, kind)
            await apply(other, "t", change)
        return staged

    monkeypatch.setattr(compactor.backend, "stage", stage_and_be_overtaken)
    monkeypatch.setattr(other.store.reader, "drop_stale", lambda: None)
    swap = compactor.backend.swap

    async def swap_after_a_read(*given):
        versions.append((await other.read("t")).version)
        return await swap(*given)

    versions = []
    monkeypatch.setattr(compactor.backend, "swap", swap_after_a_read)
    run(compactor.compact("t"))
    merged, _later = run(compactor.head("t")).manifest.layers
    with monkeypatch.context() as patch:
        patch.setattr(other.store.reader, "_prefetch", lambda *_: None)
        entry = run(other.read("t"))
    assert merged.checksum not in entry.layers
    assert ([entry.version], rows_in(entry.tensors)) == (versions, rows)
    assert read(place.worker()) == rows


def test_a_deleted_row_leaves_the_store_by_itself(place, monkeypatch):
    worker = place.worker()
    rows = with_table(worker) | {"secret": (123_456, 0)}
    run(apply(worker, "t", ["put", rows]))
    run(worker.rows("t", delete=np.array([b"secret"])))
    traces = b"secret", np.float32([123_456] * 8).tobytes()
    for wait_s, count in ((3600, 2), (0, 0)):
        monkeypatch.setattr(upkeep, "_LONGEST_UNTIDY_S", wait_s)
        worker.store.upkeep._seen.clear()
        run(worker.store.upkeep.survey())
        assert sum(trace in body for body in place.files().values() for trace in traces) == count
    assert len(read(worker)) == len(rows) - 1


def test_a_table_is_not_compacted_again_for_writes_that_leave_its_rows_alone(place, monkeypatch):
    worker, tensors = place.worker(), columns_of(rows := new_rows(random.Random(0), 2000))
    run(worker.put_tensors("t", tensors | {"n": np.array(0)}, key="ids", columns=[*tensors]))
    write(worker, rows, "rows")
    run(worker.increment("t"))
    monkeypatch.setattr(upkeep, "_LONGEST_UNTIDY_S", 0)
    stage, staged = worker.backend.stage, []

    async def stage_and_be_overtaken(*given):
        staged.append(await stage(*given))
        await worker.increment("t")
        return staged[-1]

    monkeypatch.setattr(worker.backend, "stage", stage_and_be_overtaken)
    for _ in range(3):
        run(worker.store.upkeep.survey())
        run(worker.increment("t"))
    assert (len(staged), run(worker.count("t"))) == (1, 5)
    run(worker.rows("t", delete=tensors["ids"][-1:]))
    run(worker.store.upkeep.survey())
    assert len(staged) == 2


@pytest.mark.parametrize("place", ["bucket"], indirect=True)
def test_an_idle_replica_drops_its_copies_of_what_has_left_the_store(place):
    writer, idle = place.worker(), place.worker()
    rows = with_table(writer) | {"secret": (0, 0)}
    for name in ("t", "gone"):
        run(apply(writer, name, ["put", rows]))
    run(writer.put("kept", 200_000))
    kept = [run(idle.read(name)).layers for name in ("t", "gone", "kept")][-1]
    run(writer.rows("t", delete=np.array([b"secret"])))
    run(writer.compact("t"))
    run(writer.delete("gone"))
    run(idle.store.upkeep.survey())
    copies = map(str, idle.backend.local.glob("*.safetensors"))
    assert [*copies] == [part.origin.path for part in kept.values()]


def test_waste_is_compacted_in_the_background(place):
    worker = place.worker()
    del worker.store.upkeep.note_commit
    rows = with_table(worker, 600)
    for seed in range(1, 6):
        rows = write(worker, rows, "many rows", seed)
    wait_until(lambda: len(run(worker.head("t")).manifest.layers) <= 2)
    assert read(worker) == rows


def test_waste_never_takes_a_table_past_its_quota(place):
    quota = 2_250_000
    worker = place.worker(max_store_bytes=quota)
    rows = with_table(worker)
    for stamp in range(4):
        changed = dict.fromkeys([*rows][150 * stamp :][:150], (stamp, 0))
        run(apply(worker, "t", ["rows", changed, []]))
        rows |= changed
        assert sum(map(len, place.files().values())) <= quota
    with refused("STORE_FULL"):
        run(apply(worker, "t", ["rows", new_rows(random.Random(1), 300), []]))
    assert read(worker) == rows
    assert len(place.files()) == 1 + len(run(worker.head("t")).manifest.parts)


@pytest.mark.parametrize("exists", [False, True])
def test_a_sweep_never_takes_a_part_that_a_slow_writer_then_names(place, monkeypatch, exists):
    slow, sweeper = place.worker(), place.worker()
    with_table(slow) if exists else run(slow.put("other"))
    place.write(stray := f"t.{'0' * 32}.part", b"of a writer that died")
    monkeypatch.setattr(upkeep, "_STRAY_AFTER_S", -1e12)
    swap, sweeps = slow.backend.swap, [sweeper.store.upkeep.survey]

    async def swap_after_a_sweep(*given):
        while sweeps:
            await sweeps.pop()()
        return await swap(*given)

    monkeypatch.setattr(slow.backend, "swap", swap_after_a_sweep)
    rows = write(slow, {}, "put")
    assert read(place.worker()) == rows
    assert stray not in place.files()


def test_a_damaged_or_missing_part_is_an_error(place):
    rows = write(writer := place.worker(), with_table(writer), "many rows")
    parts = {name: body for name, body in place.files().items() if name.endswith(".part")}
    for (name, body), other in zip(parts.items(), [*parts.values()][::-1], strict=True):
        for harmed in (body[:-1] + bytes([body[-1] ^ 1]), body[:-1], other, None):
            place.write(name, harmed)
            with refused("STORE_DAMAGED"):
                read(place.worker())
        place.write(name, body)
    assert read(place.worker()) == rows
    place.write("t.safetensors", b"no head at all")
    run(writer.delete("t"))
    assert place.files() == {}


def test_receipts_outlast_their_entry_until_they_expire(place, monkeypatch):
    first, second, expires = place.worker(), place.worker(), time.time() + 900

    async def add(transaction):
        transaction.add_receipt(str(number), "x" * 3000, expires)

    async def found(transaction):
        return sum([await transaction.receipt(str(each)) is not None for each in range(61)])

    with_table(first, 200)
    for number in range(60):  # noqa: B007
        run(first.transact("t", add))
    assert run(first.head("t")).nbytes < 20_000
    run(second.copy("twin", "t"))
    assert run(second.transact("twin", found)) == 0
    for change in (second.delete("twin"), second.put("t", key=None), second.delete("t")):
        run(change)
        assert run(first.transact("t", found)) == 60
    assert 1 < len(place.files()) < 6
    assert (run(first.read("t")), run(first.store.lister.listing(SPACE)).heads) == (None, [])
    monkeypatch.setattr(time, "time", lambda: expires + 1)
    assert run(first.transact("t", found)) == 0
    run(first.store.upkeep.survey())
    assert place.files() == {}


def test_a_long_program_is_not_written_again_with_each_row(place):
    worker, program = place.worker(), "ids  # " + "x" * 200_000
    rows = new_rows(random.Random(0), 2000)
    run(worker.put_tensors("t", columns_of(rows), key="ids", program=program))
    assert place.bytes_written_by(apply(worker, "t", ["update", [*rows][:1], 1])) < 10_000
    assert run(place.worker().read("t")).program == program


def test_a_crowd_of_writes_of_which_some_are_cancelled(place):
    """Each adds a key of its own. One that was cancelled is there whole, or not at all."""
    pair, choose = (place.worker(), place.worker()), random.Random(0)
    rows = with_table(pair[0], 300)
    changes = [
        new_rows(random.Random(seed), choose.choice([1, 1, 1, 140])) for seed in range(1, 61)
    ]

    async def crowd():
        writes = [apply(choose.choice(pair), "t", ["rows", each, []]) for each in changes]
        tasks = [*map(asyncio.ensure_future, writes)]
        compactions = asyncio.gather(*[each.compact("t") for each in pair], return_exceptions=True)
        for task in tasks[::7]:
            await asyncio.sleep(choose.random() / 100)
            task.cancel()
        await compactions
        return await asyncio.gather(*tasks, return_exceptions=True)

    outcomes = run(crowd())
    found = read(place.worker())
    for change, outcome in zip(changes, outcomes, strict=True):
        is_there = change.items() <= found.items()
        assert is_there or (outcome is not None and change.keys().isdisjoint(found))
        assert not isinstance(outcome, Exception) or outcome.code == "WRITE_UNCERTAIN"
    assert rows.items() <= found.items()
    assert [each.store.writer._batches for each in pair] == [{}, {}]
