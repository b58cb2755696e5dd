import numpy as np
import pytest
from scipy import optimize, stats

from jaxrl_struct import ops

GOALS, MAPPINGS = np.random.default_rng(0).choice(4, (2, 23), p=[0.7, 0.1, 0.1, 0.1])


def costs(mappings, alpha):
    counts, bits = np.zeros((4, 4)), []
    for goal, mapping in zip(GOALS, mappings, strict=True):
        bits.append(-np.log2((counts[mapping, goal] + alpha / 4) / (counts[mapping].sum() + alpha)))
        counts[mapping, goal] += 1
    return np.array(bits)


def test_the_benefit_equals_a_plain_loop_with_either_way_of_counting():
    joint, independent, noisy = costs(MAPPINGS, 0.7), costs(0 * MAPPINGS, 0.7), MAPPINGS == 2
    for left_out, kept in ((None, joint), (noisy, joint[~noisy])):
        found = ops.independence_benefit(GOALS, MAPPINGS, 4, 0.7, left_out=left_out)
        assert found == pytest.approx(kept.mean() - independent.mean(), abs=1e-5)


def test_the_best_concentration_costs_the_minimum():
    best = optimize.minimize_scalar(lambda x: costs(MAPPINGS, np.exp(x)).mean(), bounds=(-9, 9))
    found = ops.crp_guessing_cost(GOALS, 4, None, mappings=MAPPINGS)
    assert found == pytest.approx(best.fun, abs=1e-4)


def test_mutual_information_equals_the_entropies_of_the_table():
    table = stats.contingency.crosstab(GOALS, MAPPINGS).count
    one, other, both = (stats.entropy(x, base=2) for x in (table.sum(1), table.sum(0), table.flat))
    assert ops.mutual_information(GOALS, MAPPINGS) == pytest.approx(one + other - both, abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_goals": 2}, "goals must be .* at most 1"),
        ({"concentration": 0}, "concentration must be"),
        ({"mappings": [0, 1]}, "one symbol for each"),
        ({"counted": GOALS < 0}, "leaves out every context"),
    ],
)
def test_bad_sequences_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        ops.crp_guessing_cost(GOALS, **{"num_goals": 4} | changes)


def test_symbols_may_be_letters():
    assert ops.mutual_information(list("AABB"), list("XXYY")) == pytest.approx(1)
