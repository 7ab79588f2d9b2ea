"""Builds a timer for each client, and has them take turns against one server.

A timer reads lines of `ELEMENTS SECONDS`. For that long it negates a `float32` vector on the
server, and it then prints the median seconds of a call. It ends if a result is wrong.
"""

import contextlib
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks import processes, servers
from benchmarks.errors import BenchmarkError
from benchmarks.options import Options
from benchmarks.report.tables import Figures, ms

SIZES = {"16 floats": 16, "16 MiB": 4 << 20}
_TIMERS = Path(__file__).with_name("timers")
_TURN_S = 0.2
# The JVM and Node compile a client as it runs, and grow their heaps for each size.
_WARM_UP_TURNS = {"JavaScript": 10, "Java": 25}


def _build(*command: object) -> None:
    try:
        subprocess.run([*map(str, command)], cwd=_TIMERS, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchmarkError(f"The clients' timers need Go, a JDK and Node.js: {error}") from None


def _commands(folder: str) -> dict[str, list[object]]:
    _build("go", "build", "-buildvcs=false", "-o", f"{folder}/timer", ".")
    sources = processes.ROOT / "java/src/main/java"
    _build("javac", "-sourcepath", sources, "-d", folder, "Timer.java")
    return {
        "Bare socket": [sys.executable, _TIMERS / "timer.py", "bare"],
        "Python": [sys.executable, _TIMERS / "timer.py", "client"],
        "JavaScript": ["node", _TIMERS / "timer.mjs"],
        "Go": [f"{folder}/timer"],
        "Java": ["java", "-cp", folder, "Timer"],
    }


def _turn(timer: subprocess.Popen[bytes], elements: int, seconds: float) -> float:
    assert timer.stdin
    assert timer.stdout
    timer.stdin.write(b"%d %f\n" % (elements, seconds))
    timer.stdin.flush()
    if not (line := timer.stdout.readline()):
        raise BenchmarkError(f"{timer.args!r} failed, or got a wrong result.")
    processes.wait_until_idle(timer.pid)
    return float(line)


def run(options: Options) -> Figures:
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        commands = _commands(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(servers.tensorwire(options.threads))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        timers = {
            name: stack.enter_context(
                processes.running([*command, server.url], processes.environment(1), **pipes)
            )
            for name, command in commands.items()
        }
        seconds = options.seconds or _TURN_S
        for elements in SIZES.values():
            for name, timer in timers.items():
                _turn(timer, elements, _WARM_UP_TURNS.get(name, 2) * seconds)
            for name in options.turns([*timers]):
                times[name, elements].append(_turn(timers[name], elements, seconds))
    rows = [[name, *(ms(median(times[name, n])) for n in SIZES.values())] for name in timers]
    return Figures(["Client", *(f"{size} each way, ms" for size in SIZES)], rows)
