"""Deep symbolic RL collects crosses and avoids circles (Garnelo, Arulkumaran & Shanahan 2016)."""

from typing import Any

import jax
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import DQN, DeepSymbolic, Detector
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most
from jaxrl_struct.experiments.stacking import stacked
from jaxrl_struct.experiments.supervised import drawn
from jaxrl_struct.networks import ConvNet, PatchAutoencoder
from jaxrl_struct.running import sweep, train

FRAMES, STEPS, TESTS, LENGTH = 5000, 20_000, 100, 100
RATES = (0.0003, 0.001, 0.003)


@jax.jit
def detector_from(key: PRNGKeyArray) -> Detector:
    """Train the autoencoder on random boards, and find the types in 50 of them."""
    env, params = make("CrossesAndCircles", view="pixels")
    board_key, first_key, key = jax.random.split(key, 3)
    frames = jax.vmap(lambda x: env.reset_env(x, params)[0])(jax.random.split(board_key, FRAMES))
    autoencoder = PatchAutoencoder()

    def loss(weights: Any, key: PRNGKeyArray) -> Array:
        batch = drawn(key, frames, 16)
        return ((autoencoder.apply(weights, batch) - batch) ** 2).mean()

    first = autoencoder.init(first_key, frames[:1])
    weights = train(key, first, loss, updates=1000, learning_rate=0.01)[0]
    return Detector.of(autoencoder, weights, frames[:50])


def collected(agent: Any, view: str, seeds: list[int], steps: int, **options: Any) -> xr.Dataset:
    """Return the training curve, and the crosses and circles in an episode on new boards."""
    game = make("CrossesAndCircles", view=view)
    shared: dict[str, Any] = {"progress": False} | options
    runs = sweep(
        agent, *game, seeds=seeds, steps=steps, window=steps // 10, final_states=True, **shared
    )
    tests = sweep(
        agent,
        *game,
        seeds=[seed + 1000 for seed in seeds],
        steps=TESTS * LENGTH,
        start=runs,
        learn=False,
        record="step_reward",
        **shared,
    )
    rewards = tests["step_reward"].assign_coords(seed=seeds)
    counts = {
        "crosses": (rewards > 0).sum("time") / TESTS,
        "circles": (rewards < 0).sum("time") / TESTS,
    }
    return xr.Dataset(counts | {"episode_reward": runs["episode_reward"]})


def run(quick: bool = False) -> Report:
    """A symbolic agent learns from pixels in 200 episodes; DQN does not (Garnelo et al. 2016)."""
    seeds, steps = (list(range(2)), 4000) if quick else (list(range(10)), STEPS)

    def from_pixels(seed: int) -> xr.Dataset:
        agent = DeepSymbolic(detector=detector_from(jax.random.key(seed)), slots=32)
        return collected(agent, "pixels", [seed], steps)

    dqn = DQN(
        network=ConvNet(((8, 5, 5), (16, 3, 2)), (64,)),
        num_envs=2,
        batch_size=32,
        replay_size=steps,
        target_period=500,
        discount=0.9,
        epsilon=0.1,
        exploration_steps=steps // 2,
    )
    tuned = collected(dqn, "pixels", seeds[:4], steps, grid={"learning_rate": RATES})
    best = (tuned["crosses"] - tuned["circles"]).mean("seed").idxmax()
    found = {
        "true symbols": collected(DeepSymbolic(), "objects", seeds, steps),
        "from pixels": xr.concat(each_at_once(from_pixels, seeds).values(), "seed"),
        "DQN": tuned.sel(learning_rate=best, drop=True),
    }
    share = {
        name: float(x["crosses"].sum() / (x["crosses"] + x["circles"]).sum())
        for name, x in found.items()
    }
    gap = abs(share["from pixels"] - share["true symbols"])
    claims = [
        at_least("share of crosses, with true symbols", TARGET, 0.7, share["true symbols"]),
        at_most("the gap to that from pixels", TARGET, 0.05, gap),
        at_most("DQN's share, at its best learning rate", TARGET, 0.6, share["DQN"]),
    ]
    figure = Figure(figsize=(10, 4), layout="constrained")
    curves, bars = figure.subplots(1, 2)
    plots.curves({name: x["episode_reward"] for name, x in found.items()}, curves).set_title(
        "Training"
    )
    counts = {
        x: y[["crosses", "circles"]].to_dataarray("kind", "collected") for x, y in found.items()
    }
    plots.bars(counts, bars).set(title="In an episode on a new board", ymargin=0.3)
    runs = stacked(found, "agent")
    return Report(claims, {"collecting": figure}, {"collecting": runs})
