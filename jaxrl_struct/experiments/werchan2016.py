"""Werchan et al. (2016): infants generalise a word among speakers who share a rule.

The paradigm is the paper's. The counts of trials and the model are ours.
"""

import math

from matplotlib.figure import Figure

from jaxrl_struct import agents
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import CLOSED_FORM, Report, matches, mean_is_positive
from jaxrl_struct.experiments.trial_scores import mean_of, regressions, summary, whole_task

TEST_PHASE, WORDS = 2, 5
SPEAKERS = {"consistent": 0, "inconsistent": 1}
CONCENTRATIONS = {"C-TS": 2.0, "flat": math.inf}
SURPRISE = {"consistent": (0.141, 0.0003)}


def run(quick: bool = False) -> Report:
    """Surprise at a word from the wrong speaker (Werchan et al. 2016)."""
    record, grid = ("surprise", "phase", "context"), {"concentration": CONCENTRATIONS}
    task = make("InfantWords")
    runs = whole_task(agents.ObservingCTS(), task, 32 if quick else 2000, record, grid=grid)
    tested = runs["phase"] == TEST_PHASE
    scores = {
        k: mean_of(runs["surprise"], tested & (runs["context"] == c)) for k, c in SPEAKERS.items()
    }
    scores = summary(runs, scores)
    structured, flat = (scores.sel(concentration=name) for name in CONCENTRATIONS)
    guessing = {
        "C-TS, surprise: inconsistent": structured["inconsistent"],
        "Flat, surprise: consistent": flat["consistent"],
        "Flat, surprise: inconsistent": flat["inconsistent"],
    }
    claims = [
        *regressions("C-TS, surprise", structured, SURPRISE),
        *(matches(k, CLOSED_FORM, math.log(WORDS), x.mean(), 1e-4) for k, x in guessing.items()),
        mean_is_positive(
            "The inconsistent speaker is more surprising",
            "direction from Werchan et al. 2016; size ours",
            structured["inconsistent"] - structured["consistent"],
            1.4684,
        ),
    ]

    figure = Figure(figsize=(6, 4.2), layout="constrained")
    ax = figure.subplots()
    for offset, speaker in zip((-0.2, 0.2), SPEAKERS, strict=True):
        places = [offset, 1 + offset]
        bars = ax.bar(places, scores[speaker].mean("seed"), 0.38, label=f"{speaker} speaker")
        ax.bar_label(bars, fmt="%.2f")
    ax.set_xticks([0, 1], list(CONCENTRATIONS))
    ax.set(title="Surprise stands for looking time", ylabel="surprise (nats)", ylim=(0, 2.1))
    ax.legend(frameon=False, ncols=2, loc="upper center")
    return Report(claims, {"surprise": figure}, {"surprise": scores})
