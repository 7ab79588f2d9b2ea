"""The results as Markdown, padded so that it reads in a terminal too."""

import re
from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks import memory, pipeline
from benchmarks.kernels import run as kernels
from benchmarks.kernels.cases import HEADLINE, MEAN_TARGET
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


def title(name: str) -> str:
    return re.sub(r"(?<=\d)x(?=\d)", "×", name)


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}×"


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _ms(seconds: float | None) -> str:
    return "" if seconds is None else _number(seconds * 1e3)


def _share(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.0%}"


def _verdict(target: str, met: bool) -> str:
    return f"{target} {'met' if met else '**missed**'}"


def _at_least(ratio: float | None, target: float) -> list[str]:
    return [times(ratio), "" if ratio is None else _verdict(f"{target:g}×", ratio >= target)]


def kernel_table(results: Sequence[kernels.Result]) -> str:
    names = (OURS, *kernels.PEERS)
    header = ["Case (ms)", *map(LABELS.get, names), "Ratio", "Target", "Copy", "Of copy's speed"]
    rows = [
        [
            title(result.case.name),
            *(_ms(result.seconds.get(name)) for name in names),
            *_at_least(result.ratio, result.case.target),
            _ms(result.seconds.get("copy")),
            _share(result.share_of_copy),
        ]
        for result in results
    ]
    ratios = [result.ratio for result in results if result.ratio is not None]
    if len(ratios) > 1:
        mean = geometric_mean(ratios)
        whole = tuple(result.case for result in results) == HEADLINE
        cells = _at_least(mean, MEAN_TARGET) if whole else [times(mean), ""]
        rows.append([f"Geometric mean of {len(ratios)}", *[""] * len(names), *cells, "", ""])
    return table(header, rows)


def kernel_line(result: kernels.Result) -> str:
    each = (
        f"{name} {_ms(seconds)} ms ({result.formulations[name]})"
        for name, seconds in result.seconds.items()
    )
    return f"{result.case.name}: {', '.join(each)}"


def served_table(results: Sequence[served.Result]) -> str:
    header = ["Request", "Server", "A second", "p50 ms", "p99 ms", "Peak MB", "Errors"]
    header += ["Ratio", "Target", "Of echo"]
    rows = []
    for result in results:
        case = result.case
        for name, figures in result.figures.items():
            ours = name == OURS
            verdict = [*_at_least(result.ratio, case.target), _share(result.share_of_echo)]
            rows.append(
                [
                    f"{title(case.name)}, {case.connections} connections" if ours else "",
                    LABELS[name] + " (not in the ratio)" * (name in case.onlookers),
                    _number(figures.per_second),
                    _ms(figures.p50),
                    _ms(figures.p99),
                    f"{figures.peak_bytes / 1e6:,.0f}",
                    str(figures.errors),
                    *(verdict if ours else [""] * len(verdict)),
                ]
            )
    return table(header, rows, text_columns=2)


def served_line(result: served.Result) -> str:
    each = (f"{name} {_number(figures.per_second)}/s" for name, figures in result.figures.items())
    return f"{result.case.name}: {', '.join(each)}"


def other_table(piped: pipeline.Result | None, grown: memory.Result | None) -> str:
    rows = []
    if piped:
        rows.append(
            [
                f"Normalise {pipeline.COUNT} images of {pipeline.SIDE}×{pipeline.SIDE}",
                f"{_ms(piped.pipeline_s)} ms as one pipeline",
                f"{_ms(piped.separate_s)} ms as separate calls",
                *_at_least(piped.ratio, pipeline.TARGET),
            ]
        )
    if grown:
        rows.append(
            [
                "Peak memory of one binary transpose",
                f"grows by {grown.growth_bytes / 1e6:.0f} MB",
                f"{grown.tensor_bytes / 1e6:.0f} MB of input and output",
                times(grown.ratio),
                _verdict(f"at most {memory.TARGET}×", grown.ratio <= memory.TARGET),
            ]
        )
    return table(["Job", "Measured", "Against", "Ratio", "Target"], rows, text_columns=3)
