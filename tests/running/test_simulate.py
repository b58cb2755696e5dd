from functools import partial

import jax
import numpy as np
import pytest

import jaxrl_struct as jrs
from tests.examples import Chain, ChainParams, Learner

KEY, TOLD = jax.random.key(0), []


def test_it_composes_with_jit_vmap_and_grad():
    def learned(rate):
        run = jrs.simulate(
            KEY, Learner(learning_rate=rate), Chain(1), ChainParams(wage=1.0), steps=1
        )
        return run["final_state"].sum() ** 2

    rates = np.float32([0.1, 0.4])
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(learned)))(rates), 2 * rates)


def test_a_clustering_policy_is_differentiable_in_its_hyperparameters(float64):
    (env, params), agent = jrs.make("GoalGrid"), jrs.agents.JointClustering()

    def log_probability(agent):
        run = jrs.simulate(KEY, agent, env, params, steps=40, record="observation")
        return agent.policy(run["final_state"], run["observation"][-1])[1]

    gradient = jax.grad(log_probability)(agent)
    for name in ("discount", "inverse_temperature", "prior_count"):
        above, below = (
            log_probability(agent.replace(**{name: getattr(agent, name) + h}))
            for h in (1e-7, -1e-7)
        )
        assert getattr(gradient, name) == pytest.approx(float(above - below) / 2e-7, rel=1e-4)
        assert getattr(gradient, name) != 0


def test_task_parameters_can_be_vmapped():
    env, params = jrs.make("GoalGrid", walls=[(2, 2)])

    def steps(walls):
        agent = jrs.agents.FlatModelBased()
        return jrs.simulate(KEY, agent, env, params.replace(walls=walls), episodes=4)["steps"]

    walls = np.int32([[[(2, 2)] * 2], [[(0, 1)] * 2]])
    np.testing.assert_array_equal(jax.vmap(steps)(walls), [steps(each) for each in walls])


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="learning_rate must be"):
        jrs.simulate(KEY, Learner(learning_rate=2), Chain(), steps=1)
    with pytest.raises(ValueError, match="key must be a random key"):
        jrs.simulate(0, Learner(), Chain(), steps=1)
    with pytest.raises(ValueError, match="record needs steps="):
        jrs.simulate(KEY, Learner(), Chain(), episodes=1, record="error")


class Branching(Learner):
    """Tells the host of each update, in a branch that is taken only at a rate above a half."""

    wide_work = True

    def update(self, q, transition):
        tell = partial(
            jax.debug.callback, lambda rate: TOLD.append(float(rate)), self.learning_rate
        )
        jax.lax.cond(self.learning_rate > 0.5, tell, lambda: None)
        return super().update(q, transition)


class Wide(Learner):
    wide_work = True


def learned_by(kind, rate):
    task = Chain(1), ChainParams(wage=1.0)
    run = jrs.simulate(jax.random.key(0), kind(learning_rate=rate), *task, steps=1)
    return run["final_state"].sum() ** 2


def test_under_vmap_an_agent_with_wide_work_skips_the_branches_that_it_does_not_take():
    rates = np.float32([0.25, 0.75])
    np.testing.assert_allclose(jax.vmap(partial(learned_by, Branching))(rates), rates**2)
    jax.effects_barrier()
    assert TOLD == [0.75]


def test_runs_that_are_taken_singly_can_be_differentiated_inside_or_outside_vmap():
    rates, learned = np.float32([0.1, 0.4]), partial(learned_by, Wide)
    inside, outside = jax.vmap(jax.grad(learned)), jax.grad(lambda x: jax.vmap(learned)(x).sum())
    for slopes in (inside, jax.jit(outside)):
        np.testing.assert_allclose(slopes(rates), 2 * rates, rtol=1e-6)
    assert jax.hessian(learned)(0.3) == pytest.approx(2)
