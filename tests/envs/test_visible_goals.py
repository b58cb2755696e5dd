import itertools

import jax
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import jaxrl_struct as jrs

X, Y = [4, 4, 4, 4, 0, 2, 3, 1], [0, 2, 3, 1, 4, 4, 4, 4]
OWN = {"goals": [2, 0, 0], "mappings": [X, Y, X], "trials": [[3, 1, 0], [2, 2, 2]]}


def test_they_follow_the_contracts():
    jrs.check_environment(*jrs.make("DiabolicalRooms", rooms=100, side=3))
    jrs.check_environment(*jrs.make("LabelledGoals", **OWN, side=7, num_goals=4))


def test_the_right_door_leads_on_and_the_others_lead_back():
    env, params = jrs.make("DiabolicalRooms", rooms=3, side=3)
    up, right, key = (1, 4, 0), (3, 6, 3), jax.random.key(0)
    routes = {"A": (up, right, up, right), "B": (right, right), "C": (up, up)}
    (obs, state), seen = env.reset(key, params), []
    for door in "ABAACAAAA":
        room = int(obs[0])
        assert obs.tolist() == [room, 0, 4, 8, 6, 2]
        for keys in routes[door]:
            obs, state, reward, terminated, *_ = env.step(key, state, keys[room], params)
        assert terminated
        assert reward == (door == "A")
        seen.append(room)
    assert seen == [0, 1, 0, 1, 2, 0, 1, 2, 0]


def test_an_escape_is_the_first_unbroken_run_of_right_doors():
    env, params = jrs.make("DiabolicalRooms", rooms=2)
    dims, rewards = ("seed", "episode"), [[1, 1, 1, 1, 0], [1, 0, 0, 1, 1]]
    runs = xr.Dataset({"reward": (dims, rewards), "steps": (dims, [[1, 2, 4, 8, 16]] * 2)})
    escape = env.first_escape(runs, params)
    assert (escape["visits"].values.tolist(), escape["steps"].values.tolist()) == ([2, 5], [3, 31])
    with pytest.raises(ValueError, match="1 runs did not get through"):
        env.first_escape(runs.isel(episode=slice(4)), params)


@pytest.fixture(scope="module")
def first_observations():
    env, params = jrs.make("LabelledGoals", **OWN, repeat=[0.4, 0], num_goals=4)

    def trials(key):
        def trial(state, key):
            return env.next_episode(key, state, params)[::-1]

        first, *later = jax.random.split(key, 10)
        obs, state = env.reset_env(first, params)
        return jax.numpy.vstack([obs, jax.lax.scan(trial, state, jax.numpy.stack(later))[1]])

    return np.asarray(jax.jit(jax.vmap(trials))(jax.random.split(jax.random.key(0), 4000)))


def test_blocks_hold_their_trials_and_contexts_repeat_by_chance(first_observations):
    contexts = first_observations[..., 0]
    assert (np.sort(contexts[:, :4]) == [0, 0, 0, 1]).all()
    assert (np.sort(contexts[:, 4:]) == [0, 0, 1, 1, 2, 2]).all()
    again = contexts[contexts[:, 0] == 0, 1] == 0
    assert stats.binomtest(again.sum(), again.size, 0.4 + 0.6 * 2 / 3).pvalue > 1e-4
    assert stats.binomtest((contexts[:, 4] == contexts[:, 5]).sum(), 4000, 1 / 5).pvalue > 1e-4


def test_goals_and_starts_follow_the_rejection_rule(first_observations):
    starts, goals = first_observations[..., 1].ravel(), first_observations[..., 3:].reshape(-1, 4)
    x, y = np.divmod(np.arange(36), 6)
    quadrant, apart = 2 * (x // 3) + y // 3, abs(x[:, None] - x) + abs(y[:, None] - y)
    assert (np.sort(quadrant[goals]) == range(4)).all()
    assert stats.chisquare(np.unique(quadrant[goals], axis=0, return_counts=True)[1]).pvalue > 1e-4
    assert apart[goals, starts[:, None]].min() == 3
    layouts = list(itertools.product(*(np.flatnonzero(quadrant == q) for q in range(4))))
    far = (apart[layouts] >= 3).all(1)
    chances = ((1 - (1 - far.mean(1)) ** 101) / far.sum(1).clip(1)) @ far
    counts, expected = np.bincount(starts), chances / chances.sum() * len(starts)
    assert stats.chisquare(counts[chances > 0], expected[chances > 0]).pvalue > 1e-4


def test_the_experiments_have_their_published_lengths():
    tasks = [jrs.make("LabelledGoals", experiment=number) for number in (1, 2, 3)]
    assert [env.num_episodes(params) for env, params in tasks] == [48, 184, 150]
    assert [env.spec(params).num_goals for env, params in tasks] == [2, 4, 3]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"experiment": 4}, "at most 3"),
        ({"experiment": 2, "group": "switch"}, "only experiment 1"),
        (OWN | {"experiment": 2}, "leave out experiment"),
        ({"goals": [0, 1]}, "also needs mappings"),
        ({"mappings": [X]}, "6 contexts but mappings is for 1"),
        (OWN | {"goals": [0, 1, 4]}, "at most 3"),
        (OWN | {"num_goals": 2}, "goal 2 pays"),
        (OWN | {"trials": [4, 4]}, "3 contexts but trials is for 2"),
        (OWN | {"trials": [[1, 1, 1], [0, 0, 0]]}, "every block at least 1"),
        (OWN | {"repeat": [0.1] * 3}, "2 blocks but repeat has 3"),
        (OWN | {"mappings": [X, Y, [4] * 8]}, r"mappings\[2\] has no key for up"),
    ],
)
def test_a_bad_design_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        jrs.make("LabelledGoals", **fields)


def test_escapes_are_not_counted_with_another_number_of_rooms():
    env, params = jrs.make("DiabolicalRooms")
    runs = xr.Dataset({"reward": ("episode", np.ones(9))}, {"rooms": 9})
    with pytest.raises(ValueError, match="had 9 rooms, but params has 6"):
        env.first_escape(runs, params)
