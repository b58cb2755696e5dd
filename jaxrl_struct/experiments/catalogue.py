"""Experiments by name."""

import os
from collections.abc import Callable
from pathlib import Path

from jaxrl_struct.core.names import require_known
from jaxrl_struct.experiments import franklin2018
from jaxrl_struct.experiments.report import Report
from jaxrl_struct.running.storage import staged

EXPERIMENTS: dict[str, Callable[[bool], Report]] = {"franklin2018": franklin2018.run}


def reproduce(name: str, out: str | os.PathLike[str] | None = None, quick: bool = False) -> Report:
    """Run an experiment and, given a folder `out`, write its claims, figures and runs there.

    `quick` makes a smoke run, too small to judge the claims.
    """
    require_known("experiment", name, EXPERIMENTS)
    if out is None:
        return EXPERIMENTS[name](quick)
    with staged(Path(out).expanduser()) as scratch:
        report = EXPERIMENTS[name](quick)
        report.write(scratch)
    return report
