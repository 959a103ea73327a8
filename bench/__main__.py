"""Runs the measurements in alternating rounds, and prints their medians against the goals."""

import argparse
import compileall
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

from bench.goals import COMPARED, EARLIER, GOALS, MEASURES, ONCE, Measure
from bench.servers import ROOT
from tests.support.postgres import find_programs

_OPEN_FILES = 8192


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(MEASURES)}; by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", metavar="COMMIT", help="also measure this commit's latency, CPU and start")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - MEASURES.keys():
        parser.error(f"there is no group {unknown.pop()!r}")
    if sys.platform != "linux" or not find_programs():
        parser.error("it needs Linux, with PostgreSQL: apt-get install postgresql")
    if {"queues", "intake"}.intersection(arguments.groups or MEASURES) and not shutil.which("redis-server"):
        parser.error("Celery needs Redis: apt-get install redis-server")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, _OPEN_FILES), most))

    found: dict[str, list[float]] = defaultdict(list)
    for group in arguments.groups or MEASURES:
        for turn in range(1 if group in ONCE else arguments.rounds):
            # Every other round runs backwards, so that a machine that drifts favours nobody.
            for name, measure in list(MEASURES[group].items())[:: -1 if turn % 2 else 1]:
                figures = dict(_run(name, measure))
                if arguments.against and name in COMPARED:
                    with _source_of(arguments.against):
                        figures |= _run(name + EARLIER, measure)
                for figure, value in figures.items():
                    found[figure].append(value)
                    print(f"{figure}: {_shown(value)}", file=sys.stderr)
    print(*_tables(found), sep="\n")


@contextmanager
def _source_of(commit: str) -> Iterator[None]:
    """New processes import that commit's Tidings."""
    with TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        source = f"{folder}/src"
        compileall.compile_dir(source, quiet=1)
        with patch.dict(os.environ, PYTHONPATH=source), patch.object(sys, "path", [source, *sys.path]):
            yield


def _run(name: str, measure: Measure) -> Mapping[str, float]:
    """In a new process, so that no run inherits another's memory or warm caches."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        result = process.submit(measure).result()
    return (
        {f"{name}: {part}": value for part, value in result.items()} if isinstance(result, Mapping) else {name: result}
    )


def _tables(found: Mapping[str, list[float]]) -> Iterator[str]:
    yield "\n| Figure | Median | Range |\n|---|--:|--:|"
    for figure, values in found.items():
        yield f"| {figure} | {_shown(median(values))} | {_shown(min(values))} to {_shown(max(values))} |"
    yield "\n| Goal | Wanted | Found | Holds |\n|---|---|--:|---|"
    for goal in GOALS:
        if goal.figure in found and (goal.per is None or goal.per in found):
            value = median(found[goal.figure]) / (median(found[goal.per]) if goal.per else 1)
            name = f"{goal.figure} / {goal.per}" if goal.per else goal.figure
            yield f"| {name} | {goal} | {_shown(value)} | {'yes' if goal.at_least <= value <= goal.at_most else 'NO'} |"


def _shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.2f}"


if __name__ == "__main__":
    main()
