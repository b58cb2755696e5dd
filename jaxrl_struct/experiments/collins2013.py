"""Collins & Frank (2013): creating, clustering and generalising task-sets.

Psychological Review 120:190. The directions are the paper's. Our network is a reduction of theirs,
so most sizes are our own. The network's part is in `collins2013_network`.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import agents, plots
from jaxrl_struct.envs import make
from jaxrl_struct.experiments import collins2013_network
from jaxrl_struct.experiments.collins2013_scores import DIRECTION, ERRORS, PAPER, transfer_scores
from jaxrl_struct.experiments.report import Claim, Report, matches, mean_is_positive
from jaxrl_struct.experiments.trial_scores import SCORED, by_score, regressions, summary, whole_task

PLAIN: dict[str, Any] = {"inverse_temperature": 8.0, "forgetting": 0.0, "selection": "map"}
SCORES = ("C3", "C4", "C4_context_neglected", "C4_stimulus_neglected", "C4_both_neglected")
TWO_PHASE = {  # by concentration, the means of those scores and then their standard errors
    0.5: ((0.8513, 0.4771, 0.3188, 0.103, 0.1011), (0.0032, 0.0029, 0.0021, 0.0014, 0.0014)),
    2.0: ((0.8274, 0.5136, 0.2012, 0.1428, 0.1424), (0.0018, 0.0029, 0.0013, 0.0015, 0.0015)),
    4.0: ((0.7445, 0.5752, 0.158, 0.1354, 0.1315), (0.0021, 0.003, 0.0013, 0.0014, 0.0014)),
    math.inf: ((0.6315, 0.6309, 0.123, 0.1224, 0.1237), (0.0027, 0.0027, 0.0013, 0.0013, 0.0013)),
}
SIXTEEN = {
    1.0: {"accuracy": (0.6535, 0.007), "task_sets": (2.308, 0.0303)},
    math.inf: {"accuracy": (0.4239, 0.002)},
}
EXPERTS = ("C-TS", "S-TS", "flat")
GENERALISED = {
    "two_phase": {
        "transfer": (0.135, 0.0053),
        "trained_C-TS": (0.2805, 0.0011),
        "trained_S-TS": (0.28, 0.0011),
        "trained_flat": (0.4394, 0.001),
        "final_C-TS": (0.5145, 0.0051),
        "final_S-TS": (0.1892, 0.0021),
        "final_flat": (0.2963, 0.0032),
    },
    "swapped": {
        "final_C-TS": (0.1872, 0.0021),
        "final_S-TS": (0.5205, 0.0051),
        "final_flat": (0.2922, 0.0031),
    },
    "sixteen": {
        "final_C-TS": (0.4926, 0.0196),
        "final_S-TS": (0.0016, 0.0005),
        "final_flat": (0.5058, 0.0196),
    },
}
TRAINING_TRIALS = 120


def run(quick: bool = False) -> Report:
    """C-TS and a corticostriatal network transfer task-sets (Collins & Frank 2013)."""
    seeds, grid = 32 if quick else 4000, {"concentration": list(TWO_PHASE)}
    runs = whole_task(agents.CTS(**PLAIN), make("TwoPhaseTransfer"), seeds, grid=grid)
    two_phase, sixteen = summary(runs, transfer_scores(runs)), _sixteen(seeds)
    generalised = {name: _generalised(name, seeds) for name in GENERALISED}
    network = collins2013_network.run(quick)
    saved = {"two_phase": two_phase, "sixteen_contexts": sixteen}
    return Report(
        _claims(two_phase, sixteen) + _generalised_claims(generalised) + network.claims,
        {"task_sets": _figure(two_phase, sixteen, generalised["two_phase"])} | network.figures,
        saved | {f"generalised_{name}": x for name, x in generalised.items()} | network.runs,
    )


def _sixteen(seeds: int) -> xr.Dataset:
    task, more = make("SixteenContexts"), {"grid": {"concentration": list(SIXTEEN)}}
    runs = whole_task(agents.CTS(**PLAIN), task, seeds, ["correct"], final_states=True, **more)
    beliefs = runs["state.beliefs"].values
    likeliest = np.argmax(beliefs >= beliefs.max(-1, keepdims=True) - 1e-6, -1)
    distinct = 1 + np.count_nonzero(np.diff(np.sort(likeliest)), -1)
    scores = {
        "accuracy": runs["correct"].mean("time"),
        "curve": runs["correct"].coarsen(time=48).mean().rename(time="trial"),  # type: ignore[attr-defined]
        "task_sets": runs["failed"].copy(data=distinct),
    }
    return summary(runs.drop_vars([name for name in runs if "." in str(name)]), scores)


def _generalised(name: str, seeds: int) -> xr.Dataset:
    task = make("SixteenContexts" if name == "sixteen" else "TwoPhaseTransfer")
    if name == "swapped":
        design = task[0].design(task[1])
        for phase in design["phases"].values():
            phase["rules"] = pd.DataFrame(phase["rules"])  # takes contexts as its columns
        task = make("Trials", **design)
    agent = agents.GeneralisedCTS(concentration=1.0 if name == "sixteen" else 2.0, **PLAIN)
    runs = whole_task(agent, task, seeds, (*SCORED, "expert_weights"))
    scores = {}
    for index, expert in enumerate(EXPERTS):
        weight = runs["expert_weights"][..., index]
        scores[f"final_{expert}"] = weight.isel(time=-1, drop=True)
        if name == "two_phase":
            scores[f"trained_{expert}"] = weight.isel(time=TRAINING_TRIALS, drop=True)
            scores[expert] = weight[:, ::4].rename(time="trial")
    return summary(runs, scores | (transfer_scores(runs) if name == "two_phase" else {}))


def _claims(two_phase: xr.Dataset, sixteen: xr.Dataset) -> list[Claim]:
    claims = []
    for alpha, (means, errors) in TWO_PHASE.items():
        references = by_score(SCORES, means, errors)
        claims += regressions(_name(alpha), two_phase.sel(concentration=alpha), references)
    for alpha, references in SIXTEEN.items():
        title = f"Sixteen contexts, {_name(alpha)}"
        claims += regressions(title, sixteen.sel(concentration=alpha), references)
    ours, flat = (two_phase.sel(concentration=alpha, drop=True) for alpha in (2.0, math.inf))
    clustered, alone = (sixteen.sel(concentration=alpha, drop=True) for alpha in SIXTEEN)
    excess = ours["C4_context_neglected"] - ours["C4_stimulus_neglected"]
    return [
        *claims,
        mean_is_positive("C3 is learned faster than C4", DIRECTION, ours["transfer"], 0.3137),
        mean_is_positive(
            "Positive transfer: C3 beats flat", DIRECTION, ours["C3"] - flat["C3"], 0.1959
        ),
        mean_is_positive(
            "Negative transfer: flat beats C4", DIRECTION, flat["C4"] - ours["C4"], 0.1173
        ),
        mean_is_positive("Errors in C4 mostly neglect the context", DIRECTION, excess, 0.0584),
        mean_is_positive(
            "Sixteen contexts: C-TS beats flat",
            DIRECTION,
            clustered["accuracy"] - alone["accuracy"],
            0.2296,
        ),
        matches(
            "Sixteen contexts: about two task-sets (±0.5)",
            PAPER,
            2.16,
            clustered["task_sets"].mean(),
            0.5,
        ),
    ]


def _generalised_claims(scores: dict[str, xr.Dataset]) -> list[Claim]:
    claims = [
        claim
        for name, references in GENERALISED.items()
        for claim in regressions(f"Generalised, {name.replace('_', '-')}", scores[name], references)
    ]
    flat = float(scores["two_phase"]["trained_flat"].mean())
    claim = "Generalised: the experts have equal weights after training (±0.05)"
    return [*claims, Claim(claim, PAPER, 1 / 3, flat, abs(flat - 1 / 3) <= 0.05, expected=False)]


def _name(concentration: float) -> str:
    return "Flat" if math.isinf(concentration) else f"C-TS, α = {concentration:g}"


def _figure(two_phase: xr.Dataset, sixteen: xr.Dataset, generalised: xr.Dataset) -> Figure:
    figure = Figure(figsize=(11, 8), layout="constrained")
    curves, errors, many, weights = figure.subplots(2, 2).flat
    ours, flat = (two_phase.sel(concentration=alpha) for alpha in (2.0, math.inf))
    named = {"C3, an old rule": ours["C3_curve"], "C4, a new rule": ours["C4_curve"]}
    plots.curves(named | {"flat learner": flat["C3_curve"]}, curves)
    curves.set(title="Transfer to new contexts, α = 2", ylabel="accuracy", ylim=(0, 1.02))
    places = np.arange(len(TWO_PHASE))
    for offset, kind in zip((-0.27, 0, 0.27), ERRORS, strict=True):
        shares = two_phase[f"C4_{kind}"].mean("seed")
        errors.bar(places + offset, shares, 0.25, label=kind.replace("_", " "))
    errors.set_xticks(places, [_name(alpha) for alpha in TWO_PHASE])
    errors.set(title="Errors in C4", ylabel="share of showings 1-5")
    errors.legend(frameon=False)
    plots.curves(
        {_name(alpha): sixteen["curve"].sel(concentration=alpha) for alpha in SIXTEEN}, many
    )
    many.set(title="Sixteen contexts with two rules", ylabel="accuracy", ylim=(0, 1.02))
    plots.curves({expert: generalised[expert] for expert in EXPERTS}, weights)
    weights.axvline(TRAINING_TRIALS, color="black", ls=":")
    weights.set(title="Generalised model: training, then test", ylabel="weight", ylim=(0, 0.6))
    return figure
