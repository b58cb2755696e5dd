from collections import Counter

import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_struct as jrs

KEYS = [0, 1, 2, 3]
UP, DOWN, LEFT, RIGHT = KEYS


def first_observations(env, params, episodes, runs):
    def run(key):
        keys = jax.random.split(key, episodes)
        obs, state = env.reset(keys[0], params)
        later = jax.lax.scan(lambda s, k: env.next_episode(k, s, params)[::-1], state, keys[1:])[1]
        return jax.numpy.concatenate([obs[None], later])

    return np.asarray(jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(0), runs)))


def exact_orders(remaining, hazard, order=(), streak=0):
    """Yield every order of contexts with its probability."""
    if not any(remaining):
        yield order, 1.0
        return
    current = order[-1] if order else None
    others = np.array([0 if i == current else n for i, n in enumerate(remaining)], float)
    free = current is None or remaining[current] == 0
    leave = 0 if not others.any() else 1 if free else hazard[min(streak, len(hazard)) - 1]
    for i in np.flatnonzero(remaining).tolist():
        chance = 1 - leave if i == current else leave * others[i] / others.sum()
        left = [n - (j == i) for j, n in enumerate(remaining)]
        for whole, rest in exact_orders(left, hazard, (*order, i), streak * (i == current) + 1):
            yield whole, chance * rest


def test_context_orders_follow_their_exact_distribution():
    trials, hazard = [3, 1, 2], [0.3, 0.8]
    task = jrs.make(
        "GoalGrid",
        goals=[(0, 0)] * 3,
        mappings=[KEYS] * 3,
        trials_per_context=trials,
        hazard=hazard,
    )
    seen = Counter(map(tuple, first_observations(*task, 6, 40_000)[..., 0].tolist()))
    exact = dict(exact_orders(trials, hazard))
    assert seen.keys() <= exact.keys()
    assert (
        stats.chisquare([seen[o] for o in exact], 40_000 * np.array(list(exact.values()))).pvalue
        > 1e-3
    )


def test_the_design_repeats_once_its_trials_are_used_up():
    contexts = first_observations(*jrs.make("GoalGrid"), 32, 20)[..., 0].reshape(-1, 16)
    assert (np.sort(contexts) == np.repeat(np.arange(4), 4)).all()


def test_starts_are_uniform_over_open_cells_off_the_border():
    task = jrs.make("GoalGrid", size=(7, 6), walls=[(2, 2)])
    seen = Counter(first_observations(*task, 16, 500)[..., 1].ravel().tolist())
    assert seen.keys() == {6 * x + y for x in range(1, 6) for y in range(1, 5)} - {14}
    assert stats.chisquare(list(seen.values())).pvalue > 1e-3


def test_a_walk_meets_edges_walls_and_the_goal():
    env, params = jrs.make(
        "GoalGrid",
        size=(3, 2),
        goals=[(2, 0)],
        mappings=[[*KEYS, 4]],
        starts=[(0, 0)],
        walls=[(1, 0)],
    )
    walk = [(DOWN, 0), (LEFT, 0), (RIGHT, 0), (4, 0), (UP, 1), (RIGHT, 3), (DOWN, 3), (RIGHT, 5)]
    key = jax.random.key(0)
    _, state = env.reset(key, params)
    for action, cell in walk:
        obs, state, reward, terminated, _, _ = env.step(key, state, action, params)
        assert (obs.tolist(), reward, terminated) == ([0, cell, action], 0, False)
    obs, _, reward, terminated, _, info = env.step(key, state, DOWN, params)
    assert (reward, terminated, info["final_observation"][1], obs[1]) == (1, True, 4, 0)


def test_a_thin_wall_blocks_both_ways_and_nothing_else():
    env, params = jrs.make("GoalGrid", walls=[((2, 3), (3, 3))])
    changed = env.spec(params).successors != env.spec(env.default_params).successors
    assert np.argwhere(changed).tolist() == [[15, RIGHT], [21, LEFT]]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"size": (9, 7), "walls": [(3, 3), ((1, 1), (1, 2))], "max_steps_in_episode": 7},
        {"size": (1, 2), "goals": [(0, 1)], "mappings": [KEYS], "hazard": 1},
    ],
)
def test_it_follows_the_contracts(fields):
    jrs.check_environment(*jrs.make("GoalGrid", **fields))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"goal": [(0, 0)]}, "did you mean 'goals'"),
        ({"goals": [(0, 0), (6, 5)] * 2}, r"goals has \(6, 5\), which is off the grid"),
        ({"goals": [(0, -1)] * 4}, "goals has .* off the grid"),
        ({"goals": [(0.5, 1)] * 4}, "goals must be a whole number"),
        ({"goals": (0, 0)}, "goals must be a list of lists"),
        ({"goals": [(0, 0)] * 3}, "goals has length 3 but mappings has length 4"),
        ({"goals": []}, "goals must list 1 to"),
        ({"goals": [(0, 0)] * 1001}, "goals must list 1 to 1000"),
        ({"mappings": [KEYS] * 3 + [[0, 1, 2, 4]]}, r"mappings\[3\] has no key for right"),
        ({"mappings": [KEYS] * 3 + [[*KEYS, 4]]}, "mappings has rows of unequal length"),
        ({"mappings": [[*KEYS, 5]] * 4}, "mappings must be .* at most 4"),
        ({"trials_per_context": [1, 2]}, "trials_per_context has length 2"),
        ({"trials_per_context": 0}, "trials_per_context must give"),
        ({"hazard": [0.5, np.nan]}, "hazard must be a finite"),
        ({"hazard": []}, "hazard must hold"),
        ({"size": 5}, "goals has .* or change size"),
        ({"size": 10**6}, "size must be .* at most 256"),
        ({"walls": [((0, 0), (2, 0))]}, "not neighbours"),
        ({"walls": [1, 2]}, "walls must be a list of solid cells"),
        ({"walls": [(0, 1), (1, 0)]}, r"walls cut the goal \(0, 0\) off"),
        ({"walls": [(5, 5)]}, r"walls cut the goal \(5, 5\) off"),
        ({"walls": [(2, 2)], "starts": [(2, 2), (1, 1)]}, "walls fill cells where trials start"),
    ],
)
def test_a_bad_design_is_refused_before_anything_compiles(fields, message, compilations):
    with pytest.raises(ValueError, match=message):
        jrs.make("GoalGrid", **fields)
    assert not compilations
