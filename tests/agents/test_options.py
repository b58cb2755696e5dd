import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from benchmarks.baselines import option_critic_numba as baseline
from jaxrl_struct import options
from jaxrl_struct.agents import IntraOptionLearning, OptionCritic, QLearning, SMDPQLearning
from tests.options.test_planning import random_options

ENV, PARAMS = jrs.make("FourRooms")
DOORWAYS = options.doorway_options(ENV.model(PARAMS), ENV.world(PARAMS).doorways)
LEARNERS = pytest.mark.parametrize("kind", [SMDPQLearning, IntraOptionLearning])
KEY = jax.random.key(0)


@pytest.mark.parametrize(
    "agent",
    [
        OptionCritic(),
        SMDPQLearning(options=DOORWAYS, interrupt=True),
        IntraOptionLearning(options=DOORWAYS),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_it_follows_the_contracts_and_drops_its_option_between_episodes(agent):
    params = PARAMS.replace(max_steps_in_episode=3)
    jrs.check_agent(agent, ENV, params)
    runs = jrs.sweep(agent, ENV, params, seeds=20, steps=60, record="chose_option", learn=False)
    first = np.diff(runs["episode_index"], prepend=-1) > 0
    assert runs["chose_option"].values[first].all()
    assert not runs["chose_option"].all()


def test_option_critic_takes_the_reference_step(float64):
    agent = OptionCritic(num_options=2, margin=0.01)
    blank = agent.init(KEY, jrs.Spec(4, 2))
    before = blank.replace(
        q=jnp.array([[0.2, 0.1], [0.3, 0.5]]),
        action_q=blank.action_q.at[0, 0].set(jnp.array([0.1, 0.4, 0.0, 0.2])),
        preferences=blank.preferences.at[0, 0].set(jnp.array([0.0, 0.001, -0.001, 0.002])),
        stop_logits=blank.stop_logits.at[1, 0].set(0.5),
    )
    step = jrs.Transition(0, 1, 0.0, 1, extras={"option": 0})
    after, signals = agent.update(before, step)
    expected = before.replace(
        q=before.q.at[0, 0].set(0.31012347),
        action_q=before.action_q.at[0, 0, 1].set(0.41012347),
        preferences=before.preferences.at[0, 0].set(
            jnp.array([-0.00217861, 0.02007793, -0.00180147, -0.01409786])
        ),
        stop_logits=before.stop_logits.at[1, 0].set(0.51116268),
    )
    for table in ("q", "action_q", "preferences", "stop_logits"):
        np.testing.assert_allclose(getattr(after, table), getattr(expected, table), atol=1e-8)
    np.testing.assert_allclose(
        [signals["termination"], signals["reward_error"] + 0.2], [0.62245933, 0.42024695], atol=1e-8
    )
    # It stops by the probability from before the update, 0.6225 and not 0.6251.
    stops = [
        agent.act((u, 0.5, 0.5), after.replace(option=0), 1)[2]["chose_option"]
        for u in (0.622, 0.623)
    ]
    assert stops == [True, False]
    np.testing.assert_array_equal(
        agent.update(before, step.replace(terminated=True))[0].stop_logits, before.stop_logits
    )


def test_option_critic_matches_the_compiled_loop_with_other_settings():
    task = jrs.make("FourRooms", slip="extra_step", move_goal_after=150)
    agent, settings = (
        OptionCritic(num_options=3, temperature=0.01, margin=0.05),
        baseline.Hyperparameters(temperature=0.01, margin=0.05),
    )
    ours = jrs.sweep(agent, *task, seeds=1500, episodes=300)["steps"].values
    theirs = baseline.steps_per_episode(
        1500, 300, 3, 0, hp=settings, slip="extra_step", move_goal_after=150
    )
    for one, other in zip(*(x.reshape(1500, 4, -1).mean(2).T for x in (ours, theirs)), strict=True):
        assert abs(one.mean() - other.mean()) < 4 * math.sqrt((one.var() + other.var()) / 1500)


@LEARNERS
@pytest.mark.parametrize("given", [None, jrs.Options.actions(104, 4)], ids=["default", "given"])
def test_with_one_step_options_it_is_q_learning(kind, given):
    run = jrs.simulate(
        KEY,
        kind(options=given),
        ENV,
        PARAMS,
        steps=5000,
        record=["observation", "next_observation"],
    )
    flat = QLearning(learning_rate=0.125, discount=0.9)
    steps = jrs.Transition(
        *(
            run[k]
            for k in (
                "observation",
                "action",
                "reward",
                "next_observation",
                "terminated",
                "truncated",
            )
        ),
        feedback=None,
    )
    learned, _ = jax.lax.scan(flat.update, flat.init(KEY, ENV.spec(PARAMS)), steps)
    assert learned.q.max() > 0.1
    np.testing.assert_allclose(run["final_state"].q, learned.q, atol=1e-6)


@LEARNERS
def test_it_learns_the_planned_values_of_stochastic_options(kind):
    env, params = jrs.make("Rooms", map="...\n..G", step_cost=0.1, max_steps_in_episode=10**6)
    given = random_options(np.random.default_rng(0), 6, 4)
    agent = kind(options=given, epsilon=1, learning_rate=0.002)
    learned = jrs.sweep(agent, env, params, seeds=32, steps=600_000, final_states=True)["state.q"]
    models = options.OptionModels(env.model(params), given)
    planned = options.value_iteration(models).q
    np.testing.assert_allclose(
        learned.mean("seed").values[models.available], planned[models.available], atol=0.02
    )


@LEARNERS
def test_an_unavailable_option_worth_a_million_changes_nothing(kind):
    agent, params = kind(options=DOORWAYS[4:]), PARAMS.replace(step_cost=1.0)
    plain = agent.init(KEY, ENV.spec(params))
    runs = [
        jrs.simulate(
            KEY,
            agent,
            ENV,
            params,
            steps=300,
            record=["option", "reward_error"],
            start=plain.replace(q=q),
        )
        for q in (jnp.where(DOORWAYS[4:].initiation, -5.0, x) for x in (-5.0, 1e6))
    ]
    np.testing.assert_array_equal(runs[0]["option"], runs[1]["option"])
    np.testing.assert_allclose(runs[0]["reward_error"], runs[1]["reward_error"], atol=1e-5)


@LEARNERS
def test_interruption_drops_an_option_where_another_is_better(kind):
    env, params = jrs.make("Rooms", map="S...G", slip_probability=0)
    left, right = (jrs.Options.single(True, [action] * 5, 0.0, 4) for action in (2, 3))
    for interrupt, actions in ((False, [3, 3, 3]), (True, [3, 3, 2])):
        agent = kind(options=left + right, epsilon=0, interrupt=interrupt)
        start = agent.init(KEY, env.spec(params)).replace(
            q=jnp.array([[0, 1], [1, 1], [1, 0], [0, 0], [0, 0.0]])
        )
        assert (
            jrs.simulate(KEY, agent, env, params, steps=3, start=start, learn=False)[
                "action"
            ].tolist()
            == actions
        )


@pytest.mark.parametrize("discover", [options.bottleneck_options, options.eigenoptions])
def test_discovered_options_run_as_they_are_and_predict_their_pseudo_rewards(discover):
    agent = SMDPQLearning(options=discover(ENV.model(PARAMS)))
    runs = jrs.sweep(
        agent, ENV, PARAMS, seeds=100, steps=1000, record=["pseudo_reward_error", "option"]
    )
    errors = runs["pseudo_reward_error"].values
    assert not errors[runs["option"] < 4].any()
    assert errors.std() > 1e-3
    assert abs(errors.mean()) < 4 * errors.std() / math.sqrt(errors.size)


def test_option_critics_options_serve_another_learner():
    critic = OptionCritic(temperature=0.1)
    learned = critic.learned_options(
        jrs.simulate(KEY, critic, ENV, PARAMS, episodes=1000)["final_state"]
    )
    steps = [
        jrs.sweep(SMDPQLearning(options=each), ENV, PARAMS, seeds=50, episodes=1)["steps"].mean()
        for each in (learned, None)
    ]
    assert steps[0] < steps[1] / 3


@LEARNERS
def test_options_that_do_not_fit_the_task_are_refused(kind, compilations):
    no_start = DOORWAYS.replace(initiation=DOORWAYS.initiation & (np.arange(104) != 62)[:, None])
    for given, task, message in [
        (DOORWAYS[4:6], (ENV, PARAMS), "no option is available in state 5"),
        (no_start, jrs.make("FourRooms", move_goal_after=5), "no option is available in state 62"),
        (DOORWAYS, jrs.make("Cliff"), "options are for 104 states and 4 actions"),
        ([DOORWAYS], (ENV, PARAMS), "options must be Options"),
    ]:
        with pytest.raises(ValueError, match=message):
            jrs.sweep(kind(options=given), *task, seeds=1, episodes=1)
    assert not compilations
    assert jrs.sweep(kind(options=no_start), ENV, PARAMS, seeds=5, episodes=5)["reward"].any()


def test_the_courier_takes_the_straight_way():
    env, params = jrs.make("Delivery", jump_to=(-2, 0))
    jrs.check_agent(jrs.agents.Courier(), env, params)
    runs = jrs.sweep(
        jrs.agents.Courier(), env, params, seeds=1, episodes=1, grid={"jump_probability": [0, 1]}
    )
    assert runs["steps"].values.ravel().tolist() == [5 + 5, 1 + 2 + 8]


def test_intra_option_learning_forgets_optimistic_starting_values():
    agent, task = (
        IntraOptionLearning(behaviour="random"),
        jrs.make("Rooms", map=".G", slip_probability=0),
    )
    start = agent.init(KEY, task[0].spec(task[1])).replace(q=jnp.full((2, 4), 5.0))
    learned = jrs.simulate(KEY, agent, *task, steps=3000, start=start)["final_state"]
    np.testing.assert_allclose(learned.q[0], [0.9, 0.9, 0.9, 1], atol=1e-3)
