import pytest

import jaxrl_struct as jrs


def test_gymnax_environments_take_parameters_and_constructor_arguments():
    assert jrs.make("CartPole-v1", gravity=5)[1].gravity == 5
    env, params = jrs.make("Catch-bsuite", rows=6)
    assert env.observation_space(params).shape == (6, 5)


def test_one_name_gives_one_compiled_environment():
    assert jrs.make("CartPole-v1")[0] == jrs.make("CartPole-v1")[0]
    assert jrs.make("GoalGrid")[0] == jrs.make("GoalGrid")[0]


def test_misspelt_names_suggest_the_nearest():
    with pytest.raises(ValueError, match="did you mean 'GoalGrid'"):
        jrs.make("goalgird")
    with pytest.raises(ValueError, match="did you mean 'gravity'"):
        jrs.make("CartPole-v1", gravty=1)
