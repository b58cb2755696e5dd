import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxrl_struct as jrs
from jaxrl_struct import agents
from tests.examples import Chain, Learner

NAN = math.nan


def scores(agent, *given, **more):
    history = jrs.History.of_trials(*given, **{"num_actions": 3} | more)
    return jrs.replay(agent, history)["log_likelihood"]


def random_trials(count, seed=0):
    values = np.random.default_rng(seed).integers(0, [3, 2, 2, 3], (count, 4)).T
    return dict(zip(("choice", "reward", "context", "stimulus"), values, strict=True))


@pytest.mark.parametrize("missed", [-1, NAN])
def test_values_do_not_survive_a_block_even_if_a_miss_opens_the_next(missed):
    found = scores(agents.DeltaRule(), [0, missed, 0], [1, -1, 1], block=[1, 2, 2])
    np.testing.assert_allclose(found, [math.log(1 / 3), 0, math.log(1 / 3)], rtol=1e-6)


def test_a_wholly_missed_block_still_parts_its_neighbours():
    found = scores(agents.DeltaRule(), [0, -1, 0], [1, 0, 1], block=[1, 2, 1])
    assert found[2] == pytest.approx(math.log(1 / 3))


def test_padded_people_score_as_each_does_alone():
    people = [random_trials(count, count) for count in (9, 4)]
    padded = {
        k: [x, np.pad(1.0 * people[1][k], (2, 3), constant_values=NAN)]
        for k, x in people[0].items()
    }
    together = scores(agents.RLWM(), **padded)
    np.testing.assert_allclose(together[0], scores(agents.RLWM(), **people[0]), atol=1e-5)
    np.testing.assert_allclose(
        together[1], np.pad(scores(agents.RLWM(), **people[1]), (2, 3)), atol=1e-5
    )


def test_a_trial_without_feedback_is_scored_among_its_offers_and_teaches_nothing():
    available = [[1, 1, 1], [1, 0, 1], [1, 0, 1]]
    agent = agents.DeltaRule(1.0, 2.0, initial_value=0.0)
    found = scores(agent, [0, 0, 0], [1, NAN, NAN], available=available)
    np.testing.assert_allclose(found[1:], -math.log(1 + math.exp(-2)), rtol=1e-6)


def test_the_set_size_is_counted_in_each_block():
    history = jrs.History.of_trials(
        [0] * 5, [1] * 5, num_actions=2, stimulus=[0, 1, 2, 1, 1], block=[7, 7, 7, 3, 3]
    )
    assert history.steps.obs.set_size.tolist() == [3, 3, 3, 1, 1]


@pytest.mark.parametrize(
    "agent",
    [
        agents.CTS(1.7, lapse=0.1),
        agents.RLWM(stickiness=0.05, capacity=2.5, interaction=0.5),
        agents.OpALStar(actor_learning_rate=0.4),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_gradients_match_finite_differences(agent, float64):
    history = jrs.History.of_trials(**random_trials(40), num_actions=3)
    point, rebuilt = ravel_pytree(jax.tree.map(jnp.float64, agent))
    summed = jax.jit(lambda x: jrs.replay(rebuilt(x), history)["log_likelihood"].sum())
    slopes = [(summed(point + h) - summed(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))]
    np.testing.assert_allclose(jax.grad(summed)(point), slopes, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("agent", "task", "signal"),
    [
        (agents.IndependentClustering(), jrs.make("GoalGrid"), "reward_estimate"),
        (agents.Sarsa(temperature=0.1), jrs.make("Cliff", max_steps_in_episode=9), "final_error"),
    ],
    ids=["clustering", "sarsa"],
)
def test_agents_of_other_families_replay_their_own_runs(agent, task, signal):
    record = signal, *jrs.History.signals(*task)
    runs = jrs.sweep(agent, *task, seeds=3, episodes=6, record=record)
    result = jrs.replay(agent, jrs.History.of(runs, *task))
    np.testing.assert_allclose(result[signal], runs[signal].fillna(0), atol=1e-4)


def test_a_users_own_agent_replays_a_simulation():
    record = jrs.History.signals(Chain())
    run = jrs.simulate(jax.random.key(0), Learner(), Chain(), steps=50, record=record)
    result = jrs.replay(Learner(), jrs.History.of(run, Chain()))
    np.testing.assert_allclose(result["final_state"], run["final_state"], atol=1e-6)
    with pytest.raises(ValueError, match=r"observation\[0\] is 99, outside"):
        jrs.History.of(run | {"observation": run["observation"].at[0].set(99)}, Chain())
    with pytest.raises(ValueError, match=r"lacks .* record=jrs.History.signals"):
        jrs.History.of({}, Chain())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"choice": [0, 3]}, r"choice\[1\] must be .* at most 2, not 3"),
        ({"choice": [0, -2]}, r"choice\[1\] .* not -2"),
        ({"choice": ["a", "b"]}, "choice must be an array of numbers"),
        ({"choice": [[0], [1]]}, "along the last axis"),
        ({"choice": []}, "at least one step"),
        ({"reward": [1]}, r"reward has shape \(1,\), but the choices need \(2,\)"),
        ({"reward": [1, -1]}, "each reward given to CTS must be .* not -1"),
        ({"reward": [1, 0.5]}, "each reward given to CTS must be a whole number"),
        ({"reward": [1, math.inf]}, r"reward\[1\] must be a finite"),
        ({"stimulus": [0, NAN]}, r"stimulus\[1\] .* not nan"),
        ({"stimulus": [0, 10**6]}, "1 × 1,000,001 values"),
        ({"context": [0, -1]}, r"context\[1\] .* not -1"),
        ({"block": [0, NAN]}, r"block\[1\] .* not nan"),
        ({"set_size": [0, 1]}, r"set_size\[0\] .* at least 1"),
        ({"available": [1, 0, 1]}, r"choice\[1\] is 1, which was not available"),
    ],
)
def test_bad_trials_are_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        scores(agents.CTS(), **{"choice": [0, 1], "reward": [1, 0]} | changes)


def test_under_jit_a_reward_outside_the_domain_gives_nan():
    history = jrs.History.of_trials([0, 1], [1, -1], num_actions=2)
    assert np.isnan(jax.jit(jrs.replay)(agents.RLWM(), history)["log_likelihood"].sum())


def test_an_agent_without_a_likelihood_is_refused_by_name():
    with pytest.raises(ValueError, match="CorticostriatalNetwork has no policy"):
        scores(agents.CorticostriatalNetwork(), [0], [1])


def test_blocks_reach_the_replay_of_a_tabular_agent_whatever_the_order_of_dimensions():
    agent, task = agents.QLearning(), jrs.make("SetSize", set_sizes=[2, 2], observation="integer")
    runs = jrs.sweep(
        agent, *task, seeds=3, episodes=48, record=("value", *jrs.History.signals(*task))
    )
    result = jrs.replay(agent, jrs.History.of(runs.transpose("time", ...), *task))
    np.testing.assert_allclose(result["value"], runs["value"], atol=1e-6)
    np.testing.assert_allclose(result["policy"][:, 24], math.log(1 / 3), rtol=1e-5)


def test_an_overflow_is_reported():
    with pytest.raises(jrs.FailedRunsError, match="overflow"):
        scores(agents.OpAL(0.0, 1.0), [0] * 300, [1] * 300)
