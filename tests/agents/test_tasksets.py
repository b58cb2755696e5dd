import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from benchmarks.baselines import cts_numba
from jaxrl_struct import agents

pytestmark = pytest.mark.slow


SCORED = [
    *(agents.CTS(lapse=0.1), agents.GeneralisedCTS(), agents.ObservingCTS(), agents.RLWM()),
    *(agents.MixtureOfExperts(), agents.OpALStar(), agents.DeltaRule()),
]
OFFERS = [{0: 0.9, 2: 0.2}, {1: 0.7, 2: 0.2}]
RULES = {c: {(0, 0): c, (0, 1): 2, (1, 0): OFFERS} for c in (0, 1)}
PHASES = {
    "learn": {"trials": 30, "rules": RULES},
    "test": {"trials": 10, "rules": RULES, "feedback": False},
    "anew": {"trials": 20, "rules": RULES, "new_block": True},
}


def name_of(agent):
    return type(agent).__name__


@pytest.fixture(scope="module")
def task():
    """A task with everything: features, restricted offers, no feedback, and a second block."""
    return jrs.make("Trials", actions=3, phases=PHASES)


@pytest.mark.parametrize("agent", SCORED, ids=name_of)
def test_replay_gives_the_signals_of_the_sweep_that_made_the_choices(agent, task):
    probe = jrs.History.of_trials([0], [1], num_actions=3, features=[[0], [0]])
    shapes = jax.eval_shape(lambda: jrs.replay(agent, probe))
    signals = sorted(shapes.keys() - {"log_likelihood", "policy", "final_state"})
    record = *jrs.History.signals(*task), *signals
    runs = jrs.sweep(agent, *task, seeds=300, episodes=60, record=record)
    result = jrs.replay(agent, jrs.History.of(runs, *task))
    for name in signals:
        np.testing.assert_allclose(result[name], runs[name], atol=2e-4, err_msg=name)
        assert not (name.endswith("_error") and runs[name][:, 30:40].any())

    chances = np.exp(result["policy"])
    np.testing.assert_allclose(chances.sum(-1), 1, atol=1e-5)
    assert not chances[~runs["available"].values].any()
    # Choices drawn from the policy have its entropy as their mean surprise.
    gap = result["log_likelihood"] - np.where(chances > 0, chances * result["policy"], 0).sum(-1)
    assert abs(gap.mean()) < 4 * gap.std() / np.sqrt(gap.size)


@pytest.mark.parametrize("agent", [agents.CTS(), agents.CorticostriatalNetwork()], ids=name_of)
def test_conformance(agent, task):
    jrs.check_agent(agent, *task, steps=70)


def test_cts_learns_as_an_independent_loop_does():
    grid = {"concentration": [0.7], "inverse_temperature": [5.0], "forgetting": [0.05]}
    runs = jrs.sweep(
        agents.CTS(), *jrs.make("ThreePhaseTransfer"), seeds=6000, episodes=320, grid=grid
    )
    ours, theirs = (
        x.reshape(6000, 40, 8).mean(-1)
        for x in (runs["reward"].values, cts_numba.rewards(6000, 0.7, 5.0, 0.3, 0.05, 0))
    )
    error = np.hypot(ours.std(0), theirs.std(0)) / np.sqrt(6000)
    assert (np.abs(ours.mean(0) - theirs.mean(0)) < 4 * error).all()


def test_the_generalised_model_is_the_bayesian_average_of_its_three_experts(float64):
    context, stimulus, choice, reward = (
        np.random.default_rng(0).integers(0, [3, 2, 4, 2], (40, 4)).T
    )
    histories = [
        jrs.History.of_trials(choice, reward, context=c, stimulus=s, num_actions=4)
        for c, s in ((context, stimulus), (stimulus, context), (context, stimulus))
    ]
    alone = list(
        map(jrs.replay, (agents.CTS(), agents.CTS(), agents.FlatCTS()), histories, strict=True)
    )
    surprise = np.array([x["surprise"] for x in alone]).T
    weights = jax.nn.softmax(surprise - surprise.cumsum(0))
    chances = (weights * np.exp([x["log_likelihood"] for x in alone]).T).sum(1)
    result = jrs.replay(agents.GeneralisedCTS(), histories[0])
    np.testing.assert_allclose(result["expert_weights"], weights, atol=1e-9)
    np.testing.assert_allclose(result["log_likelihood"], np.log(chances), atol=1e-9)


def test_a_noiseless_blank_network_waits_for_urgency_to_pass_the_braked_threshold():
    agent = agents.CorticostriatalNetwork(stripe_noise=0, motor_noise=0, num_stripes=1)
    runs = jrs.sweep(
        agent, *jrs.make("TwoPhaseTransfer"), seeds=2, episodes=1, record="reaction_time"
    )
    assert (runs["reaction_time"] == 51).all()  # the first n with 0.02 n > 1


def test_a_large_network_takes_its_noise_from_a_key():
    task = jrs.make("SixteenContexts", trials=960)
    runs = jrs.sweep(
        agents.CorticostriatalNetwork(), *task, seeds=20, episodes=960, record="stripe"
    )
    assert runs["reward"][:, -96:].mean() > 0.5
    assert runs["stripe"].max() == 15


@pytest.mark.parametrize(
    "agent",
    [
        agents.DeltaRule(1.0, initial_value=0.0),
        agents.RLWM(1.0, 0.0, 0.5, 0.0, 0.0),
        agents.CTS(prior_strength=1e-6, forgetting=0.0),
    ],
    ids=name_of,
)
def test_an_unlikely_choice_is_scored_exactly_with_a_finite_gradient(agent):
    history = jrs.History.of_trials([0, 1], [1, 0], num_actions=3)
    gap = {"DeltaRule": 1, "RLWM": 2 / 3, "CTS": 1 / 2}[name_of(agent)]
    sharp = jax.tree.map(jnp.float32, agent.replace(inverse_temperature=1000 / gap))
    score, slopes = jax.value_and_grad(lambda x: jrs.replay(x, history)["log_likelihood"][1])(sharp)
    assert score == pytest.approx(-1000, abs=0.01)
    assert np.isfinite(jax.tree.leaves(slopes)).all()
    assert slopes.inverse_temperature == pytest.approx(-gap, rel=1e-4)


def test_the_mixture_of_experts_needs_three_dimensions():
    with pytest.raises(ValueError, match="stimuli of two features"):
        jrs.sweep(agents.MixtureOfExperts(), *jrs.make("TwoPhaseTransfer"), seeds=1, episodes=1)


def test_rlwm_is_sticky_with_learning_off():
    agent, task = agents.RLWM(stickiness=0.5), jrs.make("SetSize", set_sizes=[4])
    runs = jrs.sweep(agent, *task, seeds=20, episodes=48, record="action", learn=False)
    assert (runs["action"].diff("time") == 0).mean() > 0.9
