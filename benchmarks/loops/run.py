"""Has the samples timed in a new process, whose BLAS is set up as for the other parts."""

import pickle
import subprocess
import sys

from benchmarks import processes
from benchmarks.errors import BenchmarkError
from benchmarks.loops.timing import Results, measure
from benchmarks.options import Options


def run(options: Options) -> Results:
    command, env = [sys.executable, "-m", __name__], processes.environment(options.threads)
    with processes.running(command, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        reply, _ = worker.communicate(pickle.dumps(options))
    if worker.returncode:
        raise BenchmarkError("The loops could not be timed.")
    return pickle.loads(reply)


if __name__ == "__main__":
    processes.run_to_end(
        lambda: pickle.dump(measure(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    )
