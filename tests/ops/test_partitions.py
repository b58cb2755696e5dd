import math

import jax
import numpy as np
import pytest

from jaxrl_struct import ops
from tests.examples import mask, partitions


def labels_of(partition):
    ordered = sorted(partition, key=min)
    items = sum(map(len, partition))
    return [next(k for k, cluster in enumerate(ordered) if i in cluster) for i in range(items)]


@pytest.mark.parametrize("items", [1, 2, 4, 5, 7])
def test_best_partition_equals_brute_force(items):
    scores = np.random.default_rng(items).normal(size=(30, 2**items)).astype(np.float32)
    found = jax.jit(jax.vmap(ops.best_partition))(scores)
    totals = jax.jit(jax.vmap(ops.best_partition_scores))(scores)
    candidates = list(partitions(list(range(items))))
    for row, labels, total in zip(scores, found, totals, strict=True):
        sums = [sum(row[mask(cluster)] for cluster in each) for each in candidates]
        assert labels.tolist() == labels_of(candidates[np.argmax(sums)])
        assert total[-1] == pytest.approx(max(sums), abs=1e-5)


@pytest.mark.parametrize("items", [0, 3, 8])
def test_best_splits_equals_brute_force(items):
    first, second = np.random.default_rng(items).normal(size=(2, 2**items))
    first[3::7] = -np.inf
    subsets = range(2**items)
    expected = [max(first[t] + second[u - t] for t in subsets if t & u == t) for u in subsets]
    np.testing.assert_allclose(jax.jit(ops.best_splits)(first, second), expected, atol=1e-6)


def test_a_tie_within_rounding_goes_to_the_higher_items():
    assert ops.best_subset(np.float32([-1, -3, -1 - 2e-7, -1 - 1e-4])) == 2


def test_scores_of_the_wrong_size_are_refused():
    with pytest.raises(ValueError, match="2ⁿ subsets"):
        ops.best_partition(np.zeros(6))
    with pytest.raises(ValueError, match="at most 14"):
        ops.best_partition(np.zeros(2**15))


@pytest.mark.parametrize("concentration", [0.3, 1.0, 4.0])
def test_the_crp_prior_is_the_product_of_its_seatings(concentration):
    everything = np.array([labels_of(each) for each in partitions(list(range(4)))])
    priors = np.exp(jax.vmap(ops.crp_log_prior, (0, None))(everything + 7, concentration))
    assert priors.sum() == pytest.approx(1, abs=1e-5)
    for labels, prior in zip(everything, priors, strict=True):
        seatings = [
            ops.crp_probabilities(np.bincount(labels[:i]), concentration)[labels[i]]
            for i in range(4)
        ]
        assert prior == pytest.approx(math.prod(map(float, seatings)), rel=1e-4)
