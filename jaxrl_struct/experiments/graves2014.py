"""A neural Turing machine copies sequences longer than any it has seen (Graves et al. 2014)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
import xarray as xr
from flax import linen as nn
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import PPO
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import side_by_side
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most
from jaxrl_struct.experiments.stacking import stacked
from jaxrl_struct.experiments.supervised import Lesson, by_model, compared, with_outputs
from jaxrl_struct.networks import MLP, DNCCell, NTMCell, Recurrent
from jaxrl_struct.running import sweep

BITS, LONGEST, TESTED, SEEDS = 8, 8, (8, 16, 20), 5
TRUNKS = {
    "NTM": Recurrent(MLP((32,)), NTMCell(32, 16, 8)),
    "DNC": Recurrent(MLP((32,)), DNCCell(32, 8, 8)),
    "LSTM": Recurrent(MLP((32,)), nn.OptimizedLSTMCell(32)),
    "no memory": MLP((32,)),
}
CHAIN, CHAIN_STEPS = {"memory_length": 10}, 307_200


def copying(key: PRNGKeyArray, lengths: Array, longest: int) -> tuple[Array, Array, Array]:
    """Return inputs (bits, then a delimiter, then blanks), targets, and the steps that answer."""
    time, lengths = jnp.arange(2 * longest + 1), lengths[:, None]
    bits = (
        jax.random.bernoulli(key, shape=(len(lengths), len(time), BITS))
        & (time < lengths)[..., None]
    )
    targets = jnp.take_along_axis(bits, jnp.maximum(time - lengths - 1, 0)[..., None], 1)
    inputs = jnp.concatenate([bits, (time == lengths)[..., None]], -1)
    return inputs.astype(float), targets, (time > lengths) & (time <= 2 * lengths)


def copied(key: PRNGKeyArray, lesson: Lesson) -> dict[str, Array]:
    """Train on lengths up to 8, and return the share of wrong bits at each of `TESTED`."""
    test_key, key = jax.random.split(key)

    def loss(network: Any, key: PRNGKeyArray) -> Array:
        length_key, key = jax.random.split(key)
        lengths = jax.random.randint(length_key, (lesson.batch,), 1, LONGEST + 1)
        inputs, targets, asked = copying(key, lengths, LONGEST)
        return (
            optax.sigmoid_binary_cross_entropy(network(inputs), targets).mean(-1).mean(where=asked)
        )

    network, losses = lesson.trained(key, jnp.zeros((1, 1, BITS + 1)), loss)
    inputs, targets, asked = copying(test_key, jnp.repeat(jnp.array(TESTED), 128), max(TESTED))
    wrong = ((network(inputs) > 0) != targets).mean(-1).mean(1, where=asked)
    return {"loss": losses, "error": wrong.reshape(len(TESTED), -1).mean(1)}


def lessons(updates: int) -> dict[str, Lesson]:
    """Return the three cells. The LSTM is given four times the updates."""
    cells = {"NTM": NTMCell(), "DNC": DNCCell(slots=24), "LSTM": nn.OptimizedLSTMCell(128)}
    return {
        name: Lesson(
            network=with_outputs(nn.RNN(cell), BITS),
            updates=updates * (4 if name == "LSTM" else 1),
            batch=16,
            learning_rate=0.01 if name == "LSTM" else 0.005,
        )
        for name, cell in cells.items()
    }


def remembered(trunk: str, seeds: Any, steps: int, **chain: int) -> xr.DataArray:
    """Return PPO's learning curve on MemoryChain, with a rollout of two episodes."""
    length = 2 * (chain["memory_length"] + 1)
    agent = PPO(network=TRUNKS[trunk], rollout_length=length, minibatches=2, learning_rate=0.005)
    task = make("MemoryChain-bsuite", **chain)
    return sweep(agent, *task, seeds=seeds, steps=steps, window=steps // 20, progress=False)[
        "episode_reward"
    ]


def run(quick: bool = False) -> Report:
    """An NTM copies longer sequences than it saw, and an LSTM does not (Graves et al. 2014)."""
    seeds, updates, steps = (2, 20, 7040) if quick else (SEEDS, 5000, CHAIN_STEPS)
    copies = compared(copied, lessons(updates), seeds)
    copies = copies.rename(error_0="length").assign_coords(length=list(TESTED))
    error = copies["error"].median("seed")
    claims = [
        at_most("NTM: wrong bits at length 16", TARGET, 0.01, error.sel(model="NTM", length=16)),
        at_most("LSTM: wrong bits at length 8", TARGET, 0.02, error.sel(model="LSTM", length=8)),
        at_least("LSTM: wrong bits at length 16", TARGET, 0.2, error.sel(model="LSTM", length=16)),
        at_most("DNC: wrong bits at length 8", TARGET, 0.01, error.sel(model="DNC", length=8)),
    ]
    chains = {"1 bit, 10 steps": CHAIN} | (
        {} if quick else {"4 bits, 30 steps": {"memory_length": 30, "num_bits": 4}}
    )
    found = side_by_side(
        lambda chain, trunk: remembered(trunk, seeds, steps, **chains[chain]), chains, TRUNKS
    )
    for name, curve in next(iter(found.values())).items():
        last = curve.isel(step=-1).median()
        claims.append(
            at_most(f"MemoryChain, {name}: distance from 0", TARGET, 0.1, abs(last))
            if name == "no memory"
            else at_least(f"MemoryChain, {name}: return", TARGET, 0.9, last)
        )
    figure = Figure(figsize=(13, 4), layout="constrained")
    bars, *panels = figure.subplots(1, 1 + len(found))
    plots.bars(by_model(copies["error"]), bars).set(
        title="Copying, trained up to 8", ylabel="wrong bits", ylim=(0, 0.65)
    )
    for (name, curves), ax in zip(found.items(), panels, strict=True):
        plots.curves(curves, ax).set_title(f"MemoryChain, {name}")
        ax.locator_params("x", nbins=4)
    chain = stacked({name: stacked(x, "model") for name, x in found.items()}, "chain").to_dataset()
    return Report(claims, {"memory": figure}, {"copy": copies, "chain": chain})
