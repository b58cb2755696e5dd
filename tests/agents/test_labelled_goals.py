"""The clustering agents with visible goals, against a plain loop over all partitions."""

import math

import jax
import numpy as np
import pytest
from scipy.special import softmax, xlogy

import jaxrl_struct as jrs
from benchmarks.baselines.clustering_numba import SUCCESSOR
from jaxrl_struct.agents import FlatModelBased, JointClustering, MetaClustering
from tests.envs.test_visible_goals import X, Y
from tests.examples import partitions
from tests.ops.test_estimators import goal_chances, goal_score
from tests.ops.test_planning import swept

pytestmark = pytest.mark.slow


TASK = jrs.make("LabelledGoals", goals=[0, 0, 1, 2], mappings=[X, Y, Y, X], trials=3)
EPSILON, ALPHA, BETA = 1e-10, 0.7, math.exp(2)


class Oracle:
    def __init__(self):
        self.wins, self.visits = np.zeros((2, 4, 3))
        self.presses, self.seen = np.zeros((4, 8, 5)), []

    def score(self, cluster, name):
        presses = self.presses[cluster].sum(0)
        moves = (presses + EPSILON) / (presses.sum(1, keepdims=True) + 4 * EPSILON)
        reward = goal_score(self.wins[cluster].sum(0), self.visits[cluster].sum(0), EPSILON)
        return (
            (name != "mapping") * reward
            + (name != "reward") * xlogy(presses, moves)[:, :4].sum()
            + math.log(ALPHA * math.factorial(len(cluster) - 1))
        )

    def cluster(self, context, name):
        options = [
            (sum(self.score(c, name) for c in each), next(c for c in each if context in c))
            for each in partitions(self.seen)
        ]
        top = max(score for score, _ in options)
        tied = [cluster for score, cluster in options if score > top - 1e-9]
        return max(tied, key=lambda cluster: [c in cluster for c in self.seen])

    def chances(self, context, name):
        cluster = self.cluster(context, name)
        return goal_chances(self.wins[cluster].sum(0), self.visits[cluster].sum(0), EPSILON)

    def keys(self, obs, for_rewards, for_mapping):
        chances, rewards = self.chances(obs[0], for_rewards), np.zeros(36)
        rewards[obs[3:]] = chances - 0.1 * (1 - chances)
        absorbing, moves = np.isin(np.arange(36), obs[3:]), SUCCESSOR[:, :4]
        values = swept(rewards, moves, absorbing, 0.8, 0.001, in_place=False, floored=False)
        presses = self.presses[self.cluster(obs[0], for_mapping)].sum(0)[:, :4] + EPSILON
        return presses / presses.sum(0) @ softmax(BETA * values[moves[obs[1]]])


def test_the_meta_agent_of_2020_equals_the_plain_loop(float64):
    agent = MetaClustering.published("LabelledGoals", start_joint_weight=0.8, concentration=ALPHA)
    names = ["observation", "next_observation", "joint_weight", "acted_jointly"]
    run = jax.device_get(jrs.simulate(jax.random.key(1), agent, *TASK, steps=110, record=names))
    begin, update, policy = map(jax.jit, (agent.begin_episode, agent.update, agent.policy))
    state, oracle = agent.init(jax.random.key(0), TASK[0].spec(TASK[1])), Oracle()
    weights = np.array([run["joint_weight"][0], 1 - run["joint_weight"][0]])
    assert abs(weights[0] - 0.5) > 0.01
    state, starts = state.replace(log_weights=np.log(weights)), np.r_[True, run["terminated"]]

    for t, (obs, after) in enumerate(zip(run["observation"], run["next_observation"], strict=True)):
        context, key, reward = obs[0], run["action"][t], run["reward"][t]
        if starts[t]:
            oracle.seen += [context] * (context not in oracle.seen)
            state, actor, first = begin(state, obs), weights / weights.sum(), t
        assert run["acted_jointly"][t] == run["acted_jointly"][first]
        assert run["joint_weight"][t] == pytest.approx(weights[0] / weights.sum(), abs=1e-9)
        keys = np.array([oracle.keys(obs, "joint", "joint"), oracle.keys(obs, "reward", "mapping")])
        np.testing.assert_allclose(np.exp(policy(state, obs)), actor @ keys, atol=1e-7)

        # Replayed choices do not say who acted, so each key is evidence of the trial's actor.
        state = update(state, jrs.Transition(obs, key, reward, after, run["terminated"][t]))[0]
        actor = actor * keys[:, key] / (actor @ keys[:, key])
        oracle.presses[context, key, after[2]] += 1
        for goal in np.flatnonzero(after[3:] == after[1]):
            predicted = np.array([oracle.chances(context, x)[goal] for x in ("joint", "reward")])
            predicted = np.maximum(0.999 * predicted, 0.001)
            weights = weights * (predicted if reward else 1 - predicted)
            oracle.visits[context, goal] += 1
            oracle.wins[context, goal] += reward
    assert len(oracle.seen) == 4
    assert (oracle.visits > oracle.wins).any()
    assert 0 < run["acted_jointly"].mean() < 1


def test_an_agent_follows_the_contracts_in_the_rooms():
    jrs.check_agent(FlatModelBased.published("DiabolicalRooms"), *jrs.make("DiabolicalRooms"))


def test_a_start_needs_the_same_labels_but_not_the_same_grid():
    agent, (env, params) = JointClustering(), jrs.make("DiabolicalRooms", rooms=4, side=4)
    state = agent.init(jax.random.key(0), TASK[0].spec(TASK[1]))
    assert jax.eval_shape(agent.transfer, state, env.spec(params)).successors.shape == (4, 4, 4)
    with pytest.raises(ValueError, match="trained on num_goals 3"):
        jrs.sweep(agent, *jrs.make("LabelledGoals"), seeds=1, episodes=1, start=state)
    with pytest.raises(ValueError, match="did you mean 'LabelledGoals'"):
        JointClustering.published("LabeledGoals")


def test_the_beam_replays_as_the_exact_search_and_learns_no_goal_without_feedback():
    agent, record = jrs.agents.MetaClustering.published("LabelledGoals"), jrs.History.signals(*TASK)
    run = jrs.simulate(jax.random.key(1), agent, *TASK, steps=110, record=record)
    history, beam = jrs.History.of(run, *TASK), agent.replace(beam_width=32)
    exact, bounded = (jrs.replay(x, history)["log_likelihood"] for x in (agent, beam))
    np.testing.assert_allclose(bounded, exact, atol=1e-3)
    state = jrs.replay(agent, jrs.History.of(run | {"feedback": 0}, *TASK))["final_state"]
    assert (state.counts.visits.sum(), state.counts.presses.sum()) == (0, 110)
    assert not state.log_weights.any()
