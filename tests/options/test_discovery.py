import itertools
import math
import tracemalloc

import jax
import networkx as nx
import numpy as np
import pytest

import jaxrl_struct as jrs
from benchmarks.large_maps import rooms_map
from jaxrl_struct import options
from jaxrl_struct.experiments.solway2014 import GRAPHS
from tests.envs.test_navigation import dense

ENV, PARAMS = jrs.make("FourRooms")
MODEL, WORLD = ENV.model(PARAMS), ENV.world(PARAMS)


def test_betweenness_counts_shortest_paths():
    graph = nx.connected_watts_strogatz_graph(12, 4, 0.5, seed=0)
    expected = np.zeros(12)
    for ends in itertools.combinations(graph, 2):
        paths = list(nx.all_shortest_paths(graph, *ends))
        for path in paths:
            expected[path[1:-1]] += 1 / len(paths)
    np.testing.assert_allclose(options.betweenness(graph), expected)


def test_sampled_betweenness_keeps_its_scale():
    exact, sampled = options.betweenness(MODEL), options.betweenness(MODEL, samples=50)
    assert 0 < np.abs(sampled - exact).sum() < 0.2 * exact.sum()


@pytest.mark.parametrize(
    ("graph", "labels", "evidence"),
    [
        ("town10", [0] * 6 + [1] * 4, -251.557272),
        ("town10", range(10), -430.728971),
        ("town19", [0] * 10 + [1] * 9, -1138.31901),
        ("communities", [0] * 5 + [1] * 5 + [0] * 5, -713.691457),
    ],
)
def test_other_partitions_have_the_reference_evidence(graph, labels, evidence):
    assert options.hierarchy_evidence(GRAPHS[graph], labels) == pytest.approx(evidence, abs=1e-6)


def test_the_optimal_hierarchy_gives_an_option_through_each_exit():
    found = options.hierarchy_options(GRAPHS["town10"], primitives=False)
    models = options.OptionModels(GRAPHS["town10"], found)
    np.testing.assert_allclose(models.outcomes(0, 0), 0.9**3 * np.eye(10)[5])
    np.testing.assert_allclose(models.outcomes(6, 1), 0.9**2 * np.eye(10)[4])
    runs = jrs.sweep(
        jrs.agents.SMDPQLearning(options=found),
        *jrs.make("Graph", edges=GRAPHS["town10"], goal=5, starts=[0]),
        seeds=2,
        episodes=2,
    )
    assert (runs["steps"] == 3).all()


def test_the_optimal_hierarchy_states_its_limits():
    with pytest.raises(ValueError, match="up to 50 nodes"):
        options.optimal_hierarchy(MODEL)
    with pytest.raises(ValueError, match="needs a connected graph"):
        options.optimal_hierarchy([(0, 1), (2, 3)])
    with pytest.raises(ValueError, match="not connected"):
        options.hierarchy_evidence([(0, 1), (1, 2)], [0, 1, 0])


@pytest.mark.parametrize("count", [3, 30])
def test_a_path_has_the_known_spectrum(count):
    values, vectors = options.laplacian_eigenvectors(nx.path_graph(30), count)
    np.testing.assert_allclose(values, 1 - np.cos(math.pi * np.arange(count) / 29), atol=1e-9)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-9)


def test_experience_gives_the_same_discoveries_as_the_model():
    record = ["observation", "action", "next_observation", "step_reward", "terminated"]
    runs = jrs.sweep(
        jrs.agents.QLearning(epsilon=1), ENV, PARAMS, seeds=100, episodes=20, record=record
    )
    counted = options.model_from_transitions(runs, 104, 4)
    live = ~MODEL.terminal
    np.testing.assert_array_equal(counted.terminal, MODEL.terminal)
    np.testing.assert_allclose(dense(counted)[live], dense(MODEL)[live], atol=0.15)
    np.testing.assert_array_equal(options.bottlenecks(counted), options.bottlenecks(MODEL))
    np.testing.assert_allclose(
        *(options.laplacian_eigenvectors(m, 3)[1] for m in (counted, MODEL)), atol=1e-9
    )


def test_states_never_visited_take_no_part():
    walk = {"observation": [0, 1, 2, 1], "action": [1, 1, 0, 0], "next_observation": [1, 2, 1, 0]}
    counted = options.model_from_transitions(walk, 6, 2)
    assert options.bottlenecks(counted).tolist() == [1]
    assert options.eigenoptions(counted, 2, primitives=False).initiation.sum(1).tolist() == [
        1,
        2,
        1,
        0,
        0,
        0,
    ]
    with pytest.raises(ValueError, match="lacks observation"):
        options.model_from_transitions({}, 6, 2)
    with pytest.raises(ValueError, match=r"next_observation must be .* at most 2"):
        options.model_from_transitions(walk | {"next_observation": [1, 2, 1, 3]}, 3, 2)


def test_a_map_of_10_000_cells_needs_no_dense_square():
    env, params = jrs.make("Rooms", map=rooms_map(2, 50))
    tracemalloc.start()
    model, doorways = env.model(params), env.world(params).doorways
    found = options.doorway_options(model, doorways) + options.eigenoptions(
        model, 2, primitives=False
    )
    assert len(options.bottlenecks(model, 8, samples=4)) == 8
    plan = options.value_iteration(options.OptionModels(model, found))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (plan.values > 0).sum() == 10_003
    assert peak < 10_004**2  # under one byte for each pair of states


def test_an_option_never_starts_where_its_subgoal_is_out_of_reach():
    one_way = nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 4), (4, 3)])
    option = options.subgoal_option(one_way, 2)
    assert option.initiation[:, 0].tolist() == [True, True, False, False, False]
    assert option.termination[:, 0].tolist() == [0, 0, 1, 1, 1]
    for target, message in (
        (0, "cannot be reached"),
        ([], "cannot be reached"),
        ((1, 2), "for a cell"),
    ):
        with pytest.raises(ValueError, match=message):
            options.subgoal_option(one_way, target)


def test_a_counted_model_keeps_rewards_and_distrusts_untried_actions():
    task = jrs.make("FourRooms", step_cost=1, goal_reward=0)
    record = ["observation", "next_observation"]
    run = jrs.simulate(jax.random.key(0), jrs.agents.QLearning(), *task, steps=100, record=record)
    counted = options.model_from_transitions(run, 104, 4)
    np.testing.assert_allclose((counted.probabilities * counted.rewards).sum(2), -1)


def test_discovery_takes_graphs_with_hubs():
    assert options.bottlenecks(nx.star_graph(400)).tolist() == [0]
