"""Progressive networks transfer between variants of Pong, and forget nothing (Rusu et al. 2016)."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import PPO
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import each_at_once, side_by_side
from jaxrl_struct.experiments.report import TARGET, Report, at_least, matches
from jaxrl_struct.experiments.supervised import by_model
from jaxrl_struct.networks import Progressive
from jaxrl_struct.running import sweep, transplant

VARIANTS: dict[str, dict[str, Any]] = {
    "noisy": {"noise": 0.3},
    "inverted": {"inverted": True},
    "vertical flip": {"flip_vertical": True},
    "horizontal flip": {"flip_horizontal": True},
    "both flips": {"flip_vertical": True, "flip_horizontal": True},
}
# Without padding these windows still reach every pixel, the paddle's last column among them.
COLUMN = Progressive(convolutions=((8, 4, 2), (16, 3, 1)), padding="VALID")
NETWORKS = {
    "scratch": COLUMN,
    "tune the output": COLUMN.clone(freeze_all=True),
    "tune everything": COLUMN,
    "progressive": COLUMN.clone(columns=2),
}
SEEDS, STEPS, TESTS = 5, 153_600, 32


def learner(model: str) -> PPO:
    """Return PPO with one of `NETWORKS`."""
    return PPO(
        network=NETWORKS[model],
        num_envs=16,
        rollout_length=32,
        minibatches=4,
        discount=0.95,
        learning_rate=0.003,
    )


def on_source(start: Any, seeds: int) -> xr.Dataset:
    """Play the first task with one column, and record all that the network puts out."""
    size = {"seeds": seeds, "episodes": TESTS, "record": ["value", "log_probability"]}
    return sweep(
        learner("scratch"), *make("WallPong"), start=start, learn=False, progress=False, **size
    )


def run(quick: bool = False) -> Report:
    """Progressive networks transfer to Pong's variants, and forget nothing (Rusu et al. 2016)."""
    seeds, steps, variants = (2, 6400, ["both flips"]) if quick else (SEEDS, STEPS, list(VARIANTS))
    size = {"seeds": seeds, "steps": steps, "final_states": True, "progress": False}
    pong, single = make("WallPong"), learner("scratch")
    source = sweep(single, *pong, **size)

    def trained(variant: str, model: str) -> xr.Dataset:
        agent, task = learner(model), make("WallPong", **VARIANTS[variant])
        start = None if model == "scratch" else transplant(source, agent, *task)
        return sweep(agent, *task, start=start, **size)

    runs = side_by_side(trained, variants, NETWORKS)
    # Draws follow a state's count of steps, which transplanting sets to 0.
    before = on_source(transplant(source, single, *pong), seeds)
    floor = float(on_source(None, seeds)["reward"].mean())

    def remembered(variant: str) -> tuple[int, xr.DataArray]:
        column = transplant([runs[variant]["progressive"], source], single, *pong)
        after = on_source(column, seeds)
        differs = sum(not after[name].equals(before[name]) for name in ("value", "log_probability"))
        return differs, on_source(runs[variant]["tune everything"], seeds)["reward"].mean("episode")

    differs, tuned = zip(*each_at_once(remembered, variants).values(), strict=True)
    along = xr.DataArray(variants, dims="variant")
    models = xr.DataArray(list(NETWORKS), dims="model")
    curves = xr.concat(
        [
            xr.concat([x["episode_reward"] for x in runs[name].values()], models)
            for name in variants
        ],
        along,
    )
    area = curves.mean("step") - floor
    transfer = (area / area.sel(model="scratch", drop=True).mean("seed")).rename("transfer")
    mean, kept = transfer.mean(["variant", "seed"]), xr.concat(tuned, along)
    losses = before["reward"].mean() - kept.mean("seed").sel(
        variant=[x for x in variants if "flip" in x]
    )
    ours = float(mean.sel(model="progressive"))
    claims = [
        matches("outputs on the first task that changed, bit for bit", TARGET, 0, np.sum(differs)),
        at_least(
            "first task's score lost by tuning everything on any flip", TARGET, 1, losses.min()
        ),
        at_least("progressive's mean transfer, against scratch", TARGET, 1, ours),
        at_least(
            "and against tuning the output", TARGET, mean.sel(model="tune the output").item(), ours
        ),
    ]
    figure = Figure(figsize=(13, 7), layout="constrained")
    *panels, bars = figure.subplots(2, 3).ravel()
    for variant, ax in zip(variants, panels, strict=False):
        plots.curves(by_model(curves.sel(variant=variant)), ax, 2).set_title(variant)
        ax.legend().remove()
        ax.locator_params("x", nbins=4)
    plots.bars(by_model(transfer), bars).set(
        title="Area under the curve, over scratch's", ymargin=0.35
    )
    bars.tick_params("x", labelrotation=20)
    found = {"episode_reward": curves, "transfer": transfer, "source_after_tuning": kept}
    return Report(
        claims,
        {"pong": figure},
        {"pong": xr.Dataset(found | {"source": before["reward"].mean("episode")})},
    )
