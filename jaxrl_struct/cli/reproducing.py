"""The `reproduce` command."""

import sys
from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.table import Table
from typer import Argument, Option

from jaxrl_struct.cli.benchmarking import in_new_process
from jaxrl_struct.cli.processes import failures, output_width

_MOST_AT_ONCE = 4  # each takes a gigabyte or two


def reproduce(
    experiment: Annotated[str | None, Argument(help="A name from `list`.")] = None,
    out: Annotated[
        Path | None,
        Option(help="Folder for claims, figures and runs.  [default: results/EXPERIMENT]"),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="A smoke run, too small to judge.")] = False,
    every: Annotated[
        bool, Option("--all", help="Run every experiment, each into a folder within --out.")
    ] = False,
    jobs: Annotated[
        int | None,
        Option(min=1, help="How many --all runs at once.  [default: on a CPU, its cores, up to 4]"),
    ] = None,
) -> int:
    """Reproduce a paper; exit with 1 if an expected claim fails."""
    if every == (experiment is not None):
        raise ValueError("give either an experiment's name or --all")
    if experiment is None:
        return _all_reproduced(out or Path("results"), quick, jobs)
    if jobs:
        raise ValueError("--jobs is for --all; one experiment uses every core by itself")
    return _reproduced(experiment, out or Path("results", experiment), quick)


def _all_reproduced(out: Path, quick: bool, jobs: int | None) -> int:
    """Give each its own process, as one cannot hold the compiled code of them all."""
    names, fitting_at_once = in_new_process(_experiments_and_room)
    # An accelerator's sizes would take a CPU days.
    names = [name for name in names if quick or not name.endswith("-full")]

    def command(name: str) -> list[str]:
        arguments = ["reproduce", name, f"--out={out / name}", *["--quick"] * quick]
        return [sys.executable, "-m", "jaxrl_struct.cli", *arguments]

    failed = failures({name: command(name) for name in names}, jobs or fitting_at_once)
    print(f"Failed: {', '.join(failed)}" if failed else f"Ran all {len(names)} experiments")
    return int(bool(failed))


def _experiments_and_room() -> tuple[list[str], int]:
    """Runs apart, as importing the library would claim the accelerator that the others need."""
    from jaxrl_struct.core.staging import on_cpu
    from jaxrl_struct.experiments import EXPERIMENTS
    from jaxrl_struct.running.devices import core_count

    # Compiling takes one core, and much of the time.
    return list(EXPERIMENTS), min(core_count(), _MOST_AT_ONCE) if on_cpu() else 1


def _reproduced(experiment: str, out: Path, quick: bool) -> int:
    from jaxrl_struct import experiments

    with Console(stderr=True).status("Compiling and running"):
        report = experiments.reproduce(experiment, out, quick)
    table = Table("claim", "source", "reference", "measured", "holds", box=None)
    for claim in report.claims:
        verdict = ("yes" if claim.holds else "NO") + (
            "" if claim.expected else " (not expected to)"
        )
        table.add_row(
            claim.claim, claim.source, f"{claim.reference:.5g}", f"{claim.measured:.5g}", verdict
        )
    Console(markup=False, width=output_width()).print(table)
    print(f"Wrote {out}" + ("; a quick run is too small to judge the claims" if quick else ""))
    return int(bool(report.failures) and not quick)
