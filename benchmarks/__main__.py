"""Runs benchmark suites: `python -m benchmarks [SUITE...] [--write]`.

A suite is a module in `benchmarks/suites` whose `rows()` yields `Row`s. Its docstring is its title, a blank
line and its method. `--write` puts each table in docs/benchmarks.md, in place of the suite's last one.
"""

import argparse
import importlib
import pkgutil
import re
from importlib.metadata import version
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from benchmarks import suites
from benchmarks.harness import Row

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
VERSION = version("anabranch")
HEADER = "| Case | Anabranch | Against | Its figure | Ratio | Goal |\n|---|--:|---|--:|--:|---|"


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def line(row: Row) -> str:
    reference = "" if row.reference is None else figure(row.reference)
    ratio = figure(row.value / row.reference) if row.reference else ""
    measured = f"{figure(row.value)} {row.unit}".strip()
    return f"| {row.case} | {measured} | {row.against} | {reference} | {ratio} | {row.goal} |"


def run(name: str) -> str:
    suite = importlib.import_module(f"{suites.__name__}.{name}")
    title, method = suite.__doc__.strip().split("\n\n", 1)
    command = f"`python -m benchmarks {name}`, run with version {VERSION} on `{get_host_cpu_name()}`"
    lines = [f"## {title.rstrip('.')}\n\n{method}\n\n{command}\n\n{HEADER}"]
    print(lines[0], flush=True)
    for row in suite.rows():
        lines.append(line(row))
        print(lines[-1], flush=True)
    return "\n".join(lines)


def write(name: str, section: str) -> None:
    block = f"<!-- {name} -->\n{section}\n<!-- /{name} -->"
    page, found = re.subn(f"<!-- {name} -->.*<!-- /{name} -->", lambda _: block, PAGE.read_text(), flags=re.S)
    PAGE.write_text(page if found else f"{page}\n{block}\n")


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(known)}; by default all but long_*")
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(known):
        parser.error(f"no suite is named {', '.join(sorted(unknown))}")
    for name in arguments.suites or [name for name in known if not name.startswith("long_")]:
        section = run(name)
        if arguments.write:
            write(name, section)


if __name__ == "__main__":
    main()
