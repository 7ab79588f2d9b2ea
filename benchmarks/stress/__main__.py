"""Runs the chosen parts on loopback, and fails if any bound is broken."""

import argparse

from benchmarks import processes
from benchmarks.errors import BenchmarkError
from benchmarks.report import page, tables
from benchmarks.stress import (
    endurance,
    neighbours,
    overload,
    programs,
    refusals,
    retention,
    scaling,
    stalls,
    start,
)
from tensorwire.core import machine

_PARTS = {
    "overload": overload,
    "refusals": refusals,
    "stalls": stalls,
    "neighbours": neighbours,
    "retention": retention,
    "endurance": endurance,
    "programs": programs,
    "scaling": scaling,
    "start": start,
}


def stress() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stress")
    parser.add_argument("--only", choices=_PARTS, help="run one part")
    parser.add_argument("--write", action="store_true", help="rewrite docs/operations.md's table")
    given = parser.parse_args()
    if given.only and given.write:
        parser.error("--write needs the whole table: leave out --only")
    findings = []
    for name in [given.only] if given.only else _PARTS:
        for finding in _PARTS[name].run(machine.usable_cpus()):
            print(f"{finding.what}: {finding.measured}", flush=True)
            findings.append(finding)
    if broken := [f"{each.what} (bound: {each.bound})" for each in findings if not each.held]:
        raise BenchmarkError(f"Out of bounds: {'; '.join(broken)}.")
    if given.write:
        rows = [finding[:3] for finding in findings]
        table = tables.table(["Test", "Measured", "Bound"], rows, text_columns=3)
        page.rewrite(processes.ROOT / "docs/operations.md", {"stress": table})


if __name__ == "__main__":
    processes.run_to_end(stress)
