"""Run the suites and print a table for each."""

import argparse
from importlib import import_module

from rich.console import Console
from rich.table import Table

SUITES = (
    "clustering",
    "clustering_scale",
    "trial_models",
    "fitting",
    "option_learners",
    "clustered_options",
    "deep_agents",
    "deep_options",
    "goal_agents",
    "objects",
    "large_maps",
    "sweeps",
    "stores",
    "interfaces",
)
"""Modules here, each with `COLUMNS` and a generator `rows()`."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    names = parser.parse_args().suites or SUITES
    for name in set(names) - set(SUITES):
        parser.error(f"unknown suite {name!r}; choose from {', '.join(SUITES)}")
    console = Console(width=180)
    for name in names:
        suite = import_module(f"benchmarks.{name}")
        table = Table(*suite.COLUMNS, title=suite.__doc__, title_justify="left", box=None)
        for row in suite.rows():
            table.add_row(*row)
        console.print(table, "")


if __name__ == "__main__":
    main()
