from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import stats

import jaxrl_struct as jrs
from benchmarks.baselines import option_critic_numba as baseline
from jaxrl_struct.cli import main
from jaxrl_struct.options.sources import transition_matrix

CLEAN = "#####\n#S.G#\n#..##\n#####"


def dense(model):
    states, actions = model.successors.shape[:2]
    return transition_matrix(model).toarray().reshape(states, actions, states)


@pytest.mark.parametrize(
    ("slip", "moving_right", "fewest_steps"),
    [
        ("direction", {0: 2 / 9, 1: 2 / 3, 10: 1 / 9}, 15.011686),
        ("neighbour", {1: 5 / 6, 10: 1 / 6}, 12.056062),
        ("extra_step", {0: 1 / 9, 1: 2 / 3, 2: 1 / 9, 11: 1 / 9}, 8.392403),
    ],
)
def test_four_rooms_has_the_reference_dynamics(slip, moving_right, fewest_steps, float64):
    env, params = jrs.make("FourRooms", slip=slip, goal_reward=0, step_cost=1)
    model = env.model(params)
    assert np.flatnonzero(model.terminal).tolist() == [62]
    np.testing.assert_allclose(dense(model), baseline.transition_matrix(slip), atol=1e-12)
    np.testing.assert_allclose(dense(model)[0, 3, list(moving_right)], list(moving_right.values()))
    plan = jrs.options.value_iteration(
        jrs.options.OptionModels(model, jrs.Options.actions(104, 4), 1)
    )
    assert -plan.values.sum() / 103 == pytest.approx(fewest_steps, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        *(("FourRooms", {"slip": slip}) for slip in ("direction", "neighbour", "extra_step")),
        ("Cliff", {"slip_probability": 0.2}),
        (
            "Graph",
            {
                "edges": nx.DiGraph([("a", "b"), ("a", "c"), ("b", "a"), ("b", "c")]),
                "slip_probability": 0.5,
            },
        ),
    ],
)
def test_sampled_steps_follow_the_model(name, fields):
    env, params = jrs.make(name, **fields)
    jrs.check_environment(env, params)
    model, draws = env.model(params), 3000
    start, keys = (
        env.reset(jax.random.key(0), params)[1],
        jax.random.split(jax.random.key(1), draws),
    )

    def sample(position, action):
        step = jax.vmap(env.step_env, (0, None, None, None))
        obs, _, reward, _, _ = step(keys, start.replace(position=position), action, params)
        return jax.numpy.bincount(obs, length=len(model.terminal)) / draws, reward.mean()

    shares, rewards = jax.jit(jax.vmap(jax.vmap(sample)))(
        *np.indices(model.successors.shape[:2], np.int32)
    )
    np.testing.assert_allclose(shares, dense(model), atol=0.04)
    assert not shares[dense(model) == 0].any()
    np.testing.assert_allclose(
        rewards, (model.probabilities * model.rewards).sum(2), rtol=0.2, atol=0.04
    )


def test_the_goal_moves_once_and_starts_are_uniform_elsewhere():
    env, params = jrs.make("FourRooms", move_goal_after=2, max_steps_in_episode=1)
    runs = jrs.sweep(
        jrs.agents.QLearning(),
        env,
        params,
        seeds=20_000,
        steps=4,
        record=["goal_state", "observation"],
    )
    goals, starts, world = runs["goal_state"].values, runs["observation"].values, env.world(params)
    assert (goals[:, :2] == 62).all()
    assert (goals[:, 2] == goals[:, 3]).all()
    assert {tuple(cell) for cell in world.cells[goals[:, 2]]} == {
        (r, c) for r in range(8, 12) for c in range(7, 12)
    }
    assert (starts != goals).all()
    assert stats.chisquare(np.delete(np.bincount(starts[:, :2].ravel()), 62)).pvalue > 1e-3
    assert stats.chisquare(np.bincount((starts - (starts > goals))[:, 2:].ravel())).pvalue > 1e-3


