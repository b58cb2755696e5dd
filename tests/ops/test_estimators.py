import jax
import numpy as np
import pytest
from scipy.special import xlogy

from jaxrl_struct import ops

EPSILON = 0.01


def reward_score(wins, visits):
    estimate = (wins + EPSILON) / (visits + EPSILON)
    return np.sum(xlogy(wins, estimate) + xlogy(visits - wins, 1 - estimate))


def mapping_score(presses):
    estimate = (presses + EPSILON) / (presses.sum(1, keepdims=True) + 4 * EPSILON)
    return np.sum(xlogy(presses, estimate)[:, :4])


def goal_chances(wins, visits, epsilon):
    losses, goals = visits - wins, len(wins)
    support = epsilon + wins + (losses.sum() - losses) / (goals - 1)
    return support / (visits.sum() + goals * epsilon)


def goal_score(wins, visits, epsilon):
    chances = goal_chances(wins, visits, epsilon)
    return np.sum(xlogy(wins, chances) + xlogy(visits - wins, 1 - chances))


@pytest.mark.parametrize("epsilon", [1e-10, 0.5])
def test_labelled_goals_equal_the_textbook_forms_even_where_float32_rounds_to_one(epsilon):
    for wins, visits in np.array([[(40, 0, 0), (40, 0, 0)], [(3, 1, 0), (4, 6, 2)], [[0] * 3] * 2]):
        given = jax.numpy.array([wins, visits], float)
        chances, score = goal_chances(wins, visits, epsilon), goal_score(wins, visits, epsilon)
        np.testing.assert_allclose(ops.goal_estimate(*given, epsilon), chances, rtol=1e-5)
        assert ops.goal_log_likelihood(*given, epsilon) == pytest.approx(score, abs=1e-5)


@pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-11), (False, 3e-6)])
def test_gains_equal_the_change_in_the_textbook_likelihoods(x64, tolerance):
    rng, wins, visits, presses = np.random.default_rng(0), 0.0, 0.0, np.zeros((1, 5))
    with jax.enable_x64(x64):
        for won, movement in zip(rng.random(150) < 0.3, rng.integers(5, size=150), strict=True):
            alike = wins if won else visits - wins
            gain = ops.reward_log_likelihood_gain(
                *jax.numpy.array([alike, visits - alike]), won, EPSILON
            )
            change = reward_score(wins + won, visits + 1) - reward_score(wins, visits)
            assert gain == pytest.approx(change, abs=tolerance)
            wins, visits = wins + won, visits + 1

            alike, before = presses[0, movement] * (movement < 4), mapping_score(presses)
            counts = jax.numpy.array([alike, presses[0, :4].sum() - alike, presses[0, 4]])
            gain = ops.mapping_log_likelihood_gain(*counts, movement < 4, EPSILON)
            presses[0, movement] += 1
            assert gain == pytest.approx(mapping_score(presses) - before, abs=tolerance)


def test_likelihoods_equal_the_textbook_forms(float64):
    rng = np.random.default_rng(1)
    visits, presses = rng.poisson(1.5, 40), rng.poisson(0.7, (8, 5))
    wins = rng.binomial(visits, 0.5)
    assert ops.reward_log_likelihood(wins, visits, EPSILON) == pytest.approx(
        reward_score(wins, visits)
    )
    assert ops.mapping_log_likelihood(presses, EPSILON) == pytest.approx(mapping_score(presses))


def test_a_blank_context_diverges_by_the_bits_of_a_uniform_guess():
    rewards = ops.reward_estimate(np.zeros(36), np.zeros(36), EPSILON)
    keys = ops.key_estimate(np.zeros((8, 5)), EPSILON)
    assert ops.reward_divergence(rewards, 7) == pytest.approx(np.log2(36))
    assert ops.mapping_divergence(keys, np.array([2, 0, 1, 3, 4, 4, 4, 4])) == pytest.approx(12)
    assert ops.mapping_divergence(keys, np.array([0, 1, 2, 3] * 2)) == pytest.approx(8)
