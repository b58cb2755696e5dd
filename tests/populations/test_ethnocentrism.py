"""The lattice's rules, against loops over its sites and closed forms."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.populations import Ethnocentrism, evolve, outcome
from jaxrl_struct.populations.ethnocentrism import helps_in, mutated, next_door


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("blind", [False, True])
def test_helps_agree_with_a_loop_over_neighbours(blind, rng):
    sites = np.where(rng.random((7, 7)) < 0.7, rng.integers(8, size=(7, 7)), -1)
    expected = np.zeros((3, 7, 7), int)
    for (y, x), (dy, dx) in product(np.argwhere(sites >= 0), [(0, 1), (0, -1), (1, 0), (-1, 0)]):
        if sites[there := ((y + dy) % 7, (x + dx) % 7)] >= 0:
            tag, strategy = divmod(sites[y, x], 4)
            is_own = blind or tag == sites[there] // 4
            helpers = ("humanitarian", "ethnocentric" if is_own else "traitorous")
            helps = jrs.populations.STRATEGIES[strategy] in helpers
            expected[:, y, x] += helps, 0, 1
            expected[1][there] += helps
    np.testing.assert_array_equal(helps_in(jnp.array(sites), blind), expected)


def test_births_favour_no_side_and_no_claimant(rng):
    def children(sites):
        born = jax.vmap(lambda x: next_door(jnp.array(sites), jnp.array(sites >= 0), *x))
        return np.asarray(born(rng.random((4000, 2, 5, 5), np.float32)))

    lone, crowded = np.full((5, 5), -1), np.arange(25).reshape(5, 5)
    lone[0, 0], crowded[2, 2] = 7, -1
    spread = (children(lone) == 7).mean(0)
    np.testing.assert_allclose(spread[[0, 0, 1, 4], [1, 4, 0, 0]], 0.25, atol=0.025)
    assert spread.sum() == pytest.approx(1)
    parents, counts = np.unique((born := children(crowded))[born >= 0], return_counts=True)
    assert (parents.tolist(), counts.sum()) == ([7, 11, 13, 17], 4000)
    np.testing.assert_allclose(counts, 1000, rtol=0.1)


def test_traits_mutate_at_their_rate_and_tags_evenly_to_the_others(rng):
    uniforms = list(rng.random((3, 30_000), np.float32))
    found = np.asarray(mutated(jnp.full(30_000, 4 * 2 + 1), uniforms, Ethnocentrism(mutation=0.3)))
    np.testing.assert_allclose(np.bincount(found // 4) / 30_000, [0.1, 0.1, 0.7, 0.1], atol=0.01)
    np.testing.assert_allclose(np.bincount(found % 4) / 30_000, [0.21, 0.49, 0.09, 0.21], atol=0.01)


def test_without_births_immigration_and_death_balance_until_the_lattice_is_full():
    barren = Ethnocentrism(side=8, periods=1000, birth=0, benefit=0)
    runs = jrs.map_runs(
        evolve, barren, seeds=4, grid={"immigration": [0, 0.5, 2], "death": [0.1, 0]}
    )
    alive = (
        runs["counts"].sum("counts_1").isel(counts_0=slice(300, None)).mean(["seed", "counts_0"])
    )
    np.testing.assert_allclose(alive, [[0, 0], [4.5, 64], [18, 64]], rtol=0.06)
    assert outcome(runs)["share"].sel(immigration=0).isnull().all()


def test_ethnocentrics_prevail_only_if_children_stay_next_door():
    world = Ethnocentrism(side=25, periods=1000)
    runs = jrs.map_runs(evolve, world, seeds=4, grid={"local": [True, False]}, batch_size=2)
    mean = outcome(runs).mean("seed")
    assert mean["share"].idxmax("strategy").values.tolist() == ["ethnocentric", "selfish"]
    assert mean["cooperation"][0] > 0.6 > 0.2 > mean["cooperation"][1]
