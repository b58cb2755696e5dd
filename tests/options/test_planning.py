import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct import options
from jaxrl_struct.core import TabularModel
from jaxrl_struct.options import OptionModels, Options
from tests.envs.test_navigation import dense

ENV, PARAMS = jrs.make("FourRooms")
HALLWAYS = options.doorway_options(ENV.model(PARAMS), ENV.world(PARAMS).doorways, primitives=False)


def random_options(rng, states, actions):
    """Return three stochastic options, of which only the first can start everywhere."""
    return Options.joined(
        *(
            Options.single(
                rng.random(states) < share,
                rng.dirichlet(np.ones(actions), states),
                rng.choice([0, 0.4, 1], states),
            )
            for share in (1, 0.6, 0.3)
        )
    )


def random_model(rng, states=9):
    shape = (states, 3, 2)
    chances = rng.dirichlet([1, 1], shape[:2])
    return TabularModel(
        rng.integers(states, size=shape), chances, rng.normal(size=shape), np.arange(states) == 4
    )


@pytest.mark.parametrize("seed", range(8))
def test_models_and_plans_equal_the_dense_formulas(seed):
    rng = np.random.default_rng(seed)
    model, given = random_model(rng), random_options(rng, 9, 3)
    models, live = OptionModels(model, given, 0.8), ~model.terminal
    rewards, outcomes = np.zeros((9, 3)), np.zeros((9, 3, 9))
    for o in range(3):
        step, stop = (
            np.einsum("sa,sat->st", given.policy[:, o], dense(model)),
            given.termination[:, o],
        )
        visits = np.linalg.inv(np.eye(9) - 0.8 * step * live * (1 - stop))
        rewards[:, o] = visits @ (
            given.policy[:, o] * (model.probabilities * model.rewards).sum(2)
        ).sum(1)
        outcomes[:, o] = 0.8 * visits @ step * live * stop
    values = np.zeros(9)
    for _ in range(200):
        values = live * np.where(given.initiation, rewards + outcomes @ values, -np.inf).max(1)

    for state, option in np.argwhere(models.available):
        assert models.rewards[state, option] == pytest.approx(rewards[state, option])
        np.testing.assert_allclose(
            models.outcomes(state, option), outcomes[state, option], atol=1e-12
        )
    plan = options.value_iteration(models)
    np.testing.assert_allclose(plan.values, values, atol=1e-9)
    np.testing.assert_allclose(options.evaluate(models, plan.policy).values, values, atol=1e-9)

    uniform = options.evaluate(models)
    better = options.evaluate(
        OptionModels(model, options.interrupted(given, uniform), 0.8), uniform.policy
    )
    assert (better.values >= uniform.values - 1e-9).all()


def test_hallway_options_have_the_reference_models():
    models, states = OptionModels(ENV.model(PARAMS), HALLWAYS), ENV.world(PARAMS).states
    np.testing.assert_allclose(
        models.outcomes(0, 0)[[states[3, 6], states[6, 2]]], [0.299515, 0.000145], atol=1e-6
    )
    assert models.rewards[states[1, 11], 3] == pytest.approx(0.282334, abs=1e-6)


@pytest.mark.parametrize(
    ("goal", "before", "after"), [((7, 9), 0.174223, 0.26841), ((9, 9), 0.066539, 0.125493)]
)
def test_interrupting_random_choices_gains_the_reference_amount(goal, before, after):
    model = ENV.model(PARAMS.replace(goal=goal))
    plan = options.evaluate(OptionModels(model, HALLWAYS))
    cut_short = options.evaluate(OptionModels(model, options.interrupted(HALLWAYS, plan)))
    np.testing.assert_allclose(
        [plan.values.sum() / 103, cut_short.values.sum() / 103], [before, after], atol=1e-6
    )


def test_far_from_the_goal_tiny_values_still_give_the_right_way():
    env, params = jrs.make("Rooms", map="." * 600 + "G", slip_probability=0)
    model = env.model(params)
    plan = options.value_iteration(OptionModels(model, Options.actions(601, 4)))
    np.testing.assert_allclose(plan.values[:-1], 0.9 ** np.arange(600)[::-1], rtol=1e-9)
    assert plan.policy[:-1, 3].all()
    assert options.subgoal_option(model, 600).policy[:-1, 0, 3].all()


def test_diffusion_time_on_a_ring_has_its_closed_form():
    ring = [(i, (i + 1) % 9) for i in range(9)]
    assert options.diffusion_time(ring, Options.actions(9, 2)) == pytest.approx(9 * 10 / 6)
    assert options.diffusion_time(ring, Options.actions(9, 2)[0]) == np.inf


def test_what_cannot_be_planned_is_refused():
    model, forever = (
        ENV.model(PARAMS.replace(slip_probability=0)),
        Options.single(True, [0] * 104, 0, 4),
    )
    for attempt, message in [
        (lambda: OptionModels(model, HALLWAYS[:2]), "no option is available in state 5"),
        (lambda: OptionModels(model, Options.actions(5, 4)), "options are for 5 states"),
        (lambda: OptionModels(model, HALLWAYS, 1.5), "discount must be"),
        (lambda: OptionModels(model, forever, 1).rewards, "run for ever"),
        (lambda: OptionModels(model, HALLWAYS).outcomes(0, 7), "cannot start in state 0"),
        (
            lambda: options.evaluate(OptionModels(model, HALLWAYS), np.full((104, 8), 1 / 8)),
            "available in 0",
        ),
        (
            lambda: OptionModels(model.replace(probabilities=model.probabilities / 2), HALLWAYS),
            "sum to 1",
        ),
        (lambda: Options.single(True, [4], 1, 4), "policy must be .* at most 3"),
        (lambda: Options.single(True, [[0.5, 0.6]], 1), "option 0, state 0: policy must"),
        (lambda: Options.single(True, [0, 0], [1, np.nan], 4), "state 1: termination must"),
        (lambda: Options.single([True], [0, 0], 1, 4), "initiation must have one entry"),
        (lambda: HALLWAYS + Options.actions(5, 4), "must share"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()


@pytest.mark.parametrize(
    ("fields", "discount"),
    [
        ({"step_cost": 1, "goal_reward": 0}, 0.9),
        ({"step_cost": 1, "goal_reward": 0, "slip_probability": 0}, 0.9),
        ({"slip_probability": 0}, 1),
    ],
)
def test_a_plan_heads_for_the_goal_even_where_values_tie(fields, discount):
    env, params = jrs.make("Rooms", map="." * 299 + "G", **fields)
    plan = options.value_iteration(
        OptionModels(env.model(params), Options.actions(300, 4), discount)
    )
    assert plan.policy[:-1, 3].all()


def test_the_cliff_needs_no_options_where_nobody_stands():
    env, params = jrs.make("Cliff")
    given = Options.actions(48, 4)
    given = sum([given.replace(initiation=given.initiation & (np.arange(48) < 37)[:, None])])
    assert options.value_iteration(OptionModels(env.model(params), given, 1)).values[36] == -13
    assert (
        jrs.sweep(jrs.agents.SMDPQLearning(options=given), env, params, seeds=1, episodes=1)[
            "steps"
        ]
        >= 13
    )
