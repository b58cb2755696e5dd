"""What an experiment finds."""

import dataclasses
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct.running import save

STANDARD_ERRORS = 4
OURS, CLOSED_FORM = "our regression value", "closed form"
TARGET = "our target"


@dataclasses.dataclass(frozen=True)
class Claim:
    """A statement, and whether this run bears it out.

    Attributes:
        source: Where `reference` comes from: a paper, or a regression value of our own.
        expected: False for a published effect that is known not to reproduce.
    """

    claim: str
    source: str
    reference: float
    measured: float
    holds: bool
    expected: bool = True


def matches(
    claim: str, source: str, reference: float, measured: Any, tolerance: float = 1e-6
) -> Claim:
    """Claim that an exact result equals a reference."""
    return Claim(
        claim, source, reference, float(measured), abs(float(measured) - reference) <= tolerance
    )


def at_least(claim: str, source: str, floor: float, measured: Any, expected: bool = True) -> Claim:
    """Claim that a result reaches a floor."""
    floor, measured = float(floor), float(measured)
    return Claim(f"{claim}, at least", source, floor, measured, measured >= floor, expected)


def at_most(claim: str, source: str, limit: float, measured: Any, expected: bool = True) -> Claim:
    """Claim that a result stays within a limit."""
    limit, measured = float(limit), float(measured)
    return Claim(f"{claim}, at most", source, limit, measured, measured <= limit, expected)


def same(
    claim: str, source: str, reference: Iterable[Any], found: Iterable[Any], expected: bool = True
) -> Claim:
    """Claim that two sets are equal; the numbers count the reference and the part found."""
    reference, found = set(reference), set(found)
    return Claim(
        claim, source, len(reference), len(reference & found), reference == found, expected
    )


def mean_matches(claim: str, source: str, sample: xr.DataArray, mean: float, error: float) -> Claim:
    """Claim that a sample's mean is within 4 combined standard errors of a reference."""
    measured, combined = float(sample.mean()), math.hypot(error, standard_error(sample))
    return Claim(claim, source, mean, measured, abs(measured - mean) <= STANDARD_ERRORS * combined)


def mean_is_positive(
    claim: str, source: str, sample: xr.DataArray, reference: float, expected: bool = True
) -> Claim:
    """Claim that paired differences average more than 4 standard errors above zero."""
    measured = float(sample.mean())
    return Claim(
        claim,
        source,
        reference,
        measured,
        measured > STANDARD_ERRORS * standard_error(sample),
        expected,
    )


def standard_error(sample: xr.DataArray) -> float:
    """Return the standard error of a sample's mean."""
    return float(sample.std(ddof=1)) / math.sqrt(sample.size)


@dataclasses.dataclass(frozen=True)
class Report:
    """An experiment's claims, with its figures and runs by file name."""

    claims: list[Claim]
    figures: dict[str, Figure]
    runs: dict[str, xr.Dataset]

    @property
    def failures(self) -> list[Claim]:
        """The claims that were expected to hold and do not."""
        return [claim for claim in self.claims if claim.expected and not claim.holds]

    def write(self, folder: Path) -> None:
        """Write claims.json, the figures as PNG and the runs as netCDF."""
        claims = [dataclasses.asdict(claim) for claim in self.claims]
        (folder / "claims.json").write_text(json.dumps(claims, indent=2) + "\n", encoding="utf-8")
        for name, figure in self.figures.items():
            figure.savefig(folder / f"{name}.png", dpi=120)
        for name, runs in self.runs.items():
            save(runs, folder / f"{name}.nc")
