import jax
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents.deep.replay import Replay

ENVS, LENGTH, ROLLOUTS, ROWS = 3, 4, 12, 24


def history(frames):
    """Return steps whose reward is their number, and whose pictures are all different."""
    rng, steps = np.random.default_rng(frames), ROLLOUTS * LENGTH
    terminated, truncated = rng.choice(3, (steps, ENVS), p=[0.15, 0.25, 0.6]) == [[[0]], [[1]]]
    first = np.concatenate([np.ones((1, ENVS), bool), (terminated | truncated)[:-1]])
    obs, next_obs = np.zeros((2, steps, ENVS, 1, 1, frames), np.int32)
    for t, env in np.ndindex(steps, ENVS):
        number = 2 * (t * ENVS + env) + 1
        obs[t, env] = np.eye(frames)[-1] * number if first[t, env] else next_obs[t - 1, env]
        next_obs[t, env] = np.append(obs[t, env, 0, 0, 1:], number + 1)
    numbers = np.arange(steps * ENVS).reshape(steps, ENVS)
    numbers = numbers.astype(np.int32)
    return jrs.Rollout(obs, numbers, numbers, next_obs, terminated, truncated, {}, first, first)


@pytest.mark.parametrize(("frames", "length"), [(1, 1), (4, 1), (4, 3)])
def test_samples_are_the_recent_steps_as_they_were_played(frames, length):
    steps = history(frames)
    flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), steps)
    replay = Replay.empty(steps, ROWS, frames)
    add, sample = jax.jit(Replay.added), jax.jit(Replay.sample, static_argnums=(2, 3))
    for end in range(LENGTH, LENGTH * ROLLOUTS + 1, LENGTH):
        replay = add(replay, jax.tree.map(lambda x, end=end: x[end - LENGTH : end], steps))
        batch, is_step = jax.device_get(sample(replay, jax.random.key(end), 3000, length))
        numbers = batch.reward[is_step]
        for name in ("obs", "terminated", "truncated", "first"):
            np.testing.assert_array_equal(
                getattr(batch, name)[is_step], getattr(flat, name)[numbers]
            )
        goes_on = ~flat.terminated[numbers]
        np.testing.assert_array_equal(
            batch.next_obs[is_step][goes_on], flat.next_obs[numbers[goes_on]]
        )
        # A step takes at most two rows.
        assert set(numbers) >= set(range(max(end - (ROWS - frames) // 2, 0) * ENVS, end * ENVS))
        assert numbers.min() >= (end - ROWS) * ENVS
        neighbours = is_step[:-1] & is_step[1:]
        assert (np.diff(batch.reward, axis=0)[neighbours] == ENVS).all()
