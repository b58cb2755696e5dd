import pytest

import jaxrl_struct as jrs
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
