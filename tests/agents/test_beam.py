import jax
import numpy as np
import pytest

import jaxrl_struct as jrs
from benchmarks.agreement import agreement
from jaxrl_struct.agents import JointClustering
from jaxrl_struct.agents.clustering.beam import DEFAULT_WIDTH, Beam
from jaxrl_struct.envs.goal_grid import CORNERS, MAPPINGS
from jaxrl_struct.experiments.franklin2018 import task
from tests.examples import partitions

pytestmark = pytest.mark.slow


def test_it_picks_the_exact_cluster_on_eight_contexts():
    assert agreement(JointClustering(), task(2), seeds=64, width=DEFAULT_WIDTH).min() >= 0.99


def seen_in_order(arrival, width, evidence):
    blank = Beam.blank(len(arrival), ["joint"], width)
    return jax.jit(lambda: blank.having_seen(jax.numpy.array(arrival), evidence, 1.0))()


def test_a_wide_beam_holds_every_partition_once_with_its_score():
    x = np.float32([0.0, 2.0, 0.3, 1.1, 2.2])
    beam = seen_in_order([2, 0, 4, 1, 3], 64, lambda pool: {"joint": pool(x) ** 2 - pool(x**3)})
    search = beam.searches["joint"]
    scores = np.sort(search.joined + search.rest)
    expected = [
        sum(x[c].sum() ** 2 - (x[c] ** 3).sum() + np.log(np.arange(1, len(c))).sum() for c in each)
        for each in partitions(list(range(5)))
    ]
    np.testing.assert_allclose(scores[scores > -np.inf], np.sort(expected), atol=1e-4)


def test_among_many_tied_clusters_a_new_context_joins_the_oldest():
    arrival = [*np.random.default_rng(0).permutation(39), -1]
    has_data = np.float32([1] * 39 + [0])

    def evidence(pool):  # no two contexts with data go together
        return {"joint": -50 * jax.numpy.maximum(pool(has_data) - 1, 0)}

    beam = jax.jit(lambda b: b.enter(39, evidence, 1.0))(seen_in_order(arrival, 1, evidence))
    assert np.flatnonzero(beam.cluster("joint")).tolist() == [arrival.index(0), 39]


def test_an_exact_state_goes_on_among_many_contexts_and_finds_their_groups():
    def grid(contexts):
        groups = np.arange(contexts) % 2
        return jrs.make(
            "GoalGrid", goals=np.take(CORNERS, groups, 0), mappings=np.take(MAPPINGS, groups, 0)
        )

    agent = JointClustering()
    start = jrs.simulate(jax.random.key(0), agent, *grid(2), episodes=8)["final_state"]
    names = ["reward_cluster", "context"]
    runs = jrs.sweep(agent, *grid(40), seeds=4, episodes=160, start=start, record=names)
    first, last = runs.isel(time=0), runs.isel(time=runs["steps"].sum("episode") - 1)
    alike = np.arange(40) % 2 == last["context"].values[:, None] % 2
    np.testing.assert_array_equal(last["reward_cluster"], alike)
    assert (first["reward_cluster"][:, :2].sum(axis=1) == 1).all()  # one of the trained contexts


def test_the_search_is_exact_up_to_14_contexts_unless_a_width_is_given():
    def candidates(rooms, **fields):
        env, params = jrs.make("DiabolicalRooms", rooms=rooms)
        state = jax.eval_shape(JointClustering(**fields).init, jax.random.key(0), env.spec(params))
        return len(state.partitions.searches["joint"].joined)

    assert [candidates(14), candidates(15), candidates(200)] == [2**13, DEFAULT_WIDTH, 200]
    assert candidates(6, beam_width=20) == 20