def test_a_fall_from_the_cliff_costs_100_and_returns_to_the_start():
    model = jrs.envs.Cliff().model()
    assert (model.successors[25, 1, 0], model.rewards[25, 1, 0]) == (36, -100)
    assert (model.successors[35, 1, 0], model.rewards[35, 1, 0], model.terminal[47]) == (
        47,
        -1,
        True,
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n  \n    " + CLEAN.replace("\n", "\n    ") + "\n  \n",
        CLEAN.replace("\n", "  \n\t"),
        "\ufeff" + CLEAN,
        CLEAN.replace("#", "w").replace(".", " "),
        CLEAN.split(),
        CLEAN.splitlines(keepends=True),
        np.array([list(row) for row in CLEAN.split()]),
    ],
)
def test_maps_as_people_write_them_read_like_clean_ones(text):
    assert jrs.make("Rooms", map=text)[1].map == CLEAN


def test_the_command_line_reads_a_map_saved_on_windows(tmp_path):
    (tmp_path / "map.txt").write_text(CLEAN + "\n", encoding="utf-8-sig", newline="\r\n")
    command = (
        "sweep --agent q-learning --env Rooms --seeds 5 --episodes 50 --set slip_probability=0"
    )
    assert (
        main(
            [*command.split(), "--map", str(tmp_path / "map.txt"), "--out", str(tmp_path / "a.nc")]
        )
        == 0
    )
    assert jrs.load(tmp_path / "a.nc")["steps"].min() == 2


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("Rooms", {"map": "...\n.G\n..."}, "ragged rows: row 1 has 2 cells"),
        ("Rooms", {"map": "..\n\n.G"}, "ragged rows"),
        ("Rooms", {"map": "...\n..."}, "no goals; mark one cell with G"),
        ("Rooms", {"map": "G.G"}, "2 goals"),
        ("Rooms", {"map": "..#G"}, r"goal \(0, 3\) is unreachable from the start \(0, 0\)"),
        ("Rooms", {"map": "S.CG"}, "unreachable"),
        ("Rooms", {"map": "S.G#g", "move_goal_after": 3}, r"goal \(0, 4\) is unreachable"),
        ("Rooms", {"map": ".G", "move_goal_after": 3}, "give later_goals"),
        ("Rooms", {"map": "..x\n..G"}, "'x' in row 0, column 2"),
        ("Rooms", {"map": ". . G\n. . ."}, "floor or padding"),
        ("Rooms", {"map": "rooms.txt"}, "pathlib.Path"),
        ("Rooms", {"map": " \n"}, "map is empty"),
        ("Rooms", {"map": "G"}, "a state beside the goal"),
        ("Rooms", {"map": ".CG\n..."}, "no start to fall back to"),
        ("Rooms", {"map": "." * 10**7}, "limit is 1,000,000 cells"),
        ("FourRooms", {"goal": (0, 0)}, r"goal has \(0, 0\), which is not floor"),
        ("FourRooms", {"starts": [(-2, 1)]}, "starts has .* not floor"),
        ("FourRooms", {"starts": [(7, 9)]}, "both a start and a goal"),
        ("FourRooms", {"slip": "neighbor"}, "did you mean 'neighbour'"),
        ("Graph", {"edges": [(0, 1), (2, 3)]}, "goal 3 is unreachable from the start 0"),
        ("Graph", {"edges": nx.DiGraph([(1, 0)])}, "unreachable"),
        ("Graph", {"edges": [(1, 2)], "goal": 0}, "goal has 0, which is not a node"),
        ("Graph", {"edges": [1, 2]}, "pairs of nodes"),
        ("Graph", {"edges": [(0, None)]}, "a node is a number"),
        ("Rooms", {"map": Path("none.txt")}, "readable file"),
        ("Conditioning", {"reward_time": 25}, "reward_time is after last_time"),
        ("Delivery", {"house": (1, 2, 3)}, r"house must be one \(x, y\)"),
    ],
)
def test_a_bad_task_is_refused_before_anything_compiles(name, fields, message, compilations):
    with pytest.raises(ValueError, match=message):
        jrs.make(name, **fields)
    assert not compilations


@pytest.mark.parametrize("name", ["Conditioning", "Delivery"])
def test_the_other_tasks_follow_the_contracts(name):
    jrs.check_environment(*jrs.make(name))
