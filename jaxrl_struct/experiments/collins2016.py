"""Collins & Frank (2016): task-sets that are shared, and a prediction error that knows it.

Cognition 152:160. The human curves are model-read from figure 2C-D, to about 0.02. The EEG here
is synthetic, and shows only that the regression recovers an effect that is put in.
"""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import agents, plots
from jaxrl_struct.core import Agent
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import (
    CLOSED_FORM,
    Claim,
    Report,
    matches,
    mean_is_positive,
)
from jaxrl_struct.experiments.trial_scores import (
    SCORED,
    by_encounter,
    by_score,
    mean_of,
    regressions,
    summary,
    whole_task,
)
from jaxrl_struct.ops.regression import standardised, unique_part
from jaxrl_struct.running import History, replay

PAPER = "Collins & Frank 2016"
PEOPLE = {  # accuracy on showings 1 to 8
    "A_shared": (0.19, 0.42, 0.47, 0.52, 0.52, 0.63, 0.57, 0.64),
    "A_single": (0.24, 0.53, 0.59, 0.64, 0.65, 0.71, 0.73, 0.64),
    "B_shared": (0.34, 0.50, 0.53, 0.61, 0.72, 0.72, 0.77, 0.76),
    "B_single": (0.23, 0.36, 0.48, 0.50, 0.58, 0.55, 0.70, 0.74),
}
AGENTS = {
    "C-TS": agents.CTS(),
    "no forgetting": agents.CTS(forgetting=0.0),
    "map": agents.CTS(selection="map"),
    "map, concentration 3": agents.CTS(selection="map", concentration=3.0),
    "flat": agents.CTS(concentration=math.inf),
    "network": agents.CorticostriatalNetwork(),
}
SCORES = (
    *("A_benefit", "B_benefit", "B_minus_A", "C_benefit"),
    *("first_popular", "first_rare", "first_other"),
)
REFERENCES = {  # the means of those scores, and then their standard errors
    "C-TS": (
        (-0.0788, 0.0513, 0.13, 0.1118, 0.4377, 0.303, 0.1296),
        (0.0031, 0.0028, 0.004, 0.0036, 0.0078, 0.0073, 0.0035),
    ),
    "no forgetting": (
        (0.0247, 0.0665, 0.0418, 0.241, 0.4858, 0.3048, 0.1047),
        (0.0025, 0.0022, 0.0033, 0.0025, 0.0079, 0.0073, 0.0032),
    ),
    "map": (
        (-0.0795, 0.0494, 0.129, 0.1403, 0.7053, 0.0938, 0.1005),
        (0.0031, 0.0029, 0.0041, 0.0036, 0.0072, 0.0046, 0.0032),
    ),
    "map, concentration 3": (
        (-0.1254, 0.0332, 0.1587, 0.0644, 0.252, 0.2435, 0.2522),
        (0.0029, 0.003, 0.0041, 0.0034, 0.0069, 0.0068, 0.004),
    ),
    "flat": (
        (-0.1554, -0.1567, -0.0013, -0.0013, 0.241, 0.247, 0.256),
        (0.0028, 0.0028, 0.004, 0.003, 0.0068, 0.0068, 0.004),
    ),
    "network": (
        (0.0716, 0.1207, 0.0492, 0.27, 0.455, 0.44, 0.0525),
        (0.0096, 0.0062, 0.0119, 0.0085, 0.0158, 0.0157, 0.0048),
    ),
}
BY_VERSION = {"C_benefit_if_popular": (0.1715, 0.0048), "C_benefit_if_rare": (0.0521, 0.0051)}
ERRORS = {
    "correlation": (0.7821, 0.0021),
    "structure_error_in_second_context": (0.2719, 0.0027),
    "recovered_0": (-0.0007, 0.0052),
    "recovered_0.3": (0.2919, 0.0052),
}
SHOWINGS, EEG_NOISE = 8, 3.0
# The action that each task-set gives to stimuli S3 and S4, which are numbered 2 and 3.
POPULAR, RARE = np.array([-1, -1, 0, 3]), np.array([-1, -1, 2, 1])


