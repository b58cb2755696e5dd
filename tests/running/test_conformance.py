import itertools

import jax.numpy as jnp
import pytest

import jaxrl_struct as jrs
from tests.examples import Chain, ChainParams, Learner

COUNTER = itertools.count()


def variant(base, **methods):
    return type("Broken", (base,), methods)()


def altered_step(index, change):
    def step_env(self, *arguments):
        results = list(Chain.step_env(self, *arguments))
        results[index] = change(results[index])
        return tuple(results)

    return variant(Chain, step_env=step_env)


def test_sound_ones_pass():
    jrs.check_environment(Chain(), ChainParams(length=2))
    jrs.check_environment(*jrs.make("CartPole-v1"))
    jrs.check_agent(Learner(), Chain())


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (altered_step(0, lambda obs: obs + 7), "outside observation_space"),
        (altered_step(0, lambda obs: obs * 1.0), "differ in shapes or dtypes"),
        (altered_step(1, lambda state: state.replace(time=0 * state.time)), "advance state.time"),
        (altered_step(2, lambda reward: reward > 0), "reward must be one float"),
        (altered_step(2, lambda reward: reward / reward), "reward is not finite"),
        (altered_step(3, lambda done: done * 1.0), "terminated must be one bool"),
        (altered_step(3, lambda done: done if done else ~done), "cannot run under jit"),
    ],
)
def test_a_broken_environment_is_caught(env, message):
    with pytest.raises(ValueError, match=message):
        jrs.check_environment(env)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"policy": lambda self, q, obs: q[obs]}, "normalised log-probabilities"),
        ({"policy": lambda self, q, obs: jnp.zeros(1)}, r"shape \(2,\)"),
        (
            {"policy": lambda self, q, obs: q[obs] if self.discount else q[0]},
            "cannot run under jit",
        ),
        ({"act": lambda self, noise, q, obs: (q, jnp.int32(5), {})}, "action is invalid"),
        (
            {"act": lambda self, noise, q, obs: (q * 0, jnp.int32(0), {})},
            "does not draw from policy",
        ),
        (
            {
                "init": lambda self, key, spec: jnp.zeros((8, 2), int),
                "update": lambda self, q, t: (q + 0.5, {}),
            },
            "starts as int32",
        ),
        ({"update": lambda self, q, t: (q[1:], {})}, r"update gave state as float32\[7, 2\]"),
        ({"update": lambda self, q, t: (q + next(COUNTER), {})}, "not pure"),
        ({"update": lambda self, q, t: (q, {"odds": 0 / q[0, 0]})}, "'odds' holds NaN"),
        ({"update": lambda self, q, t: q}, r"update must return \(state, signals\)"),
        ({"update": lambda self, q, t: (q, {"action": 1})}, "cannot be named 'action'"),
        ({"init": lambda self, key, spec: jnp.zeros(self.discount.astype(int))}, "`static`"),
        ({"begin_block": lambda self, key, q, spec: q[0]}, "begin_block changes"),
    ],
)
def test_a_broken_agent_is_caught(methods, message):
    with pytest.raises(ValueError, match=message):
        jrs.check_agent(variant(Learner, **methods), Chain())


def test_a_policy_over_discrete_actions_is_refused_in_a_continuous_task():
    agent = variant(Learner, init=lambda *_: (), policy=lambda *_: jnp.zeros(1))
    with pytest.raises(ValueError, match="takes continuous actions"):
        jrs.sweep(agent, *jrs.make("Pendulum-v1"), seeds=1, episodes=1)
