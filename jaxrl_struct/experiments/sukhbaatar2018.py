"""Sukhbaatar et al. (2018), Intrinsic motivation and automatic curricula via asymmetric self-play.

Fig. 2: the long hallway, with tables.
"""

import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import TabularSelfPlay
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most, mean_is_positive
from jaxrl_struct.experiments.stages import scored_in_stages

PAPER = "Sukhbaatar et al. (2018), Fig. 2"
SEEDS, STAGE, STAGES, GATED = 10, 25_000, 12, 200_000
_BASE = TabularSelfPlay(self_play_share=1.0, longest_episode=60)
AGENTS = {
    "self-play": _BASE,
    "target only": _BASE.replace(self_play_share=0.0),
    "random Alice": _BASE.replace(alice="wandering"),
    "visit bonus": _BASE.replace(self_play_share=0.0, visit_bonus=1.0),
}


def run(quick: bool = False) -> Report:
    """Self-play teaches Bob a hallway faster than its own task does (Sukhbaatar et al. 2018)."""
    env, params = make("Hallway")

    def success(name: str) -> xr.DataArray:
        return scored_in_stages(
            AGENTS[name],
            (env, params),
            lambda tests: env.succeeded(tests, params),
            seeds=2 if quick else SEEDS,
            stages=2 if quick else STAGES,
            episodes=1000 if quick else STAGE,
            test_episodes=2000,
        ).rename("success")

    curves = each_at_once(success, AGENTS)
    found = {name: x.sel(trained=GATED, method="nearest") for name, x in curves.items()}
    lead = {name: found["self-play"] - x for name, x in found.items()}
    random, plain = curves["random Alice"], curves["target only"]
    claims = [
        at_least(
            "Self-play's success after 200,000 episodes", TARGET, 0.9, found["self-play"].mean()
        ),
        at_least("Its lead over the target task alone", TARGET, 0.1, lead["target only"].mean()),
        at_least("Its lead over a random Alice", TARGET, 0.2, lead["random Alice"].mean()),
        at_most(
            "Its distance from the visit bonus",
            PAPER,
            0.05,
            abs(lead["visit bonus"].mean()),
            expected=False,
        ),
        mean_is_positive(
            "The visit bonus helps too", PAPER, found["visit bonus"] - found["target only"], 0
        ),
        mean_is_positive("A random Alice helps early", PAPER, (random - plain).isel(trained=0), 0),
        mean_is_positive("A random Alice hurts late", PAPER, (plain - random).isel(trained=-1), 0),
    ]
    figure = Figure(figsize=(6.5, 4.5), layout="constrained")
    plots.curves(curves, figure.subplots()).set(xlabel="training episodes", title="Long hallway")
    return Report(claims, {"hallway": figure}, {"hallway": xr.Dataset(curves)})
