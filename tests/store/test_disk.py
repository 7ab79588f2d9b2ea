"""The folder at the limits of its machine: locks, many entries, few descriptors and no room."""

import contextlib
import errno
import fcntl
import os
import resource
import stat
import subprocess
import sys
from asyncio import run
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tensorwire.client import Client
from tensorwire.client.store_messages import file_message
from tensorwire.store import locks
from tensorwire.store.folder import Folder
from tests.server import Server, wait_until
from tests.store.workers import SPACE, workers
from tests.support import assert_problem, npy_bytes, refused


@pytest.fixture
def worker(engine, tmp_path):
    with workers(engine) as start:
        yield lambda **more: start(store=tmp_path / "store", **more)


def test_machines_that_share_only_what_nfs_does_lose_no_update(worker, monkeypatch, tmp_path):
    flock = fcntl.flock

    def as_on_nfs(file, operation):
        descriptor = file if isinstance(file, int) else file.fileno()
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            return
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "not open for writing")
        flock(descriptor, operation)

    def add(machine):
        for _ in range(50):
            run(machine.increment("a"))

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    machines = [worker() for _ in range(4)]
    run(machines[0].put("a"))
    with ThreadPoolExecutor(len(machines)) as pool:
        list(pool.map(add, machines))
    assert run(machines[0].count("a")) == 200
    (abandoned := tmp_path / "store/.drafts/abandoned").touch()
    assert wait_until(lambda: not abandoned.exists())


@pytest.mark.parametrize(
    ("mount", "cause"),
    [
        ("nfs4 host:/export rw,vers=4.2,local_lock=none", None),
        ("nfs host:/export rw,vers=3,local_lock=flock", "local_lock=flock"),
        ("cifs //host/share rw,nobrl", "nobrl"),
        ("fuse.sshfs host:/ rw", "fuse.sshfs"),
    ],
)
def test_a_mount_that_shares_no_lock_is_only_read(worker, monkeypatch, tmp_path, mount, cause):
    for name in "ab":
        run(worker().put(name))
    device = tmp_path.stat().st_dev
    (mounts := tmp_path / "mounts").write_text(
        f"1 0 {os.major(device)}:{os.minor(device)} / /data rw shared:1 - {mount}\n"
        "2 0 4095:1 / /elsewhere rw - nfs host:/other rw,nolock\n"
    )
    monkeypatch.setattr(locks, "_MOUNTS", mounts)
    mounted = worker()
    for write in (mounted.increment("a"), mounted.upload("b"), mounted.delete("b")):
        with refused("STORE_UNAVAILABLE", cause) if cause else contextlib.nullcontext():
            run(write)
    assert run(mounted.count("a")) == (cause is None)


def test_a_new_entry_needs_no_scan_and_the_quota_stays_exact(worker, monkeypatch, tmp_path):
    first, second = worker(max_store_bytes=100_000), worker(max_store_bytes=100_000)
    run(first.put("a"))
    run(second.put("b"))
    with monkeypatch.context() as patch:
        patch.delattr(Folder, "_files")
        for number, each in enumerate((first, second) * 3):
            run(each.upload(f"new-{number}", 10_000))
        run(first.delete("new-1"))
        run(second.put("new-0"))
    run(second.put("last", 10_000))
    files = (tmp_path / "store" / SPACE).glob("*.safetensors")
    room = 100_000 + 10_000 - sum(each.stat().st_size for each in files)
    with refused("STORE_FULL"):
        run(first.upload("last", room + 1))
    run(first.upload("last", room))
    # What an operator removes or adds is seen too.
    (tmp_path / f"store/{SPACE}/last.safetensors").rename(aside := tmp_path / "aside")
    run(second.put("c", 20_000))
    (tmp_path / f"store/{SPACE}/last.safetensors").write_bytes(aside.read_bytes())
    with refused("STORE_FULL"):
        run(second.put("d"))


def test_mapped_entries_hold_no_descriptors(worker):
    store = worker()
    for number in range(20):
        run(store.put(f"e{number}"))
    entries = [run(store.read(f"e{number}")) for number in range(20)]
    assert not entries[0].tensors["n"].flags.writeable
    held = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    assert [path for path in held if path.endswith(".safetensors")] == []


def test_16_requests_of_100_entries_under_1024_open_files():
    with Server() as server, Client(server.url, retries=0) as client:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
        file = client.send(file_message(client.store.put("seed", np.ones(1))["name"])).tobytes()
        space = Path(f"/proc/{server.process.pid}/cwd/store/{SPACE}")
        for number in range(1600):
            (space / f"e{number}.safetensors").write_bytes(file)

        def total(first):
            loads = ", ".join(f"load('e{first + n}')" for n in range(100))
            return client.evaluate(f"concatenate([{loads}]).sum()")["result"]

        with ThreadPoolExecutor(16) as pool:
            assert list(pool.map(total, range(0, 1600, 100))) == [100] * 16


def test_a_put_straight_after_a_delete_on_a_full_disk(tmp_path):
    """Two workers, on a disk of 4 MiB that only they can see."""
    mount = f'mount -t tmpfs -o size=4m none "{tmp_path}" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run(["env", *on_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("this user may not mount a disk")
    command = [*on_small_disk, sys.executable, "-m", "tensorwire"]
    with Server(command=command, store=tmp_path, workers=2) as server:

        def call(method, path, **request):
            """On a new connection, which either worker may take."""
            headers = {"connection": "close"}
            return server.http.request(method, f"/v1/store/{path}", headers=headers, **request)

        # An upload takes twice its size until it is stored.
        file = npy_bytes(np.zeros(1_600_000, np.uint8))
        for _ in range(3):
            assert call("PUT", "big/binary?program=big.sum()", content=file).status_code == 200
            assert all(call("POST", "big/evaluate").is_success for _ in range(6))
            assert call("DELETE", "big").status_code == 204
        assert call("PUT", "big/binary", content=file).status_code == 200
        assert_problem(call("PUT", "more/binary", content=file), 507, "STORE_FULL", "disk")
