"""Bubble sort learned from call traces works on longer arrays (Reed & de Freitas 2016)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr
from flax import linen as nn
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import Interpreter, ProgramCore, record_calls, trace_loss
from jaxrl_struct.core import static
from jaxrl_struct.envs import make
from jaxrl_struct.envs.sorting import BUBBLE_SORT, DIGITS, Sorting, SortingParams
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most
from jaxrl_struct.experiments.supervised import Lesson, by_model, compared, drawn, with_outputs
from jaxrl_struct.networks import network_domain
from jaxrl_struct.running import sweep, train

TRAINED, TESTED, TESTS = range(2, 9), (4, 8, 16), 100
SEEDS, TRACES, UPDATES = 5, 64, 2000
CORE = ProgramCore(len(BUBBLE_SORT), Sorting.num_actions)  # type: ignore[arg-type]


def examples(traces: int) -> tuple[Array, Any]:
    """Return the keys and lengths of the training arrays, which all seeds and models share."""
    return jax.random.split(jax.random.key(2**20), traces * len(TRAINED)), np.repeat(
        TRAINED, traces
    )


@partial(jax.jit, static_argnums=2)
def fitted(key: PRNGKeyArray, calls: Any, updates: int) -> Any:
    """Return the core's weights."""
    first_key, key = jax.random.split(key)
    rate, loss = optax.cosine_decay_schedule(0.01, updates), partial(trace_loss, CORE, calls)
    first = CORE.untrained(first_key, calls)
    return train(key, first, loss, updates=updates, learning_rate=rate, max_gradient_norm=1.0)[0]


def interpreted(weights: Any, arrays: int) -> xr.DataArray:
    """Return the share of new arrays of each length that the programs sort, running freely."""
    agent, grid = Interpreter(core=CORE, weights=weights), {"length": TESTED}
    runs = sweep(
        agent,
        *make("Sorting"),
        seeds=arrays,
        episodes=1,
        grid=grid,
        final_states=True,
        progress=False,
    )
    return (runs["reward"] * ~runs["state.stuck"]).mean(["seed", "episode"])


class Mapping(Lesson):
    """`traces` is the number of arrays of each length, or 0 for new ones without end."""

    traces: int = static(0)


def mapped(key: PRNGKeyArray, lesson: Mapping) -> dict[str, Array]:
    """Train an LSTM to read an array and write it sorted, and return the shares wholly right."""
    digits = jax.vmap(lambda key: Sorting().reset_env(key, SortingParams())[1].digits)

    def answered(network: Any, arrays: Array, lengths: Array, longest: int) -> Any:
        time, lengths = jnp.arange(2 * longest), lengths[:, None]
        arrays = jnp.where(time < lengths, arrays[:, : len(time)], DIGITS)
        targets = jnp.take_along_axis(jnp.sort(arrays), jnp.maximum(time - lengths, 0), 1)
        # It is fed its last answer. That is right whenever all so far are, which is what counts.
        previous = jnp.where(time == lengths, DIGITS, jnp.roll(targets, 1, 1))
        inputs = jax.nn.one_hot(
            jnp.where(time < lengths, arrays, DIGITS + previous), 2 * DIGITS + 1
        )
        return network(inputs), targets % DIGITS, (time >= lengths) & (time < 2 * lengths)

    def loss(network: Any, key: PRNGKeyArray) -> Array:
        keys, lengths = drawn(
            key, jax.tree.map(jnp.asarray, examples(lesson.traces or 1)), lesson.batch
        )
        keys = keys if lesson.traces else jax.random.split(key, lesson.batch)
        logits, targets, asked = answered(network, digits(keys), lengths, max(TRAINED))
        return optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean(where=asked)

    test_key, key = jax.random.split(key)
    network, losses = lesson.trained(key, jnp.zeros((1, 1, 2 * DIGITS + 1)), loss)
    lengths = jnp.repeat(jnp.array(TESTED), TESTS)
    logits, targets, asked = answered(
        network, digits(jax.random.split(test_key, len(lengths))), lengths, max(TESTED)
    )
    right = (logits.argmax(-1) == targets).all(1, where=asked)
    return {"loss": losses, "sorted": right.reshape(len(TESTED), -1).mean(1)}


def run(quick: bool = False) -> Report:
    """Learned programs sort longer arrays; an LSTM does not (Reed & de Freitas 2016)."""
    seeds, traces, updates, arrays = (2, 1, 20, 2) if quick else (SEEDS, TRACES, UPDATES, TESTS)
    keys, lengths = examples(traces)
    episodes = [(key, make("Sorting", length=n)[1]) for key, n in zip(keys, lengths, strict=True)]
    calls = record_calls(BUBBLE_SORT, Sorting(), episodes)
    ours = each_at_once(
        lambda seed: interpreted(fitted(jax.random.key(seed), calls, updates), arrays), range(seeds)
    )
    lstm = with_outputs(
        nn.Sequential([nn.RNN(nn.OptimizedLSTMCell(128)) for _ in range(2)]), DIGITS
    )
    lessons = {"LSTM": traces, "LSTM, unlimited arrays": 0}
    lessons = {
        x: Mapping(
            network=network_domain("network", lstm), updates=updates, learning_rate=0.01, traces=y
        )
        for x, y in lessons.items()
    }
    flat = (
        compared(mapped, lessons, seeds)["sorted"]
        .rename(sorted_0="length")
        .assign_coords(length=list(TESTED))
    )
    programs = xr.concat(ours.values(), flat["seed"]).expand_dims(model=["programs"])
    shares = xr.concat([programs, flat], "model").rename("sorted")
    median = shares.median("seed")
    claims = [
        at_least(
            "programs: sorted at length 8", TARGET, 0.95, median.sel(model="programs", length=8)
        ),
        at_least(
            "programs: sorted at length 16", TARGET, 0.9, median.sel(model="programs", length=16)
        ),
        at_most("LSTM: sorted at length 16", TARGET, 0.1, median.sel(model="LSTM", length=16)),
    ]
    figure = Figure(figsize=(7, 4), layout="constrained")
    plots.bars(by_model(shares), figure.subplots()).set(
        title="Trained on lengths 2 to 8", ylim=(0, 1.3)
    )
    return Report(claims, {"sorting": figure}, {"sorting": xr.Dataset({"sorted": shares})})
