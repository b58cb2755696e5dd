from functools import partial

import jax
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.envs import registry
from jaxrl_struct.running.adapter import as_environment


def test_gymnax_environments_take_parameters_and_constructor_arguments():
    assert jrs.make("CartPole-v1", gravity=5)[1].gravity == 5
    env, params = jrs.make("Catch-bsuite", rows=6)
    assert env.observation_space(params).shape == (6, 5)


def test_one_name_shares_compiled_code_until_an_instance_is_changed():
    one, other = jrs.make("Catch-bsuite")[0], jrs.make("Catch-bsuite")[0]
    assert as_environment(one) == as_environment(other)
    other.rows = 20
    assert as_environment(one) != as_environment(other)
    assert jrs.make("GoalGrid")[0] == jrs.make("GoalGrid")[0]


def test_misspelt_names_suggest_the_nearest():
    with pytest.raises(ValueError, match="did you mean 'GoalGrid'"):
        jrs.make("goalgird")
    with pytest.raises(ValueError, match="did you mean 'gravity'"):
        jrs.make("CartPole-v1", gravty=1)


def test_a_task_can_be_made_inside_jit_and_again_outside():
    def limit(name, **fields):
        return jrs.make(name, **fields)[1].max_steps_in_episode

    registry._from_gymnax.cache_clear()
    for name in ("FourRooms", "GoalGrid", "TwoPhaseTransfer", "FourRooms-misc"):
        assert jax.jit(partial(limit, name))() == limit(name)
        assert jax.jit(lambda n, name=name: limit(name, max_steps_in_episode=n))(7) == 7
    env, params = jrs.make("FourRooms-misc")
    assert env.reset(jax.random.key(0), params)[0].shape == env.observation_space(params).shape
    with pytest.raises(ValueError, match="slip_probability must be"):
        jax.jit(partial(limit, "FourRooms", slip_probability=2))()


def test_one_traced_field_leaves_the_others_checked():
    def goal(slip, cell):
        return jrs.make("FourRooms", goal=cell, slip_probability=slip)[1].goal

    with pytest.raises(ValueError, match="not floor"):
        jax.jit(partial(goal, cell=(0, 0)))(0.1)
    assert jax.jit(goal)(0.1, jax.numpy.array([1, 2])).tolist() == [1, 2]
