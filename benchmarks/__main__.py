"""Runs the chosen parts, prints their tables and, if asked, writes them into the docs."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from benchmarks import files, first_run, libraries, memory, pipeline, processes, store, store_rows
from benchmarks.clients import run as clients
from benchmarks.errors import BenchmarkError
from benchmarks.kernels import run as kernels
from benchmarks.kernels.groups import GROUPS
from benchmarks.loops import run as loops
from benchmarks.options import Options, parse
from benchmarks.report import chart, loop_tables, machine, page, tables
from benchmarks.search import run as search
from benchmarks.served import run as served
from benchmarks.served import wrk
from benchmarks.sweep import run as sweep

T = TypeVar("T")

_CHARTED = {
    "programs": "Programs: speed over the fastest of NumPy, PyTorch and JAX",
    "kernels": "The five core ops: speed over the fastest of NumPy, PyTorch and ONNX Runtime",
    "ops": "Other ops: speed over the faster of NumPy and PyTorch",
    "served": "Served: requests a second over Triton's, MLServer's or FastAPI's",
}


def benchmark(options: Options) -> None:
    parts = options.parts
    if "served" in parts:
        wrk.require()
    regions: dict[str, tables.Figures] = {}
    bars: dict[str, list[chart.Bar]] = {}
    for group in GROUPS:
        timed = (
            _follow(kernels.run(group, options), tables.kernel_line) if group.part in parts else []
        )
        if timed:
            regions[group.name] = tables.kernel_table(group, timed)
            bars[group.name] = _bars(timed)
    if "sweep" in parts:
        regions |= sweep.regions(options)
    if "first-run" in parts and (first_runs := [*first_run.run(options)]):
        regions["first-run"] = tables.first_run_table(first_runs)
    if "loops" in parts:
        regions |= loop_tables.regions(loops.run(options))
    if "libraries" in parts:
        regions |= libraries.regions(options)
    loaded = _follow(served.run(options), tables.served_line) if "served" in parts else []
    if loaded:
        regions["served"] = tables.served_table(loaded)
        bars["served"] = _bars(loaded)
    piped = pipeline.run(options) if "pipeline" in parts and options.wants("pipeline") else None
    grown = memory.run(options) if "memory" in parts and options.wants("memory") else None
    if piped or grown:
        regions["other"] = tables.other_table(piped, grown)
    if "files" in parts and (decoded := files.run(options)):
        regions["files"] = decoded
    if "store" in parts and (stored := store.run(options)):
        regions["store"] = stored
    if "store" in parts and (changed := store_rows.run(options)):
        regions["store-rows"] = changed
    for part in search.PARTS:
        if part in parts and options.wants(part):
            regions[part] = search.run(part, options)
    if "clients" in parts and options.wants("clients"):
        regions["clients"] = clients.run(options)
    if not regions:
        raise BenchmarkError(f"No case's name contains {' or '.join(map(repr, options.match))}.")

    for name, figures in regions.items():
        print(f"\n## {name}\n\n{figures.for_terminal()}")
    print(f"\n## machine\n\n{machine.describe(options.threads)}")
    if errors := sum(each.errors for result in loaded for each in result.figures.values()):
        raise BenchmarkError(f"{errors} requests failed or got a wrong reply.")
    if options.write:
        if not (piped and grown):
            regions.pop("other", None)
        _write(options, regions, bars)


def _write(
    options: Options, regions: dict[str, tables.Figures], bars: dict[str, list[chart.Bar]]
) -> None:
    written = {name: figures.for_docs() for name, figures in regions.items()}
    # These can be timed without the peers, whose versions this table would then lose.
    if not {*options.parts} <= {"sweep", "loops", "libraries", "files", "clients"}:
        written["machine"] = machine.describe(options.threads)
    page.rewrite(options.docs / "performance.md", written)
    if bars.keys() >= _CHARTED.keys():
        drawing = chart.draw({heading: bars[name] for name, heading in _CHARTED.items()})
        (options.docs / "performance.svg").write_text(drawing, encoding="utf-8")


def _follow(results: Iterable[T], line: Callable[[T], str]) -> list[T]:
    kept = []
    for result in results:
        print(line(result), file=sys.stderr)
        kept.append(result)
    return kept


def _bars(results: Sequence[kernels.Result | served.Result]) -> list[chart.Bar]:
    return [chart.Bar(tables.title(each.case.name), each.ratio) for each in results]


if __name__ == "__main__":
    processes.run_to_end(lambda: benchmark(parse()))
