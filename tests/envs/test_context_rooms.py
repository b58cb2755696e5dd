import itertools

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import stats

import jaxrl_struct as jrs
from jaxrl_struct.envs.context_rooms import Structure
from jaxrl_struct.envs.floor_plans import floor_plan

pytestmark = pytest.mark.slow


AT_RANDOM = jrs.agents.QLearning(epsilon=1.0)


def structures(seeds, **design):
    return jrs.first_states(*jrs.make("ContextRooms", **design), seeds=seeds).structure


def is_connected(plan, closed):
    graph = nx.from_dict_of_lists(dict(enumerate(plan.world.moves.tolist())))
    graph.remove_nodes_from(closed)
    return nx.is_connected(graph)


def test_the_maps_have_the_stated_cells_and_doors():
    four, nine = floor_plan(4), floor_plan(9)
    env, params = jrs.make("FourRooms")
    np.testing.assert_array_equal(four.world.moves, env.world(params).moves)
    doors = {cell for i in (3, 9, 15) for j in (6, 12) for cell in ((i, j), (j, i))}
    assert set(map(tuple, nine.world.cells[nine.doors].tolist())) == doors
    assert [len(floor_plan(n).world.moves) for n in (1, 9, 25)] == [25, 237, 665]


@pytest.mark.parametrize(("rooms", "closed"), [(1, 0), (4, 1), (25, 10)])
def test_a_quarter_of_the_doors_close_and_leave_the_rooms_joined(rooms, closed):
    plan, drawn = floor_plan(rooms), structures(8, rooms=rooms)
    for mask in drawn.closed.reshape(32, -1):
        assert mask.sum() == mask[plan.doors].sum() == closed
        assert is_connected(plan, np.flatnonzero(mask))
    assert np.isin(drawn.goal, plan.floor).all()
    assert {len(set(goals)) for goals in drawn.goal.tolist()} == {6}


def test_doors_and_keys_are_drawn_uniformly():
    plan, drawn = floor_plan(9), structures(3, rooms=9, dynamics=1500)
    allowed = [each for each in itertools.combinations(plan.doors, 3) if is_connected(plan, each)]
    for rows, kinds in ((drawn.closed, len(allowed)), (drawn.keys, 24)):
        counts = np.unique(rows.reshape(4500, -1), axis=0, return_counts=True)[1]
        assert len(counts) == kinds
        assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("unrelated", [False, True])
def test_steps_follow_the_hidden_structure(unrelated):
    env, params = jrs.make("ContextRooms", contexts=3, unrelated=unrelated)
    record = ["observation", "action", "next_observation", "step_reward"]
    run = jrs.sweep(AT_RANDOM, env, params, seeds=[7], steps=40_000, record=record).sel(seed=7)
    hidden = jax.tree.map(lambda x: x[0], jrs.first_states(env, params, seeds=[7]).structure)
    (context, here), action = np.divmod(run["observation"].values, 104), run["action"].values
    there, dynamics = run["next_observation"].values % 104, hidden.dynamics[context]
    np.testing.assert_array_equal(run["step_reward"], there == hidden.goal[context])

    aims = floor_plan(4).world.moves[here]
    aims = np.where(hidden.closed[dynamics[:, None], aims], here[:, None], aims)
    intended = hidden.keys[dynamics, here * unrelated, action]
    is_clear = (aims != here[:, None]).all(1)
    turns = ((aims == there[:, None]).argmax(1) - intended)[is_clear] % 4
    assert (aims == there[:, None]).any(1).all()
    assert np.bincount(turns) / len(turns) == pytest.approx([2 / 3, 1 / 9, 1 / 9, 1 / 9], abs=0.015)

    for each in range(3):
        model = (task := env.one_context(hidden, params, each))[0].model(task[1])
        now = context == each
        moves = here[now], action[now]
        np.testing.assert_array_equal(model.successors[moves][:, 0], aims[now, intended[now]])
        np.testing.assert_array_equal(np.sort(model.successors[moves]), np.sort(aims[now]))


def test_unrelated_contexts_share_neither_goals_nor_keys():
    drawn = structures(1, unrelated=True)
    assert len(set(drawn.goal[0].tolist())) == len(set(drawn.dynamics[0].tolist())) == 60
    assert (drawn.keys[0, :, 0] == drawn.keys[0, :, 1]).all(-1).mean() < 0.2
    assert not drawn.new_pairs.any()


@pytest.mark.parametrize("shuffled", [False, True])
def test_each_context_gets_its_episodes_in_a_row_or_mixed_within_ten(shuffled):
    task = jrs.make(
        "ContextRooms",
        contexts=23,
        episodes_per_context=3,
        shuffled=shuffled,
        max_steps_in_episode=1,
    )
    runs = jrs.sweep(AT_RANDOM, *task, seeds=20, steps=138, record=["context", "cell", "goal_cell"])
    order, in_a_row = runs["context"].values.reshape(40, 69), np.arange(69) // 3
    assert (np.sort(order) == in_a_row).all()
    assert (order // 10 == in_a_row // 10).all()
    assert (order == in_a_row).all() != shuffled
    assert (runs["cell"] != runs["goal_cell"]).all()
    assert set(runs["cell"].values.ravel()) == set(floor_plan(4).floor)


def test_new_pairs_and_twins_are_read_from_the_structure():
    keys = np.array([[(0, 1, 2, 3)], [(0, 1, 2, 3)], [(1, 0, 2, 3)]])
    hidden = Structure(keys, np.eye(3, 9, dtype=bool), [0, 1, 0, 0, 2, 2], [5, 6, 6, 6, 5, 6])
    assert hidden.new_pairs.tolist() == [False, False, True, False, False, True]
    assert hidden.has_twins
    assert not hidden.replace(closed=hidden.closed[[0, 0, 1]]).has_twins


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        ({"rooms": 6}, "square number, such as 4 or 9"),
        ({"rooms": 441}, "at most 400"),
        ({"goals": 101}, "rooms have 100 cells"),
        ({"rooms": 100, "contexts": 1000}, "fewer contexts"),
        ({"shuffled": "yes"}, "True or False"),
    ],
)
def test_bad_designs_are_refused_by_name(design, cause):
    with pytest.raises(ValueError, match=cause):
        jrs.make("ContextRooms", **design)


def test_it_follows_the_contract():
    jrs.check_environment(*jrs.make("ContextRooms", shuffled=True))
