"""Prints the figures, and writes them into the manual."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tools.bench import chart
from tools.bench.figures import Comparison, Figure, number
from tools.bench.side import DIRECT, HAPROXY, NGINX, PENSTOCK
from tools.testbed.sandbox import require, run

BEGIN, END = "<!-- results: written by make bench-docs -->", "<!-- end of results -->"

Rows = Sequence[Sequence[str]]


def _figure_rows(figures: Sequence[Figure]) -> Rows:
    return [("Measure", "Median", "Range", "Target", "Verdict"),
            *((figure.name, figure.result(), figure.spread(), figure.target(), figure.verdict()) for figure in figures)]


def _rate_rows(comparisons: Sequence[Comparison]) -> Rows:
    def rates(comparison: Comparison) -> list[str]:
        return [number(comparison.typical(side)) if side in comparison.runs else ""
                for side in (DIRECT, PENSTOCK, NGINX, HAPROXY)]

    return [("Requests a second", "No limiter", "Penstock", "nginx", "HAProxy", "Decided in the kernel"),
            *((each.title, *rates(each), f"{each.typical(PENSTOCK, 'kernel_share'):.1f}%") for each in comparisons)]


def _against_peers(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Those in which every side ran as fast as it could."""
    return [each for each in comparisons if NGINX in each.runs and "median_us" not in each.runs[NGINX][0]]


def _aligned(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)


def _markdown(rows: Rows) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def _machine() -> str:
    model = re.findall(r"Model name:\s*(.*)", run("lscpu"))[0]
    virtual = " (a virtual machine)" if "hypervisor" in Path("/proc/cpuinfo").read_text() else ""
    kernel = ".".join(os.uname().release.split(".")[:2])
    versions = run("dpkg-query", "--show", "--showformat=${Package} ${source:Upstream-Version}, ",
                   "nginx", "haproxy", "wrk")
    return f"{os.cpu_count()} cores of an {model}{virtual}, {versions}Linux {kernel}"


def print_figures(figures: Sequence[Figure]) -> None:
    print(_aligned(_figure_rows(figures)).replace("`", "'"))
    verdicts = [figure.verdict() for figure in figures]
    print(f"\nTargets: {verdicts.count('met')} met, {verdicts.count('missed')} missed.")


def write_page(page: Path, figures: Sequence[Figure], comparisons: Sequence[Comparison]) -> None:
    """Replaces what lies between the page's two marks, and puts the chart beside it."""
    before, _, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    require(end, f"{page} needs the lines {BEGIN} and {END}")
    charted = _against_peers(comparisons)
    image = page.with_suffix(".svg")
    image.write_text(chart.draw(charted))
    parts = [f"Measured on {_machine()}.", f"![Throughput of Penstock, nginx, HAProxy and no limiter]({image.name})",
             _markdown(_figure_rows(figures)), _markdown(_rate_rows(charted))]
    page.write_text(before + "\n\n".join([BEGIN, *parts, END]) + after)
