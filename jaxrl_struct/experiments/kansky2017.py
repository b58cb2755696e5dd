"""Schemas learned on Breakout carry over to its variants (Kansky et al. 2017)."""

from functools import partial
from typing import Any

import jax
import numpy as np
import optax
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import ops, plots
from jaxrl_struct.agents import PPO, BallFollower, BeamPlanner, Schemas, learn_schemas
from jaxrl_struct.envs import make
from jaxrl_struct.envs.schema_breakout import COLUMNS, SOLID, VARIANTS
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, matches
from jaxrl_struct.experiments.stacking import stacked
from jaxrl_struct.experiments.supervised import by_model
from jaxrl_struct.networks import ConvNet
from jaxrl_struct.running import simulate, sweep

FRAMES, PPO_STEPS = 50_000, 1_024_000
TRAINING = {"lives": 100, "max_steps_in_episode": 1250}  # long enough to get above the bricks


def recorded(seed: int, frames: int) -> list[Any]:
    """Return the frames, actions, next frames and rewards of the script's play, less the serves."""
    names = "observation", "action", "next_observation", "reward"
    key, game = jax.random.key(seed), make("SchemaBreakout", **TRAINING)
    steps = simulate(key, BallFollower(), *game, steps=frames, record=names[::2])
    in_play = np.asarray(steps["observation"])[..., :SOLID].any((1, 2, 3))
    return [np.asarray(steps[name])[in_play] for name in names]


@jax.jit
def errors(schemas: Schemas, frames: Any, actions: Any, next_frames: Any, rewards: Any) -> Any:
    """Return in how many steps the schemas get anything wrong."""

    def is_wrong(step: Any) -> Any:
        planes, reward = schemas.advanced(
            ops.bit_planes(step[0])[..., None], step[1][None], COLUMNS
        )
        return (planes[..., 0] != ops.bit_planes(step[2])).any() | (reward[0] != step[3])

    return jax.lax.map(is_wrong, (frames, actions, next_frames, rewards)).sum()


def scores(agent: Any, seeds: list[int], episodes: int, **options: Any) -> xr.DataArray:
    """Return the mean score in each variant, without learning."""
    size = {"seeds": seeds, "episodes": episodes, "grid": {"variant": VARIANTS}}
    runs = sweep(agent, *make("SchemaBreakout"), learn=False, progress=False, **size, **options)
    return runs["reward"].mean("episode")


def flat_agent(steps: int) -> PPO:
    """Return the baseline, which does better after standard games than after longer ones."""
    return PPO(
        network=ConvNet(((16, 3, 2),), (128,)),
        learning_rate=optax.linear_schedule(0.003, 0, steps),
        discount=0.95,
        entropy_weight=0.04,
        rollout_length=32,
        minibatches=4,
    )


def run(quick: bool = False) -> Report:
    """Schema networks transfer to new Breakout layouts, and PPO does not (Kansky et al. 2017)."""
    frames, steps, episodes = (500, 1024, 1) if quick else (FRAMES, PPO_STEPS, 32)
    seeds = list(range(2 if quick else 4))

    def learned(seed: int) -> tuple[int, xr.DataArray]:
        data = recorded(seed, frames)
        schemas = learn_schemas(*data, num_actions=3, seed=seed)
        return int(errors(schemas, *data)), scores(BeamPlanner(schemas=schemas), [seed], episodes)

    wrong, planned = zip(*each_at_once(learned, seeds).values(), strict=True)
    ppo, game = flat_agent(steps), make("SchemaBreakout")
    trained = sweep(ppo, *game, seeds=seeds, steps=steps, final_states=True, progress=False)
    rivals = {
        "true rules": partial(scores, BeamPlanner(), seeds, episodes),
        "PPO": partial(scores, ppo, seeds, 64, start=trained),
        "random": partial(scores, BallFollower(epsilon=1.0), seeds, 64),
    }
    found: dict[str, Any] = {"schemas": xr.concat(planned, "seed")}
    found |= each_at_once(lambda name: rivals[name](), rivals)
    score = stacked(found, "model")
    ours, ceiling, flat, floor = score.rename("score").mean("seed")
    share, lead = (ours - floor) / (ceiling - floor), ours - flat
    claims = [matches("training steps that the schemas get wrong", TARGET, 0, sum(wrong))]
    competence = ((flat - floor) / (ceiling - floor)).sel(variant="standard")
    claims.append(at_least("standard: PPO's share of the ceiling", TARGET, 0.7, competence))
    for name in VARIANTS[1:]:
        claims += [
            at_least(f"{name}: share of the ceiling", TARGET, 0.8, share.sel(variant=name)),
            at_least(f"{name}: lead over PPO", TARGET, 0, lead.sel(variant=name)),
        ]
    figure = Figure(figsize=(11, 4), layout="constrained")
    training, bars = figure.subplots(1, 2, width_ratios=[2, 3])
    plots.curves({"PPO": trained["episode_reward"]}, training).set_title(
        "Training in the standard game"
    )
    plots.bars(by_model(score.rename("score")), bars).set(
        title="With no more learning", ymargin=0.3
    )
    runs = {"scores": xr.Dataset({"score": score}), "ppo": trained[["episode_reward"]]}
    return Report(claims, {"breakout": figure}, runs)