def run(quick: bool = False) -> Report:
    """Sharing task-sets, and the structure prediction error (Collins & Frank 2016)."""
    seeds = 32 if quick else 4000
    scores = {name: _scores(agent, seeds) for name, agent in AGENTS.items()}
    errors = _prediction_errors(seeds)
    figures = {"transfer": _transfer_figure(scores), "structure_error": _error_figure(errors)}
    saved = {name.lower().replace(",", "").replace(" ", "_"): x for name, x in scores.items()}
    return Report(_claims(scores) + _error_claims(errors), figures, saved | {"errors": errors})


def _scores(agent: Agent, seeds: int) -> xr.Dataset:
    runs = whole_task(agent, make("ThreePhaseTransfer"), seeds, (*SCORED, "phase", "version"))
    phase, context = runs["phase"], runs["context"]
    groups = {"C_old": context == 3, "C_new": context == 4}
    for number, name in enumerate("AB"):
        groups[f"{name}_shared"] = (phase == number) & (context < 2)
        groups[f"{name}_single"] = (phase == number) & (context == 2)
    curves = {name: by_encounter(runs, trials, SHOWINGS) for name, trials in groups.items()}
    a, b, c = (
        (curves[one] - curves[other]).mean("showing")
        for one, other in (("A_shared", "A_single"), ("B_shared", "B_single"), ("C_old", "C_new"))
    )
    first = runs.isel(time=int(np.argmax(phase.values[0] == 2)), drop=True)
    popular, rare = (1.0 * (first["action"] == rule[first["stimulus"]]) for rule in (POPULAR, RARE))
    values = a, b, b - a, c, popular, rare, (1 - popular - rare) / 2
    by_version = {name: c.where(first["version"] == v) for v, name in enumerate(BY_VERSION)}
    return summary(runs, curves | dict(zip(SCORES, values, strict=True)) | by_version)


def _claims(scores: dict[str, xr.Dataset]) -> list[Claim]:
    claims = regressions("C-TS", scores["C-TS"], BY_VERSION)
    for name, (means, errors) in REFERENCES.items():
        references = by_score(SCORES, means, errors)
        claims += regressions(name[0].upper() + name[1:], scores[name], references)
    early, late = (
        round(float(np.mean(PEOPLE[f"{p}_shared"]) - np.mean(PEOPLE[f"{p}_single"])), 2)
        for p in "AB"
    )
    for name, label, is_cts in (("C-TS", "C-TS", True), ("network", "Network", False)):
        x, (*_, reuse, popular, rare, _) = scores[name], REFERENCES[name][0]
        direction, preference = (
            f"direction from {PAPER}; size ours",
            x["first_popular"] - x["first_rare"],
        )
        claims += [
            mean_is_positive(
                f"{label}: sharing costs in phase A", PAPER, -x["A_benefit"], -early, is_cts
            ),
            mean_is_positive(f"{label}: sharing helps in phase B", PAPER, x["B_benefit"], late),
            mean_is_positive(
                f"{label}: an old task-set helps in phase C", direction, x["C_benefit"], reuse
            ),
            mean_is_positive(
                f"{label}: the popular task-set is tried first",
                direction,
                preference,
                popular - rare,
                is_cts,
            ),
        ]
    benefit = float(scores["C-TS"]["B_benefit"].mean())
    claim = "C-TS: the benefit in phase B is as large as people's (±0.03)"
    return [*claims, Claim(claim, PAPER, late, benefit, abs(benefit - late) <= 0.03, False)]


