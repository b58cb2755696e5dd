"""Florensa, Held, Geng & Abbeel (2018), Automatic goal generation for RL agents.

The paper gives curves alone, from TRPO. These are PPO's, with targets of our own.
"""

from typing import Any

import jax
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import GoalConditioned, GoalGAN, RejectionSampling
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, mean_is_positive
from jaxrl_struct.experiments.stacking import stacked
from jaxrl_struct.experiments.stages import scored_in_stages

PAPER = "Florensa et al. (2018)"
SEEDS, STAGES, TEST_EPISODES = 10, 6, 256
SPIRAL, DIMENSIONS, GATED = 0, (2, 3, 4, 5, 6), 5
GAN, UNIFORM, PENALISED, ORACLE, UNLABELLED = METHODS = (
    *("Goal GAN", "uniform", "uniform, distance penalty", "oracle", "GAN, every label 1"),
)


def agent_for(method: str, env: Any, params: Any, is_spiral: bool) -> Any:
    """Return a method's agent. The slab's episodes are shorter, and so are its rounds."""
    rounds: dict[str, Any] = {"rollouts_per_round": 16 if is_spiral else 8}
    if method == ORACLE:
        keys = jax.random.split(jax.random.key(0), 4096)
        return RejectionSampling(
            candidates=jax.vmap(env.feasible_goal, (0, None))(keys, params), **rounds
        )
    if method in (GAN, UNLABELLED):
        return GoalGAN(use_labels=method == GAN, **rounds)
    penalty = (0.003 if is_spiral else 0.1) * (method == PENALISED)
    return GoalConditioned(distance_penalty=penalty, **rounds)


def coverage(method: str, dimensions: int, quick: bool) -> xr.DataArray:
    """Return the success on the task's own goals, by the steps learned from."""
    is_spiral = dimensions == SPIRAL
    task = make("PointSpiral") if is_spiral else make("PointSlab", dimensions=dimensions)
    agent = agent_for(method, *task, is_spiral)
    steps = agent.steps_to_learn() * (2 if quick else 128 if is_spiral else 32)
    factor = 2 if method == ORACLE else 1  # as in the paper, its labels are free
    found = scored_in_stages(
        agent,
        task,
        lambda tests: tests["reward"],
        seeds=2 if quick else SEEDS,
        stages=1 if quick else STAGES,
        steps=factor * steps,
        test_episodes=TEST_EPISODES,
    )
    return found.assign_coords(trained=found["trained"] // factor).rename("coverage")


def run(quick: bool = False) -> Report:
    """A generator of goals covers a maze faster than uniform goals do (Florensa et al. 2018)."""
    cases = [(method, size) for method in METHODS for size in (SPIRAL, GATED)]
    cases += [(method, size) for size in DIMENSIONS if size != GATED for method in (GAN, UNIFORM)]
    cases = cases[:4] if quick else cases
    curves = each_at_once(lambda case: coverage(case[0], case[1], quick), cases)
    area = {method: x.mean("trained") for (method, size), x in curves.items() if size == SPIRAL}
    final = {case: x.isel(trained=-1, drop=True) for case, x in curves.items()}
    lead = (final[GAN, GATED] - final[UNIFORM, GATED]).mean()
    claims = [at_least(f"{GATED} dimensions: coverage above uniform goals'", TARGET, 0.2, lead)]
    claims += [
        mean_is_positive(
            f"Spiral: area under the coverage curve, above that of {method}",
            TARGET if method == UNIFORM else PAPER,
            area[GAN] - area[method],
            0,
            expected=method == UNIFORM,  # the other leads are too small for ten seeds to settle
        )
        for method in area
        if method not in (GAN, ORACLE)
    ]

    figure = Figure(figsize=(14, 4.4), layout="constrained")
    *panels, by_size = figure.subplots(1, 3, sharey=True)
    for ax, size, title in zip(
        panels, (SPIRAL, GATED), ("Spiral", f"Slab, {GATED} dimensions"), strict=True
    ):
        plots.curves({method: x for (method, own), x in curves.items() if own == size}, ax)
        ax.set(title=title, xlabel="steps learned from", ylim=(0, 1.02))
        ax.ticklabel_format(axis="x", scilimits=(6, 6))
    panels[1].get_legend().remove()
    sizes = [n for n in DIMENSIONS if (GAN, n) in final]
    slabs = {x: stacked({n: final[x, n] for n in sizes}, "dimensions") for x in (GAN, UNIFORM)}
    plots.curves(slabs, by_size).set_title("Slab, at the end")
    runs = {
        f"slab_{size}" if size else "spiral": xr.Dataset(
            {x: curves[x, n] for x, n in cases if n == size}
        )
        for size in dict.fromkeys(size for _, size in cases)
    }
    return Report(claims, {"florensa2018": figure}, runs)
