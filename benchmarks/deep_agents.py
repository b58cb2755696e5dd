"""Our PPO against rejax's at the same settings: warm, with the return of 128 later episodes."""

from collections.abc import Iterator
from typing import Any

from benchmarks.timing import CORES, on_cores, seconds, side_by_side

COLUMNS = (
    *("task", "seeds", "cores", "first call, s", "rejax"),
    *("µs a step", "rejax", "ratio", "return", "rejax"),
)
# Activation, environments and minibatches.
SETTINGS = {"CartPole-v1": ("tanh", 4, 4), "Breakout-MinAtar": ("relu", 64, 8)}
CASES = (
    ("CartPole-v1", 1, 131_072),
    ("CartPole-v1", 16, 32_768),
    ("Breakout-MinAtar", 1, 262_144),
    ("Breakout-MinAtar", 4, 65_536),
)
ROLLOUT, EPOCHS, RATE, GRADIENT_LIMIT, EPISODES = 128, 4, 0.001, 0.5, 128


def rows() -> Iterator[tuple[str, ...]]:
    for name, seeds, steps in CASES:
        for cores in (CORES[:1], CORES[:2]):
            first, each, returns = on_cores(cores, measure, name, seeds, steps).result()
            figures = [f"{x:.1f}" for x in (*first, *each)], [f"{x:.1f}" for x in returns]
            ratio = f"{each[1] / each[0]:.2f}x"
            yield name, str(seeds), str(len(cores)), *figures[0], ratio, *figures[1]


def our_ppo(name: str) -> Any:
    """Return PPO with rejax's networks, first weights and loss weights."""
    from flax import linen as nn

    import jaxrl_struct as jrs

    activation, envs, minibatches = SETTINGS[name]
    network = jrs.networks.MLP((64, 64), getattr(nn, activation), nn.linear.default_kernel_init)
    return jrs.agents.PPO(
        network=network,
        critic_network=network,
        num_envs=envs,
        rollout_length=ROLLOUT,
        epochs=EPOCHS,
        minibatches=minibatches,
        learning_rate=RATE,
        max_gradient_norm=GRADIENT_LIMIT,
        value_weight=0.5,
    )


def measure(name: str, seeds: int, steps: int) -> list[list[float]]:
    import jax
    import numpy as np

    import jaxrl_struct as jrs
    from benchmarks.baselines.rejax_ppo import trainer

    activation, envs, minibatches = SETTINGS[name]
    train, score = trainer(
        name,
        steps,
        agent_kwargs={"activation": activation},
        num_envs=envs,
        num_steps=ROLLOUT,
        num_epochs=EPOCHS,
        num_minibatches=minibatches,
        learning_rate=RATE,
        max_grad_norm=GRADIENT_LIMIT,
    )
    agent, task, trained = our_ppo(name), jrs.make(name), {}
    shared: dict[str, Any] = {"seeds": seeds, "progress": False}

    def ours() -> None:
        trained[ours] = jrs.sweep(agent, *task, steps=steps, final_states=True, **shared)

    def theirs() -> None:
        trained[theirs] = jax.block_until_ready(train(np.arange(seeds)))

    first, times = [seconds(ours), seconds(theirs)], side_by_side(ours, theirs, repeats=2)
    tests = jrs.sweep(agent, *task, episodes=EPISODES, start=trained[ours], learn=False, **shared)
    returns = [float(tests["reward"].mean()), float(score(trained[theirs]).mean())]
    return [first, [1e6 * time / seeds / steps for time in times], returns]
