import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents import ActorCritic, QLearning, Sarsa, TDLambda
from tests.examples import Chain, ChainParams

RECORD = ["observation", "next_observation"]


@pytest.mark.parametrize(
    "agent", [QLearning(), Sarsa(temperature=0.05), ActorCritic(), TDLambda()], ids=repr
)
def test_it_follows_the_contracts(agent):
    jrs.check_agent(agent, Chain())


@pytest.mark.parametrize(
    ("agent", "earned", "start_value"),
    [(Sarsa, (-27.8, 0.19), (-21.62, 0.146)), (QLearning, (-50.0, 0.17), (-13.0, 1e-4))],
)
def test_on_the_cliff_sarsa_earns_more_but_q_learning_knows_the_best_way(
    agent, earned, start_value
):
    runs = jrs.sweep(
        agent(discount=1), *jrs.make("Cliff"), seeds=400, episodes=500, final_states=True
    )
    samples = runs["reward"][:, 100:].mean("episode"), runs["state.q"][:, 36].max(axis=-1)
    for sample, (mean, error) in zip(samples, (earned, start_value), strict=True):
        assert abs(sample.mean() - mean) < 4 * math.hypot(error, sample.std() / 20)


def test_softmax_q_learning_matches_the_reference_in_four_rooms():
    task = jrs.make("FourRooms", slip="neighbour")
    steps = jrs.sweep(QLearning(temperature=0.1), *task, seeds=200, episodes=1000)["steps"]
    for sample, mean, error in ((steps[:, :100], 92.9, 1.24), (steps[:, 900:], 34.9, 1.33)):
        assert abs(sample.mean() - mean) < 4 * math.sqrt(2) * error


def test_sarsa_equals_the_textbook_loop_on_its_own_steps(float64):
    task = Chain(), ChainParams(wage=-0.3, max_steps_in_episode=1000)
    run = jax.device_get(
        jrs.simulate(jax.random.key(0), Sarsa(epsilon=0.5), *task, steps=200, record=RECORD)
    )
    s, a, r, q = run["observation"], run["action"], run["reward"], np.zeros((8, 2))
    for t in range(200 if run["terminated"][-1] else 199):
        ahead = 0 if run["terminated"][t] else 0.99 * q[s[t + 1], a[t + 1]]
        q[s[t], a[t]] += 0.5 * (r[t] + ahead - q[s[t], a[t]])
    np.testing.assert_allclose(run["final_state"].q, q, atol=1e-12)


@pytest.mark.parametrize(
    ("agent", "table"),
    [
        (QLearning(), "q"),
        (Sarsa(), "q"),
        (ActorCritic(), "values"),
        (TDLambda(), "weights"),
        (jrs.agents.SMDPQLearning(), "q"),
        (jrs.agents.IntraOptionLearning(), "q"),
        (jrs.agents.OptionCritic(), "q"),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_time_limit_is_not_the_end_of_the_task(agent, table):
    endless = Chain(1), ChainParams(wage=1.0, max_steps_in_episode=3)
    run = jrs.simulate(jax.random.key(0), agent.replace(discount=0.8), *endless, episodes=3000)
    assert float(getattr(run["final_state"], table).max()) == pytest.approx(5, rel=0.01)


def test_td_lambda_learns_the_values_of_random_play():
    env, params = jrs.make("Rooms", map="...\n..G")
    agent = TDLambda(
        learning_rate=optax.linear_schedule(0.05, 0.0, 20_000), discount=0.9, trace_decay=0.5
    )
    learned = jrs.sweep(agent, env, params, seeds=30, steps=20_000, final_states=True)[
        "state.weights"
    ]
    exact = jrs.options.evaluate(
        jrs.options.OptionModels(env.model(params), jrs.Options.actions(6, 4))
    )
    np.testing.assert_allclose(learned.mean("seed"), exact.values, atol=0.01)


def test_a_schedule_sets_each_steps_rate():
    task = Chain(2), ChainParams(length=1, pay=0.0, wage=2.0, max_steps_in_episode=1)
    agent = ActorCritic(learning_rate=lambda step: 0.5 / (step + 1), discount=0)
    runs = jrs.sweep(agent, *task, seeds=1, steps=3, final_states=True)
    assert float(runs["state.values"][0, 0]) == pytest.approx(2 * (1 - 0.5 * 0.75 * 5 / 6))
    with pytest.raises(ValueError, match="learning_rate at step 0 must be"):
        jrs.sweep(agent.replace(learning_rate=lambda step: -1.0), *task, seeds=1, steps=3)


def test_a_sharp_softmax_keeps_its_log_probability_and_gradient():
    def log_probability(temperature):
        agent = QLearning(temperature=temperature)
        state = agent.init(None, jrs.Spec(3, 1)).replace(q=jnp.array([[1.0, 0, 0]]))
        return agent.policy(state, 0)[1]

    value, gradient = jax.value_and_grad(log_probability)(0.001)
    np.testing.assert_allclose([value, gradient], [-1000, 1e6], rtol=1e-5)


def test_unsuitable_settings_and_tasks_are_refused():
    with pytest.raises(ValueError, match="not both"):
        jrs.sweep(Sarsa(epsilon=0.1), Chain(), seeds=1, steps=1, grid={"temperature": [1]})
    with pytest.raises(ValueError, match="observation is one integer"):
        jrs.sweep(QLearning(), *jrs.make("CartPole-v1"), seeds=1, steps=1)
