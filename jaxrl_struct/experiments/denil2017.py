"""A programmable agent reaches for blocks that were never its target (Denil et al. 2017)."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.envs.reach import WITHIN, Reach, ReachParams
from jaxrl_struct.experiments.report import TARGET, Report, at_least
from jaxrl_struct.experiments.supervised import Flattened, Lesson, by_model, compared, with_outputs
from jaxrl_struct.networks import ProgrammableNetwork, RelationNetwork

TESTS = 1000


def distances(network: Any, key: PRNGKeyArray, episodes: int, held_out: bool = False) -> Array:
    """Return the distance [steps, episodes] to the target, differentiably."""
    env, params = Reach(), ReachParams(held_out=held_out)

    def step(now: Any, _: None) -> Any:
        moved = jax.vmap(lambda state, action: env.step_with((), state, action, params)[:3])
        obs, state, reward = moved(now[1], jnp.tanh(network(now[0])))
        return (obs, state), -reward

    start = jax.vmap(lambda key: env.reset_env(key, params))(jax.random.split(key, episodes))
    return lax.scan(step, start, length=params.max_steps_in_episode)[1]


def reached(key: PRNGKeyArray, lesson: Lesson) -> dict[str, Array]:
    """Train through the dynamics, and return the success with trained and held-out targets."""
    test_key, key = jax.random.split(key)
    example = jax.tree.map(lambda x: x[None], Reach().reset_env(key, ReachParams())[0])
    network, losses = lesson.trained(
        key, example, lambda network, key: distances(network, key, lesson.batch).mean()
    )
    ends = lax.map(lambda x: distances(network, test_key, TESTS, x)[-1], jnp.array([False, True]))
    return {"loss": losses, "success": (ends < WITHIN).mean(1)}


def lessons(updates: int) -> dict[str, Lesson]:
    """Return the three models."""
    trunks = {
        "programmable": (ProgrammableNetwork(), 0.01),
        "MLP": (Flattened((128, 128, 128)), 0.01),
        "relation network": (RelationNetwork((64,), (64, 64)), 0.01),
    }
    return {
        name: Lesson(network=with_outputs(trunk, 2), updates=updates, learning_rate=rate)
        for name, (trunk, rate) in trunks.items()
    }


def run(quick: bool = False) -> Report:
    """Programs carry a reaching policy to targets never named in training (Denil et al. 2017)."""
    runs = compared(reached, lessons(20 if quick else 3000), 2 if quick else 4)
    runs = runs.rename(success_0="targets").assign_coords(targets=["trained", "held out"])
    (trained, held_out), (_, flat), _ = runs["success"].mean("seed").values
    claims = [
        at_least("success with trained targets", TARGET, 0.9, trained),
        at_least("success with held-out targets", TARGET, 0.8, held_out),
        at_least("the lead there over an MLP", TARGET, 0.3, held_out - flat),
    ]
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, bars = figure.subplots(1, 2)
    plots.curves(by_model(runs["loss"]), losses).set(title="Training", ylabel="mean distance")
    plots.bars(by_model(runs["success"]), bars).set(title="Ending at the target", ylim=(0, 1.3))
    return Report(claims, {"reach": figure}, {"reach": runs})
