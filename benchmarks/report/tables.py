"""The results as Markdown, padded so that it reads in a terminal too."""

import re
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks import first_run, memory, pipeline
from benchmarks.kernels import run as kernels
from benchmarks.kernels.groups import Group, Target
from benchmarks.options import LABELS, OURS
from benchmarks.served import run as served


def table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """The first `text_columns` are aligned left and the rest right."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (width - 1) + "-:"[at >= text_columns] for at, width in enumerate(widths)]
    lines = []
    for row in (header, rule, *rows):
        cells = [
            cell.ljust(widths[at]) if at < text_columns else cell.rjust(widths[at])
            for at, cell in enumerate(row)
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


class Figures(NamedTuple):
    """A table whose column of targets is for the terminal only."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1

    def for_terminal(self) -> str:
        return table(*self)

    def for_docs(self) -> str:
        kept = [at for at, heading in enumerate(self.header) if heading != "Target"]
        header, *rows = ([row[at] for at in kept] for row in (self.header, *self.rows))
        return table(header, rows, self.text_columns)


def title(name: str) -> str:
    return re.sub(r"(?<=\d)x(?=\d)", "×", name)


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}×"


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def ms(seconds: float | None) -> str:
    return "" if seconds is None else _number(seconds * 1e3)


def _share(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.0%}"


def verdict(target: str, met: bool) -> str:
    return f"{target} {'met' if met else '**missed**'}"


def at_least(ratio: float | None, floor: float | None, aim: float | None = None) -> list[str]:
    if ratio is None or floor is None:
        return [times(ratio), ""]
    judged = verdict(f"{floor:g}×", ratio >= floor)
    if aim is not None:
        judged += f", aim {aim:g}× {'met' if ratio >= aim else 'not met'}"
    return [times(ratio), judged]


def kernel_table(group: Group, results: Sequence[kernels.Result]) -> Figures:
    names = (OURS, *group.peers)
    header = ["Case (ms)", *map(LABELS.get, names), "Ratio", "Target"]
    copied = any("copy" in result.seconds for result in results)
    if copied:
        header += ["Copy", "Of copy's speed"]
    rows = []
    for result in results:
        row = [title(result.case.name), *(ms(result.seconds.get(name)) for name in names)]
        row += at_least(result.ratio, *(group.each or Target(result.case.target)))
        if copied:
            row += [ms(result.seconds.get("copy")), _share(result.share_of_copy)]
        rows.append(row)
    ratios = [result.ratio for result in results if result.ratio is not None]
    if len(ratios) > 1:
        target = group.mean if group.mean and len(results) == len(group.cases) else [None]
        row = [f"Geometric mean of {len(ratios)}", *[""] * len(names)]
        row += at_least(geometric_mean(ratios), *target)
        rows.append(row + [""] * (len(header) - len(row)))
    return Figures(header, rows)


def first_run_table(results: Sequence[first_run.Result]) -> Figures:
    bound = f"at most {ms(first_run.TARGET_S)}"
    rows = [
        [
            title(result.name),
            *map(ms, (result.first_s, result.second_s, result.extra_s)),
            verdict(bound, result.extra_s <= first_run.TARGET_S),
        ]
        for result in results
    ]
    return Figures(["Program (ms)", "First run", "Second run", "Difference", "Target"], rows)


def kernel_line(result: kernels.Result) -> str:
    each = (
        f"{name} {ms(seconds)} ms ({result.formulations[name]})"
        for name, seconds in result.seconds.items()
    )
    return f"{result.case.name}: {', '.join(each)}"


def served_table(results: Sequence[served.Result]) -> Figures:
    header = ["Request", "Server", "A second", "p50 ms", "p99 ms", "Peak MB", "Errors"]
    header += ["Ratio", "Target", "Of echo"]
    rows = []
    for result in results:
        case = result.case
        for name, figures in result.figures.items():
            ours = name == OURS
            judged = [*at_least(result.ratio, case.target), _share(result.share_of_echo)]
            rows.append(
                [
                    f"{title(case.name)}, {case.connections} connections" if ours else "",
                    LABELS[name] + " (not in the ratio)" * (name in case.onlookers),
                    _number(figures.per_second),
                    ms(figures.p50),
                    ms(figures.p99),
                    f"{figures.peak_bytes / 1e6:,.0f}",
                    str(figures.errors),
                    *(judged if ours else [""] * len(judged)),
                ]
            )
    return Figures(header, rows, text_columns=2)


def served_line(result: served.Result) -> str:
    each = (f"{name} {_number(figures.per_second)}/s" for name, figures in result.figures.items())
    return f"{result.case.name}: {', '.join(each)}"


def other_table(piped: pipeline.Result | None, grown: memory.Result | None) -> Figures:
    rows = []
    if piped:
        rows.append(
            [
                f"Normalise {pipeline.COUNT} images of {pipeline.SIDE}×{pipeline.SIDE}",
                f"{ms(piped.pipeline_s)} ms as one pipeline",
                f"{ms(piped.separate_s)} ms as separate calls",
                *at_least(piped.ratio, pipeline.TARGET),
            ]
        )
    if grown:
        rows.append(
            [
                "Peak memory of one binary transpose",
                f"grows by {grown.growth_bytes / 1e6:.0f} MB",
                f"{grown.tensor_bytes / 1e6:.0f} MB of input and output",
                times(grown.ratio),
                verdict(f"at most {memory.TARGET}×", grown.ratio <= memory.TARGET),
            ]
        )
    return Figures(["Job", "Measured", "Against", "Ratio", "Target"], rows, text_columns=3)
