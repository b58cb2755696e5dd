"""The information analysis of Franklin & Frank (2018), doi:10.1371/journal.pcbi.1006116.

The published values are the outputs saved in the authors' notebook
(nicktfranklin/IndependentClusters at 4a112a0). The others come from a separate program of ours.
"""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import ops
from jaxrl_struct.experiments.franklin2018 import PAPER
from jaxrl_struct.experiments.report import OURS, Claim, Report, matches

NUM_GOALS = 4
CONCENTRATIONS = {"α = 1": 1.0, "best α": None}
COUNTINGS = ("left out", "counted")
NOISE_LEVELS = np.arange(22)

SWITCHES = (5, 6, 7, 8, 9)
SWITCHING = {
    "mutual information": (0.0, 0.029, 0.1187, 0.2781, 0.531),
    "α = 1": (0.2121, 0.1816, 0.0872, -0.0816, -0.3538),
    "best α": (0.217, 0.1865, 0.0916, -0.0791, -0.3584),
}

SEQUENCES = {  # goals, then mappings
    "aligned": ([0] * 20 + [1, 2, 3], [0] * 20 + [1, 2, 3]),
    "shifted": ([0] * 20 + [1, 2, 3], [0] * 19 + [1, 2, 3, 0]),
    "longer": ([0] * 20 + [1, 1, 2, 2, 3, 3], [0] * 20 + [1, 2, 3] * 2),
}
ENTROPIES = {"aligned": 0.0, "shifted": 0.249, "longer": 0.2308}
# The least noise at which independence wins with the best α, by way of counting.
CROSSOVERS = {"aligned": (16, 8), "shifted": (8, 4), "longer": (13, 9)}
PUBLISHED_FRACTIONS = {"aligned": 0.7143, "shifted": 0.3333}


def with_noise(mappings: Any, level: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the first `level` repeats of a mapping each one of its own; also return which."""
    places = np.arange(len(mappings))
    repeats = ~np.isin(places, np.unique(mappings, return_index=True)[1])
    noisy = repeats & (repeats.cumsum() <= level)
    return np.where(noisy, max(mappings) + 1 + places, mappings), noisy


def run(quick: bool = False) -> Report:
    """When an independent prior guesses goals better than a joint one (Franklin & Frank 2018)."""
    switching, noise = _switching(), _noise()
    return Report(
        claims=_claims(switching, noise),
        figures={"information": _figure(switching, noise)},
        runs={"switching": switching, "noise": noise},
    )


def _switching() -> xr.Dataset:
    goals = [0] * 10 + [1] * 10
    mappings = [[0] * k + [1] * 10 + [0] * (10 - k) for k in SWITCHES]
    benefit = [
        [ops.independence_benefit(goals, each, NUM_GOALS, alpha) for each in mappings]
        for alpha in CONCENTRATIONS.values()
    ]
    information = [ops.mutual_information(goals, each) for each in mappings]
    return xr.Dataset(
        {
            "benefit": (("concentration", "switch"), np.array(benefit)),
            "mutual_information": ("switch", np.array(information)),
        },
        {"concentration": list(CONCENTRATIONS), "switch": list(SWITCHES)},
    )


def _noise() -> xr.Dataset:
    def benefit(sequence: str, counting: str, concentration: str, level: int) -> float:
        goals, mappings = SEQUENCES[sequence]
        mappings, noisy = with_noise(mappings, level)
        left_out, alpha = noisy if counting == "left out" else None, CONCENTRATIONS[concentration]
        return float(ops.independence_benefit(goals, mappings, NUM_GOALS, alpha, left_out=left_out))

    coords = {
        "sequence": list(SEQUENCES),
        "noisy_contexts": list(COUNTINGS),
        "concentration": list(CONCENTRATIONS),
        "noise": NOISE_LEVELS,
    }
    benefits = np.vectorize(benefit)(*np.meshgrid(*coords.values(), indexing="ij"))
    entropies = np.array([ops.conditional_entropy(*pair) for pair in SEQUENCES.values()])
    return xr.Dataset(
        {"benefit": (tuple(coords), benefits), "goal_entropy": ("sequence", entropies)}, coords
    )


def _claims(switching: xr.Dataset, noise: xr.Dataset) -> list[Claim]:
    cost = ops.crp_guessing_cost([0, 0, 0, 0, 1, 2, 3, 4], 5)
    claims = [matches("Bits to guess AAAABCDE", PAPER, 2.97877983, cost)]
    for name, references in SWITCHING.items():
        if name in CONCENTRATIONS:
            values, name = switching["benefit"].sel(concentration=name), f"benefit, {name}"
        else:
            values = switching["mutual_information"]
        claims += [
            matches(f"Mapping switches after {k}: {name}", OURS, reference, value, 1e-4)
            for k, reference, value in zip(SWITCHES, references, values, strict=True)
        ]
    crossovers = (noise["benefit"].sel(concentration="best α") > 0).idxmax("noise")
    for name, references in CROSSOVERS.items():
        prefix, levels = f"{name.capitalize()} mappings:", crossovers.sel(sequence=name)
        entropy = noise["goal_entropy"].sel(sequence=name)
        claims.append(matches(f"{prefix} H(goal | mapping)", OURS, ENTROPIES[name], entropy, 1e-4))
        claims += [
            matches(f"{prefix} independence wins at noise, noisy contexts {way}", OURS, ours, level)
            for way, ours, level in zip(COUNTINGS, references, levels, strict=True)
        ]
        if name in PUBLISHED_FRACTIONS:
            fraction = (levels.sel(noisy_contexts="left out") - 1) / NOISE_LEVELS[-1]
            claim = f"{prefix} fraction of noise at the crossover"
            claims.append(matches(claim, PAPER, PUBLISHED_FRACTIONS[name], fraction, 1e-4))
    return claims


def _figure(switching: xr.Dataset, noise: xr.Dataset) -> Figure:
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    figure.suptitle("Above zero, independent clustering guesses a new context's goal better")
    first, *others = axes = figure.subplots(1, 3, sharey=True)
    for name, style in zip(CONCENTRATIONS, ("o--", ".-"), strict=True):
        benefit = switching["benefit"].sel(concentration=name)
        first.plot(switching["mutual_information"], benefit, style, mfc="white", label=name)
    first.set(
        title="Two goals and two mappings",
        xlabel="mutual information of goal and mapping (bits)",
        ylabel="joint cost − independent cost (bits)",
    )
    for ax, name in zip(others, PUBLISHED_FRACTIONS, strict=True):
        best = noise["benefit"].sel(sequence=name, concentration="best α")
        labels = ("noisy contexts left out, as published", "all contexts counted")
        for benefit, label, colour in zip(best, labels, ("C2", "C3"), strict=True):
            ax.plot(NOISE_LEVELS, benefit, ".-", color=colour, label=label)
        ax.set(
            title=f"{name.capitalize()} mappings, best α",
            xlabel="contexts given a mapping of their own",
            xticks=NOISE_LEVELS[::4],
        )
    for ax in axes:
        ax.axhline(0, color="0.6", lw=0.8, zorder=0)
        ax.legend(frameon=False, loc="upper left")
    first.set_ylim(top=1.25)
    return figure
