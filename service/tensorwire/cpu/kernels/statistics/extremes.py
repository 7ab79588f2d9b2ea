"""Running maxima and minima. NumPy's own loop takes several times as long."""

from numba import boolean, float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import start_of

DTYPES = (FLOAT32, FLOAT64, INT64)


@inlined
def _stays(best: float, value: float, largest: bool) -> bool:
    return (best >= value if largest else best <= value) or best != best


@inlined
def _better(best: float, value: float, largest: bool) -> float:
    return best if _stays(best, value, largest) else value


@kernel(
    *[
        (writes(kind, 3), reads(kind, 3), boolean, *[int64] * 6)
        for kind in (float32, float64, int64)
    ]
)
def carry(
    out: Array,
    x: Array,
    largest: bool,
    first_row: int,
    row_end: int,
    first_step: int,
    step_end: int,
    first_line: int,
    line_end: int,
) -> None:
    """Fills a box of `[rows, steps, lines]`. The steps before it have been filled."""
    _, length, lines = x.shape
    for row in range(first_row, row_end):
        start = (row * length + first_step) * lines + first_line
        target, source = start_of(out) + start, start_of(x) + start
        before = target + (-lines) if first_step else source
        if lines == 1:
            best, step, count = before[0], 0, step_end - first_step
            while step < count:
                target[step] = best = _better(best, source[step], largest)
                step += 1
                # The best seldom changes, and here no step waits for the one before.
                while step < count and _stays(best, source[step], largest):
                    target[step] = best
                    step += 1
            continue
        for _ in range(first_step, step_end):
            for line in range(line_end - first_line):
                target[line] = _better(before[line], source[line], largest)
            before, target, source = target, target + lines, source + lines
