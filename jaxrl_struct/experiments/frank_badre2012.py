"""Frank & Badre (2012): a mixture of experts finds the hierarchy in a set of rules.

Terminal accuracies are those of Badre, Kayser & D'Esposito (2010), from 20 people. The online
curve is computed from the 522 people in IanEisenberg/Self_Regulation_Ontology (Eisenberg et al.
2019), who did the hierarchical task alone.
"""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import agents, plots
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import OURS, Claim, Report, matches, mean_is_positive
from jaxrl_struct.experiments.trial_scores import regressions, summary, whole_task

PAPER = "Badre et al. 2010"
PEOPLE = {"hierarchical": 0.84, "flat": 0.58}
ONLINE = (0.403, 0.445, 0.468, 0.495, 0.520, 0.541)  # by 60 trials

NEUTRAL = agents.MixtureOfExperts(action_temperature=0.1, top_temperature=0.05, triple_penalty=0.0)
AGENTS = {
    "tuned": agents.MixtureOfExperts(),
    "flat expert alone": agents.MixtureOfExperts(experts="flat"),
    "neutral": NEUTRAL,
    "neutral linear": NEUTRAL.replace(context_weighting="linear"),
}
REFERENCES = {
    ("tuned", "hierarchical"): {
        "first_90": (0.7002, 0.0023),
        "last_36": (0.8511, 0.0031),
        "final_hierarchical_weight": (0.7211, 0.004),
        "final_colour_weight": (0.9763, 0.0006),
    },
    ("tuned", "flat"): {
        "first_90": (0.4266, 0.0023),
        "last_36": (0.6091, 0.0033),
        "final_hierarchical_weight": (0.3938, 0.003),
        "final_colour_weight": (0.0395, 0.0008),
    },
    ("flat expert alone", "hierarchical"): {"last_36": (0.616, 0.0034)},
    ("flat expert alone", "flat"): {"last_36": (0.6217, 0.0033)},
    ("neutral", "hierarchical"): {"first_90": (0.8227, 0.0021), "last_36": (0.99, 0.0007)},
    ("neutral", "flat"): {"first_90": (0.6306, 0.0025), "last_36": (0.9914, 0.0007)},
    ("neutral linear", "hierarchical"): {"all_trials": (0.8038, 0.001)},
    ("neutral linear", "flat"): {"all_trials": (0.8944, 0.0006)},
}

Scores = dict[tuple[str, str], xr.Dataset]


def run(quick: bool = False) -> Report:
    """A mixture of experts on hierarchical and flat rules (Frank & Badre 2012)."""
    scores = {key: _scores(*key, 32 if quick else 2000) for key in REFERENCES}
    saved = {f"{name} {rule}".replace(" ", "_"): x for (name, rule), x in scores.items()}
    return Report(_claims(scores), {"rules": _figure(scores)}, saved)


def _scores(name: str, rule: str, seeds: int) -> xr.Dataset:
    record = "correct", "expert_weights", "context_weights"
    runs = whole_task(AGENTS[name], make("RuleLearning", rule=rule), seeds, record)
    correct, hierarchical = runs["correct"], runs["expert_weights"][..., 0]
    curves = {"accuracy": correct, "hierarchical_weight": hierarchical}
    scores = {k: x.coarsen(time=18).mean().rename(time="trial") for k, x in curves.items()}  # type: ignore[attr-defined]
    scores |= {
        "first_90": correct[:, :90].mean("time"),
        "last_36": correct[:, -36:].mean("time"),
        "all_trials": correct.mean("time"),
        "final_hierarchical_weight": hierarchical.isel(time=-1, drop=True),
        "final_colour_weight": runs["context_weights"][..., 0].isel(time=-1, drop=True),
    }
    return summary(runs, scores)


def _claims(scores: Scores) -> list[Claim]:
    def advantage(name: str, score: str) -> xr.DataArray:
        return scores[name, "hierarchical"][score] - scores[name, "flat"][score]

    claims = [
        claim
        for (name, rule), references in REFERENCES.items()
        for claim in regressions(
            f"{name.capitalize()}, {rule} rule", scores[name, rule], references
        )
    ]
    for rule, accuracy in PEOPLE.items():
        claim = f"Tuned, {rule} rule: ends as accurate as people (±0.05)"
        claims.append(
            matches(claim, PAPER, accuracy, scores["tuned", rule]["last_36"].mean(), 0.05)
        )
    gap, ending = PEOPLE["hierarchical"] - PEOPLE["flat"], "the hierarchical rule ends higher"
    return [
        *claims,
        mean_is_positive(f"Tuned: {ending}", PAPER, advantage("tuned", "last_36"), gap),
        mean_is_positive(
            f"Neutral: {ending}", PAPER, advantage("neutral", "last_36"), gap, expected=False
        ),
        mean_is_positive(
            "Linear weights reverse the overall effect",
            OURS,
            -advantage("neutral linear", "all_trials"),
            0.0906,
        ),
    ]


def _figure(scores: Scores) -> Figure:
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    tuned, weights, neutral = figure.subplots(1, 3)
    for ax, name, signal in (
        (tuned, "tuned", "accuracy"),
        (weights, "tuned", "hierarchical_weight"),
        (neutral, "neutral", "accuracy"),
    ):
        plots.curves({f"{rule} rule": scores[name, rule][signal] for rule in PEOPLE}, ax)
        ax.set(ylim=(0, 1.02))
    for colour, (rule, accuracy) in enumerate(PEOPLE.items()):
        tuned.plot(342, accuracy, "o", color=f"C{colour}", mec="black", label=f"people, {rule}")
    tuned.plot(
        30 + 60 * np.arange(6),
        ONLINE,
        "s:",
        color="C0",
        mfc="white",
        label="online people, hierarchical",
    )
    tuned.legend(frameon=False, loc="lower right", fontsize="small")
    tuned.set(title="Tuned: a strong prior against all three features")
    weights.set(title="Tuned: weight on the hierarchical expert", ylabel="weight")
    neutral.set(title="Neutral: only the speed differs")
    return figure
