"""Runs the chosen parts, prints their tables and, if asked, writes them into the docs."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from benchmarks import memory, pipeline, processes
from benchmarks.errors import BenchmarkError
from benchmarks.kernels import run as kernels
from benchmarks.kernels.cases import HEADLINE
from benchmarks.options import Options, parse
from benchmarks.report import chart, machine, page, tables
from benchmarks.served import run as served
from benchmarks.served import wrk

T = TypeVar("T")


def benchmark(options: Options) -> None:
    parts = options.parts
    if "served" in parts:
        wrk.require()
    timed = _follow(kernels.run(options), tables.kernel_line) if "kernels" in parts else []
    loaded = _follow(served.run(options), tables.served_line) if "served" in parts else []
    piped = pipeline.run(options) if "pipeline" in parts and options.wants("pipeline") else None
    grown = memory.run(options) if "memory" in parts and options.wants("memory") else None

    regions = {}
    if headline := [result for result in timed if result.case in HEADLINE]:
        regions["kernels"] = tables.kernel_table(headline)
    if more := [result for result in timed if result.case not in HEADLINE]:
        regions["more"] = tables.kernel_table(more)
    if loaded:
        regions["served"] = tables.served_table(loaded)
    if piped or grown:
        regions["other"] = tables.other_table(piped, grown)
    if not regions:
        raise BenchmarkError(f"No case's name contains {' or '.join(map(repr, options.match))}.")
    regions["machine"] = machine.describe(options.threads)
    for name, table in regions.items():
        print(f"\n## {name}\n\n{table}")

    if errors := sum(each.errors for result in loaded for each in result.figures.values()):
        raise BenchmarkError(f"{errors} requests failed or got a wrong reply.")
    if options.write:
        if not (piped and grown):
            regions.pop("other", None)
        page.rewrite(options.docs / "performance.md", regions)
        if headline and loaded:
            groups = {
                "Kernels: speed over the fastest of NumPy, PyTorch and ONNX Runtime": headline,
                "Served: requests a second over Triton's, MLServer's or FastAPI's": loaded,
            }
            drawing = chart.draw({heading: _bars(each) for heading, each in groups.items()})
            (options.docs / "performance.svg").write_text(drawing, encoding="utf-8")


def _follow(results: Iterable[T], line: Callable[[T], str]) -> list[T]:
    kept = []
    for result in results:
        print(line(result), file=sys.stderr)
        kept.append(result)
    return kept


def _bars(results: Sequence[kernels.Result | served.Result]) -> list[chart.Bar]:
    return [
        chart.Bar(tables.title(each.case.name), each.ratio, each.case.target) for each in results
    ]


if __name__ == "__main__":
    processes.run_to_end(lambda: benchmark(parse()))
