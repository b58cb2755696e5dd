"""Ethnocentrism evolves among neighbours (Hammond & Axelrod 2006)."""

from typing import Any

from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.core import checked
from jaxrl_struct.experiments.report import TARGET, Claim, Report, at_least, at_most, matches
from jaxrl_struct.experiments.stacking import stacked
from jaxrl_struct.populations import Ethnocentrism, evolve, outcome
from jaxrl_struct.running import map_runs

PAPER, SEEDS, TOLERANCE = "Hammond & Axelrod 2006", 32, 6
# What is changed, and the published percentages of ethnocentrics and of cooperation.
CASES: dict[str, tuple[dict[str, Any], float, float]] = {
    "standard": ({}, 76.3, 74.2),
    "cost 0.005": ({"cost": 0.005}, 76.0, 77.8),
    "cost 0.02": ({"cost": 0.02}, 61.8, 56.1),
    "2 tags": ({"tags": 2}, 69.4, 78.1),
    "8 tags": ({"tags": 8}, 79.1, 71.7),
    "mutation 0.0025": ({"mutation": 0.0025}, 82.8, 79.8),
    "mutation 0.01": ({"mutation": 0.01}, 67.1, 69.0),
    "immigration 0.5": ({"immigration": 0.5}, 77.5, 75.5),
    "immigration 2": ({"immigration": 2}, 74.4, 71.4),
    "side 25": ({"side": 25}, 70.5, 69.9),
    "side 100": ({"side": 100}, 78.2, 76.0),
    "500 periods": ({"periods": 500}, 73.9, 73.4),
}
CONTROLS = {"blind": {"cost": 0.02, "blind": True}, "born anywhere": {"local": False}}
KNOWN_MISSES = {
    ("500 periods", "cooperation"),
    ("500 periods", "ethnocentrics"),
    ("cost 0.02", "cooperation"),
}


def run(quick: bool = False) -> Report:
    """Helping only one's own kind takes over a lattice (Hammond & Axelrod 2006)."""
    changes = {name: case[0] for name, case in CASES.items()} | CONTROLS
    small, seeds = ({"side": 10, "periods": 100}, 2) if quick else ({}, SEEDS)
    worlds = {
        name: map_runs(
            evolve,
            checked(Ethnocentrism(), change | small),
            seeds=seeds,
            batch_size=1,
            progress=False,
        )
        for name, change in changes.items()
    }
    runs = stacked({name: outcome(world) for name, world in worlds.items()}, "case")
    mean = 100 * runs.mean("seed")
    ours = {
        "ethnocentrics": mean["share"].sel(strategy="ethnocentric"),
        "cooperation": mean["cooperation"],
    }
    figure, claims = Figure(figsize=(14, 5), layout="constrained"), []
    picture, history, table = figure.subplots(1, 3)
    for column, (what, found) in enumerate(ours.items(), 1):
        published, measured = (
            [case[column] for case in CASES.values()],
            found.sel(case=list(CASES)).values,
        )
        for name, theirs, value in zip(CASES, published, measured.tolist(), strict=True):
            holds, expected = abs(value - theirs) <= TOLERANCE, (name, what) not in KNOWN_MISSES  # type: ignore
            claims.append(Claim(f"{name}: % {what}", PAPER, theirs, value, holds, expected))  # type: ignore
        table.plot(measured, list(CASES), "o", color=f"C{column}", label=what)
        table.plot(published, list(CASES), "|", color=f"C{column}", ms=12, label="published")  # type: ignore
    leads = mean["share"].sel(case=list(CASES)).idxmax("strategy") == "ethnocentric"
    tagged, blind, mixed = (
        float(mean["cooperation"].sel(case=x)) for x in ("cost 0.02", *CONTROLS)
    )
    claims += [
        matches("cases where ethnocentrics are the most", PAPER, len(CASES), leads.sum()),
        at_least("cost 0.02: cooperation lost without tags", TARGET, 10, tagged - blind),
        Claim(
            "cost 0.02, no tags: % cooperation",
            PAPER,
            14,
            blind,
            abs(blind - 14) <= TOLERANCE,
            False,
        ),
        at_most("born anywhere: % cooperation", TARGET, 10, mixed),
    ]
    standard = worlds["standard"]
    plots.lattice(standard["lattice"].sel(seed=0), picture).set_title(
        "A world at the end; colours are tags"
    )
    counts = standard["counts"].rename("agents").rename(counts_0="period")
    names = runs["strategy"].values.tolist()
    plots.curves({name: counts.isel(counts_1=i) for i, name in enumerate(names)}, history)
    history.set_title("The standard case")
    table.set(xlabel="%", title="The last 100 periods", yinverted=True, xlim=(40, 90))
    table.legend(frameon=False, loc="center left")
    return Report(claims, {"ethnocentrism": figure}, {"outcomes": runs, "standard": standard})
