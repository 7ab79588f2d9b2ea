"""Has the samples timed in a new process, whose BLAS is set up as for the other parts."""

from benchmarks import processes
from benchmarks.loops.timing import Results, measure
from benchmarks.options import Options


def run(options: Options) -> Results:
    return processes.ask(__name__, options, options.threads)


if __name__ == "__main__":
    processes.answer(measure)