def _prediction_errors(seeds: int) -> xr.Dataset:
    """Simulate C-TS, and replay its choices through the flat learner."""
    task = make("ThreePhaseTransfer")
    runs = whole_task(
        agents.CTS(), task, seeds, (*History.signals(*task), "phase", "structure_error")
    )
    structure, rewarded = runs["structure_error"], runs["step_reward"] == 1
    flat = structure.copy(data=replay(agents.FlatCTS(), History.of(runs, *task))["reward_error"])

    second = xr.zeros_like(rewarded)
    for stimulus in (2, 3):
        shown = rewarded & (runs["phase"] == 1) & (runs["stimulus"] == stimulus)
        wins = [(shown & (runs["context"] == c)).cumsum("time") for c in (0, 1)]
        for c in (0, 1):
            second |= shown & (runs["context"] == c) & (wins[c] == 1) & (wins[1 - c] > 0)

    def by_seed(values: Any) -> xr.DataArray:
        return mean_of(structure.copy(data=np.asarray(values)), rewarded)

    z_flat = standardised(flat.values, rewarded.values)
    residual = unique_part(structure.values, flat.values, rewarded.values)
    noise = EEG_NOISE * np.random.default_rng(0).standard_normal(residual.shape)
    scores = {
        "correlation": by_seed(z_flat * standardised(structure.values, rewarded.values)),
        "structure_error_in_second_context": mean_of(structure, second),
        "flat_error_in_second_context": mean_of(flat, second),
        "example_structure_error": structure.where(rewarded)
        .isel(seed=0, drop=True)
        .rename(time="trial"),
        "example_flat_error": flat.where(rewarded).isel(seed=0, drop=True).rename(time="trial"),
    }
    # The regressors are orthonormal, so a weight is the mean of the product.
    scores |= {
        f"recovered_{b}": by_seed((z_flat + b * residual + noise) * residual) for b in (0, 0.3)
    }
    return summary(runs, scores)


def _error_claims(errors: xr.Dataset) -> list[Claim]:
    flat = errors["flat_error_in_second_context"].mean()
    claim = "Prediction errors: flat error in second context"
    return [
        *regressions("Prediction errors", errors, ERRORS),
        matches(claim, CLOSED_FORM, 0.5, flat),
    ]


def _transfer_figure(scores: dict[str, xr.Dataset]) -> Figure:
    figure = Figure(figsize=(14, 9.5), layout="constrained")
    labels = {"shared": "C0 and C1", "single": "C2", "old": "C3, old rule", "new": "C4, new rule"}
    for row, name in zip(figure.subplots(3, 4), ("C-TS", "flat", "network"), strict=True):
        for ax, phase in zip(row, "ABC", strict=False):
            kinds = ("old", "new") if phase == "C" else ("shared", "single")
            plots.curves({labels[kind]: scores[name][f"{phase}_{kind}"] for kind in kinds}, ax)
            for colour, kind in enumerate(kinds if phase != "C" else ()):
                people = PEOPLE[f"{phase}_{kind}"]
                label = f"people, {labels[kind]}"
                ax.plot(np.arange(1, SHOWINGS + 1), people, "o", color=f"C{colour}", label=label)
            ax.set(title=f"{name}: phase {phase}", ylabel="accuracy", ylim=(0, 1.02))
            ax.legend(frameon=False, fontsize="small")
        choices = [float(scores[name][score].mean()) for score in SCORES[-3:]]
        row[3].bar(["popular", "rare", "each other"], choices, color=["C0", "C1", "0.7"])
        row[3].axhline(0.25, color="black", ls=":")
        row[3].set(title=f"{name}: first choice in phase C", ylabel="share", ylim=(0, 0.6))
    return figure


def _error_figure(errors: xr.Dataset) -> Figure:
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    example, second, recovered = figure.subplots(1, 3)
    example.plot(errors["example_flat_error"], errors["example_structure_error"], ".")
    example.axline((0.2, 0.2), slope=1, color="black", ls=":")
    example.set(title="One agent's rewarded trials", xlabel="flat error", ylabel="structure error")
    kinds = {
        kind: errors[f"{kind}_error_in_second_context"].mean() for kind in ("flat", "structure")
    }
    second.bar(list(kinds), list(kinds.values()), color=["C0", "C1"])
    second.set(title="First reward in the second context of a task-set", ylabel="prediction error")
    weights = {f"true weight {b}": errors[f"recovered_{b}"] for b in (0, 0.3)}
    plots.distributions(weights, ax=recovered)
    recovered.set(title="Synthetic EEG", ylabel="each agent's weight on the residual")
    return figure
