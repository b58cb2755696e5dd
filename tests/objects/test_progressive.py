"""Progressive networks, transplanted weights, and Pong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents import DQN, PPO
from jaxrl_struct.networks import MLP, Progressive

pytestmark = pytest.mark.slow


CARTPOLE = jrs.make("CartPole-v1")


def columns(count, kind=PPO, **options):
    return kind(network=Progressive(count, (), (8, 8)), **options)


def trained(agent, start=None):
    return jrs.sweep(agent, *CARTPOLE, seeds=2, steps=4096, start=start, final_states=True)


@pytest.fixture(scope="module")
def source():
    return trained(columns(1))


@pytest.mark.parametrize("options", [{}, {"kind": DQN, "optimiser": "centred_rmsprop"}])
def test_the_old_column_stays_bit_for_bit_while_the_new_one_and_its_adapters_learn(source, options):
    agent = columns(2, **options)
    start = jrs.transplant(source, agent, *CARTPOLE)
    later = trained(agent, start)
    names = [name for name in later if name.startswith("state.weights.network")]
    assert {name for name in names if later[name].equals(start[name])} == (
        old := {x for x in names if "column_0" in x}
    )
    assert len(old) == 4
    assert all(later[name].equals(source[name]) for name in old)
    assert not start["state.steps"].any()
    for name in (name for name in start if name.startswith("state.target.")):
        np.testing.assert_array_equal(start[name], start[name.replace("target", "weights")])


def test_old_momentum_does_not_move_a_frozen_column(source):
    later = trained(PPO(network=Progressive(1, (), (8, 8), freeze_all=True)), source)
    kept = {name: later[name].equals(source[name]) for name in later if ".weights." in name}
    assert kept == {name: "column_0" in name for name in kept}


def test_each_layer_comes_from_the_first_runs_that_it_fits(source):
    wider = jrs.transplant(source, columns(2), *CARTPOLE)
    assert wider.attrs["copied"].split() == [f"network.params.column_0.layer_{i}" for i in (0, 1)]
    assert not wider["state.weights.policy.bias"].any()
    back = jrs.transplant([wider, source], columns(1), *CARTPOLE)
    assert all(back[name].equals(source[name]) for name in back if ".weights." in name)


def test_a_new_column_reads_the_old_one():
    network, x = Progressive(2, ((4, 3, 1), (4, 3, 2)), (8,)), jnp.ones((1, 9, 9, 1))
    weights = jax.jit(network.init)(jax.random.key(0), x)
    before = network.apply(weights, x)
    weights["params"]["column_0"]["layer_0"]["bias"] += 1
    assert abs(network.apply(weights, x) - before)[:, 8:].max() > 1e-4


def test_what_cannot_be_transplanted_is_named(source):
    cases = [
        (source, PPO(network=MLP((8,))), "no layer"),
        (source, columns(3), "column_1.* is frozen"),
        ([source[["reward"]], source], columns(2), "no weights"),
        (source.sel(seed=0), columns(2), "dimension seed"),
        ([source, source.sel(seed=[1])], columns(2), "same seeds"),
        (source, jrs.agents.QLearning(), "deep agents"),
    ]
    for runs, agent, message in cases:
        with pytest.raises(ValueError, match=message):
            jrs.transplant(runs, agent, *CARTPOLE)


def test_pongs_variants_change_only_the_picture_and_a_follower_never_misses():
    env, plain = jrs.make("WallPong")
    changed = jrs.make("WallPong", inverted=True, flip_vertical=True, flip_horizontal=True)[1]

    def step(state, key):
        action = 1 + jnp.sign(state.now[0] - state.now[2])
        (obs, after, reward, *_), other = (
            env.step(key, state, action, x) for x in (plain, changed)
        )
        return after, (obs, reward, *other[:3:2])

    keys = jax.random.split(jax.random.key(0), 1000)
    obs, reward, other_obs, other_reward = jax.lax.scan(step, env.reset(keys[0], plain)[1], keys)[1]
    np.testing.assert_array_equal(other_obs, 1 - obs[:, ::-1, ::-1])
    np.testing.assert_array_equal(other_reward, reward)
    assert (obs.sum((1, 2)) == 4).all()
    assert (reward.min(), reward.sum()) == (0, 50)
