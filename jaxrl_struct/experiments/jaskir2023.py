"""Jaskir & Frank (2023): opponent actors whose dopamine adapts to how rich a bandit is.

Each model has one setting for each number of arms: the best on a coarse grid for the rich and the
lean bandit together.
"""

import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import agents, plots
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import OURS, Claim, Report, mean_is_positive, mean_matches
from jaxrl_struct.experiments.trial_scores import summary, whole_task

BANDITS = {"rich": "RichBandit", "lean": "LeanBandit"}
AGENTS = {
    2: {
        "OpAL*": agents.OpALStar(),
        "OpAL+": agents.OpALStar(actor_learning_rate=0.7, dopamine_gain=0.0),
        "Q-learning": agents.DeltaRule(0.1, 20.0, initial_value=0.5),
    },
    6: {
        "OpAL*": agents.OpALStar(actor_learning_rate=0.7, inverse_temperature=2.0),
        "OpAL+": agents.OpALStar(inverse_temperature=5.0, dopamine_gain=0.0),
        "Q-learning": agents.DeltaRule(0.1, 30.0, initial_value=0.5),
    },
}
BEST_ARM = {  # its share of 250 choices by each agent in turn, with standard errors
    ("rich", 2): ((0.834, 0.0043), (0.7908, 0.0045), (0.8009, 0.0036)),
    ("lean", 2): ((0.8116, 0.0047), (0.7876, 0.0031), (0.7205, 0.0021)),
    ("rich", 6): ((0.4714, 0.0055), (0.3929, 0.005), (0.4445, 0.0055)),
    ("lean", 6): ((0.4627, 0.0044), (0.4775, 0.0052), (0.299, 0.0019)),
}
FILE_NAMES = {"OpAL*": "opal_star", "OpAL+": "opal_plus", "Q-learning": "q_learning"}


def run(quick: bool = False) -> Report:
    """OpAL* against Q-learning in rich and lean bandits (Jaskir & Frank 2023)."""
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    claims, saved, gains, expected = [], {}, {}, {}
    for ax, ((bandit, arms), references) in zip(
        figure.subplots(2, 2).flat, BEST_ARM.items(), strict=True
    ):
        task, title = make(BANDITS[bandit], arms=arms), f"{bandit.title()}, {arms} arms"
        curves = {}
        for (name, agent), reference in zip(AGENTS[arms].items(), references, strict=True):
            runs = whole_task(agent, task, 32 if quick else 10_000, ["correct"])
            curves[name] = runs["correct"].coarsen(time=10).mean().rename(time="trial")  # type: ignore[attr-defined]
            claims.append(
                mean_matches(
                    f"{title}: best arm, {name}", OURS, curves[name].mean("trial"), *reference
                )
            )
            saved[f"{bandit}_{arms}_{FILE_NAMES[name]}"] = summary(runs, {"best_arm": curves[name]})
        gains[bandit, arms] = (curves["OpAL*"] - curves["Q-learning"]).mean("trial")
        expected[bandit, arms] = references[0][0] - references[2][0]
        plots.curves(curves, ax).set(title=title, ylabel="share of choices of the best arm")
    return Report(claims + _gains(gains, expected), {"bandits": figure}, saved)


def _gains(
    gains: dict[tuple[str, int], xr.DataArray], expected: dict[tuple[str, int], float]
) -> list[Claim]:
    claims = [
        mean_is_positive(
            f"{b.title()}, {arms} arms: OpAL* beats Q-learning", OURS, gain, expected[b, arms]
        )
        for (b, arms), gain in gains.items()
    ]
    for arms in AGENTS:
        lean, rich = ("lean", arms), ("rich", arms)
        claim = f"{arms} arms: OpAL* gains more in the lean bandit than in the rich"
        more = expected[lean] - expected[rich]
        claims.append(mean_is_positive(claim, OURS, gains[lean] - gains[rich], more))
    return claims
