"""Collins & Frank (2012): how much of reinforcement learning is working memory.

The human curves are computed from the study's 79 participants in AnneCollins/WMH (MIT licence),
without missed trials. The model's settings are near the median of the author's fits.
"""

import numpy as np
from matplotlib.figure import Figure

from jaxrl_struct import agents, plots
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import OURS, Report, matches, mean_is_positive
from jaxrl_struct.experiments.trial_scores import by_encounter, regressions, summary, whole_task

DATA = "data of Collins & Frank 2012"
PEOPLE = {  # accuracy on showings 1 to 9, by set size
    2: (0.350, 0.667, 0.939, 0.971, 0.970, 0.981, 0.984, 0.974, 0.976),
    3: (0.386, 0.667, 0.876, 0.922, 0.953, 0.962, 0.965, 0.977, 0.964),
    4: (0.310, 0.578, 0.760, 0.848, 0.904, 0.908, 0.937, 0.949, 0.959),
    5: (0.324, 0.575, 0.660, 0.763, 0.815, 0.852, 0.890, 0.913, 0.923),
    6: (0.377, 0.545, 0.590, 0.700, 0.754, 0.809, 0.842, 0.868, 0.891),
}
RELIANCE = {"RLWM": 0.95, "no memory": 0.0}
EARLY_ACCURACY = {  # showings 2 to 5, at set sizes 2 to 6
    "RLWM": (
        (0.8588, 0.0054),
        (0.8444, 0.0052),
        (0.7424, 0.0056),
        (0.6865, 0.0054),
        (0.6447, 0.0051),
    ),
    "no memory": (
        (0.5077, 0.0091),
        (0.5056, 0.0071),
        (0.4951, 0.0064),
        (0.521, 0.0057),
        (0.5041, 0.0051),
    ),
}


def run(quick: bool = False) -> Report:
    """Working memory makes small sets quick to learn (Collins & Frank 2012)."""
    record, grid = ("correct", "encounter", "set_size"), {"memory_reliance": RELIANCE}
    runs = whole_task(agents.RLWM(), make("SetSize"), 32 if quick else 4000, record, grid=grid)
    curves = {size: by_encounter(runs, runs["set_size"] == size, 9) for size in PEOPLE}
    scores = summary(runs, {f"set_size_{size}": curve for size, curve in curves.items()})
    early = scores.sel(showing=slice(2, 5)).mean("showing")
    full, without = (early.sel(memory_reliance=name) for name in RELIANCE)
    people = {size: float(np.mean(curve[1:5])) for size, curve in PEOPLE.items()}

    claims = []
    for name, references in EARLY_ACCURACY.items():
        by_size = {f"set_size_{size}": x for size, x in zip(PEOPLE, references, strict=True)}
        claims += regressions(f"{name}, showings 2-5", early.sel(memory_reliance=name), by_size)
    for size, accuracy in people.items():
        claim = f"RLWM is as accurate as people at set size {size} (±0.05)"
        claims.append(matches(claim, DATA, accuracy, full[f"set_size_{size}"].mean(), 0.05))
    effect, remaining = (x["set_size_2"] - x["set_size_6"] for x in (full, without))
    claims += [
        mean_is_positive(
            "Set size 2 is learned faster than 6", DATA, effect, people[2] - people[6]
        ),
        matches("Without memory, set size has no effect (±0.02)", OURS, 0, remaining.mean(), 0.02),
    ]

    figure = Figure(figsize=(12, 4), layout="constrained")
    humans, *models = figure.subplots(1, 3, sharey=True)
    for size, curve in PEOPLE.items():
        humans.plot(np.arange(1, 10), curve, "o-", label=f"set size {size}")
    humans.set(title="People (79)", xlabel="showing", ylabel="accuracy", ylim=(0.25, 1))
    humans.legend(frameon=False)
    for ax, name in zip(models, RELIANCE, strict=True):
        named = {f"set size {size}": x.sel(memory_reliance=name) for size, x in curves.items()}
        plots.curves(named, ax).set(title=name, ylabel="")
    return Report(claims, {"set_size": figure}, {"set_size": scores})
