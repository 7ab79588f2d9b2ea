"""Starts contestants in a like environment, reads their memory, and always stops them."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.errors import BenchmarkError

ROOT = Path(__file__).resolve().parent.parent
_GRACE_S = 5


def run_to_end(main: Callable[[], None]) -> None:
    # Each of these must unwind the stack, which is what stops the contestants.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"The run failed. {error}")


def peer_venv(name: str) -> Path:
    venv = ROOT / f".venv-bench-{name}"
    if not (venv / "peer.stamp").exists():
        raise BenchmarkError(f"{venv.name} is not set up: run `make bench`.")
    return venv


def environment(blas_threads: int) -> dict[str, str]:
    # The OPENBLAS overrides would hold a current BLAS to an older CPU's kernels.
    dropped = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "TENSORWIRE_", "MLSERVER_", "OTEL_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    pools = {f"{pool}_NUM_THREADS": str(blas_threads) for pool in ("OMP", "OPENBLAS", "MKL")}
    quiet = {"ORT_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true"}
    return kept | pools | quiet | {"PYTHONPATH": str(ROOT)}


@contextlib.contextmanager
def running(
    command: Sequence[object], env: Mapping[str, str], **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command in its own process group, which is gone when the block ends."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=env, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            try:
                # Asked first, so that Triton removes its shared memory.
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE_S)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def ask(module: str, question: object, blas_threads: int) -> Any:
    """What a module's `answer` gives, in a new process whose BLAS is set up as the peers' are."""
    command, env = [sys.executable, "-m", module], environment(blas_threads)
    with running(command, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        reply, _ = worker.communicate(pickle.dumps(question))
    if worker.returncode:
        raise BenchmarkError(f"{module} could not time its cases.")
    return pickle.loads(reply)


def answer(function: Callable[[Any], object]) -> None:
    run_to_end(lambda: pickle.dump(function(pickle.load(sys.stdin.buffer)), sys.stdout.buffer))


def _group(leader: int) -> dict[Path, list[str]]:
    """The /proc folder of each process in a group, with its `stat` fields from the state on."""
    members = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(folder.name)) == leader:
                members[folder] = (folder / "stat").read_text().rpartition(")")[2].split()
    return members


def peak_memory(leader: int) -> int:
    """The sum of each process's highest resident size, in bytes."""
    lines = (line for each in _group(leader) for line in (each / "status").read_text().splitlines())
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM:"))


def reset_peak_memory(leader: int) -> None:
    for folder in _group(leader):
        (folder / "clear_refs").write_text("5")


def wait_until_idle(leader: int) -> None:
    """Let a group finish abandoned requests and stop spinning, so the next turn has the CPUs."""
    before = None
    for _ in range(60):
        ticks = sum(int(stat[11]) + int(stat[12]) for stat in _group(leader).values())
        if ticks == before:
            return
        before = ticks
        time.sleep(0.03)
