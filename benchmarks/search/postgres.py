"""pgvector's exact search, in a PostgreSQL of its own that pgbench loads over a Unix socket."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import processes
from benchmarks.errors import BenchmarkError
from benchmarks.search import table

_QUERIES = 4096
_SEARCH = (
    f"SELECT id FROM docs ORDER BY v <#> (SELECT v FROM queries WHERE id = {{}}) LIMIT {table.BEST}"
)
# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None
_START_S = 60
# A row of COPY's binary format: a bigint and a vector, each after its length in bytes.
_ROW = np.dtype(
    [
        *[("fields", ">i2"), ("id_bytes", ">i4"), ("id", ">i8")],
        *[("vector_bytes", ">i4"), ("width", ">i2"), ("unused", ">i2"), ("v", ">f4", table.WIDTH)],
    ]
)


def find_programs() -> Path | None:
    """The folder of a PostgreSQL that has pgvector: `make bench`'s own, or the system's."""
    own = processes.ROOT / ".venv-bench-postgres/bin/pg_config"
    if not (pg_config := shutil.which(own) or shutil.which("pg_config")):
        return None
    folders = subprocess.check_output([pg_config, "--bindir", "--sharedir"], text=True)
    programs, shared = map(Path, folders.splitlines())
    return programs if (shared / "extension/vector.control").exists() else None


class Postgres:
    def __init__(self, programs: Path, folder: Path, vectors: np.ndarray) -> None:
        self._programs, self._folder, self._vectors = programs, folder, vectors
        self._address = [f"--host={folder}", "--username=bench"]
        self._queries = np.random.default_rng(3).standard_normal(
            (_QUERIES, table.WIDTH), np.float32
        )
        self._turns = 0

    def _run(self, program: str, *arguments: object, given: bytes | None = None) -> str:
        command = [self._programs / program, *self._address, *map(str, arguments)]
        done = subprocess.run(command, input=given, capture_output=True, check=False)
        if done.returncode:
            raise BenchmarkError(f"{program} failed: {done.stderr.decode()}")
        return done.stdout.decode()

    def _sql(self, *statements: str, given: bytes | None = None) -> str:
        commands = [f"--command={statement}" for statement in statements]
        return self._run(
            "psql", "-XAt1", "--set=ON_ERROR_STOP=1", *commands, "postgres", given=given
        )

    def wait_until_ready(self) -> None:
        ends = time.monotonic() + _START_S
        while subprocess.call([self._programs / "pg_isready", "--quiet", *self._address]):
            if time.monotonic() > ends:
                raise BenchmarkError("PostgreSQL did not start.")
            time.sleep(0.1)

    def fill(self) -> None:
        self._sql("CREATE EXTENSION vector")
        for name, vectors in (("docs", self._vectors), ("queries", self._queries)):
            rows = np.zeros(len(vectors), _ROW)
            rows["fields"], rows["id_bytes"], rows["vector_bytes"] = 2, 8, 4 + 4 * table.WIDTH
            rows["id"], rows["width"], rows["v"] = np.arange(len(rows)), table.WIDTH, vectors
            create = (
                f"CREATE UNLOGGED TABLE {name} (id bigint PRIMARY KEY, v vector({table.WIDTH}))"
            )
            given = b"".join([b"PGCOPY\n\xff\r\n\0", bytes(8), rows.data, b"\xff\xff"])
            copy = f"COPY {name} FROM STDIN (FORMAT binary, FREEZE)"
            self._sql(create, copy, f"ANALYZE {name}", given=given)
        (self._folder / "search.sql").write_text(
            f"\\set n random(0, {_QUERIES - 1})\n{_SEARCH.format(':n')};\n"
        )

    def turn(self, connections: int, seconds: int) -> float:
        self._turns += 1
        found = [int(row) for row in self._sql(_SEARCH.format(self._turns)).split()]
        table.check("pgvector", self._vectors, self._queries[[self._turns]], [found])
        flags = [f"--client={connections}", f"--time={seconds}", "--protocol=prepared"]
        script = f"--file={self._folder / 'search.sql'}"
        report = self._run("pgbench", "--no-vacuum", *flags, script, "postgres")
        return float(re.findall(r"tps = ([\d.]+)", report)[0])


@contextlib.contextmanager
def serving(programs: Path, vectors: np.ndarray, threads: int) -> Iterator[Postgres]:
    """The table fits its buffers, and one query may use all the threads."""
    settings = {
        "listen_addresses": "",
        "shared_buffers": f"{(vectors.nbytes >> 20) * 5 // 4 + 128}MB",
        "max_parallel_workers_per_gather": threads - 1,
        "jit": "off",
        "fsync": "off",
    }
    with tempfile.TemporaryDirectory() as name:
        if _USER:
            shutil.chown(name, _USER)
        quietly = {"user": _USER, "cwd": name, "stdout": subprocess.DEVNULL}
        data = f"{name}/data"
        initdb = [programs / "initdb", "--no-sync", "--auth=trust", "--username=bench", data]
        subprocess.run(initdb, check=True, user=_USER, cwd=name, stdout=subprocess.DEVNULL)
        flags = [f"--{setting}={value}" for setting, value in settings.items()]
        command = [programs / "postgres", "-D", data, "-k", name, *flags]
        with processes.running(
            command, processes.environment(1), stderr=subprocess.DEVNULL, **quietly
        ):
            postgres = Postgres(programs, Path(name), vectors)
            postgres.wait_until_ready()
            postgres.fill()
            yield postgres
