"""Run benchmarks and record their figures in docs/benchmarks.md."""

import argparse
import os
import platform
import re
import time
from importlib import import_module
from pathlib import Path

import polars as pl

from benchmarks.harness import BENCHMARKS, ROOT, Target
from meterlens.report.formats import cell_text

AREAS = ("segments", "clustering", "cleaning", "reading", "tariffs", "forecast", "value", "outage", "spark", "commands")
PAGE = ROOT / "docs" / "benchmarks.md"
SECTION = re.compile(r"<!-- (\w+\.\w+) -->\n.*?(?=<!-- \w+\.\w+ -->|\Z)", re.DOTALL)


def markdown_table(headers, rows):
    lines = [headers, ["---"] * len(headers), *([cell_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, Python {platform.python_version()}"


def section(benchmark, scale):
    found = list(benchmark.run(scale))
    verdicts = {True: "met", False: "**missed**", None: ""}
    targets = [(row.what, row.measured, row.target, verdicts[row.met]) for row in found if isinstance(row, Target)]
    parts = [f"<!-- {benchmark.name} -->\n## {benchmark.title}", benchmark.method]
    parts += [markdown_table(["figure", "measured", "target", ""], targets)] if targets else []
    parts += [markdown_table(table.columns, table.rows()) for table in found if isinstance(table, pl.DataFrame)]
    parts += [f"`python -m benchmarks {benchmark.name}`" + (f", on {machine()}." if benchmark.timed else "")]
    return "\n\n".join(parts) + "\n\n"


def record(name, text):
    page = PAGE.read_text(encoding="utf-8").rstrip() + "\n\n"
    sections = {found[1]: found[0] for found in SECTION.finditer(page)} | {name: text}
    ordered = sorted(sections, key=lambda name: AREAS.index(name.partition(".")[0]))
    PAGE.write_text((SECTION.sub("", page) + "".join(map(sections.get, ordered))).rstrip() + "\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=AREAS, help=f"AREA or AREA.NAME; the areas: {', '.join(AREAS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiply the sizes; only scale 1 is recorded")
    parser.add_argument("--only", choices=["timed", "untimed"])
    options = parser.parse_args()
    for wanted in options.names:
        import_module(f"benchmarks.{wanted.partition('.')[0]}")
        chosen = [one for name, one in BENCHMARKS.items() if wanted in (name, name.partition(".")[0])]
        if not chosen:
            parser.error(f"there is no benchmark {wanted}; its area has {', '.join(BENCHMARKS)}")
        for benchmark in chosen:
            if options.only in (None, "timed" if benchmark.timed else "untimed"):
                started = time.perf_counter()
                text = section(benchmark, options.scale)
                print(f"{text}({time.perf_counter() - started:.0f} s)\n", flush=True)
                if options.scale == 1:
                    record(benchmark.name, text)


main()
