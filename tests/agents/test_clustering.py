import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from benchmarks.baselines import clustering_numba as baseline
from jaxrl_struct.envs.goal_grid import MAPPINGS
from jaxrl_struct.experiments.franklin2018 import AGENTS
from tests.examples import partitions
from tests.ops.test_estimators import mapping_score, reward_score

pytestmark = pytest.mark.slow


GOALS = [(0, 3), (2, 2), (5, 1), (0, 3), (2, 2)]
KEYS = [MAPPINGS[i] for i in (0, 2, 2, 3, 0)]


@pytest.mark.parametrize("agent", AGENTS.values(), ids=list(AGENTS))
def test_it_follows_the_contracts(agent):
    jrs.check_agent(agent, *jrs.make("GoalGrid", size=(7, 6), walls=[(3, 3)]))


@pytest.mark.parametrize("name", ["flat", "joint", "independent"])
def test_means_match_the_compiled_loop_on_another_task(name):
    concentrations = [1.0] if name == "flat" else [0.2, 1.0, 3.0]
    grid = {} if name == "flat" else {"concentration": concentrations}
    task = jrs.make("GoalGrid", goals=GOALS, mappings=KEYS)
    runs = jrs.sweep(AGENTS[name], *task, seeds=3000, episodes=20, grid=grid)
    totals = runs["steps"].sum("episode").values.reshape(-1, 3000)
    for ours, alpha in zip(totals, concentrations, strict=True):
        theirs = baseline.total_steps(name, GOALS, KEYS, baseline.HAZARD, alpha, 3000, 0)
        assert abs(ours.mean() - theirs.mean()) < 4 * math.sqrt((ours.var() + theirs.var()) / 3000)


def assert_clusters_are_best(run, counts, concentration):
    """Check each step's clusters against all partitions of the contexts seen."""
    visits, wins, presses = counts
    observations = np.asarray(run["observation"])
    moves = np.array(KEYS)[observations[:, 0], run["action"]]
    successors = baseline.SUCCESSOR[observations[:, 1], moves]
    scores = {
        "reward": lambda c: reward_score(wins[c].sum(0), visits[c].sum(0)),
        "mapping": lambda c: mapping_score(presses[c].sum(0)),
    }
    for step, context in enumerate(observations[:, 0]):
        seen = sorted({*np.flatnonzero(visits.any(1)), context})
        for part, score in scores.items() if step % 3 == 0 else ():
            totals = {}
            for partition in partitions(seen):
                total = sum(
                    score(c) + math.log(concentration) + math.lgamma(len(c)) for c in partition
                )
                own = next(tuple(c) for c in partition if context in c)
                totals[own] = max(total, totals.get(own, -math.inf))
            chosen = tuple(np.flatnonzero(run[f"{part}_cluster"][step]))
            assert totals[chosen] > max(totals.values()) - 1e-5
        visits[context, successors[step]] += 1
        wins[context, successors[step]] += run["reward"][step]
        presses[context, run["action"][step], moves[step]] += 1


@pytest.mark.parametrize("trained_on", [1, 2, 3])
def test_clusters_are_exact_before_and_after_moving_to_a_task_with_more_contexts(trained_on):
    counts, state = (np.zeros((5, 36)), np.zeros((5, 36)), np.zeros((5, 8, 5))), None
    for contexts, concentration in ((trained_on, 1.0), (5, 0.6)):
        run = jrs.simulate(
            jax.random.key(contexts),
            jrs.agents.IndependentClustering(concentration=concentration),
            *jrs.make(
                "GoalGrid", goals=GOALS[:contexts], mappings=KEYS[:contexts], trials_per_context=1
            ),
            steps=180,
            record=["observation", "reward_cluster", "mapping_cluster"],
            start=state,
        )
        assert_clusters_are_best(jax.device_get(run), counts, concentration)
        state = run["final_state"]
    np.testing.assert_array_equal(state.counts.visits, counts[0])


def test_the_rl_meta_agent_updates_only_its_actor():
    agent, (env, params) = jrs.agents.MetaClustering(form="rl"), jrs.make("GoalGrid")
    obs, goal = jnp.array([0, 1, 4]), jnp.array([0, 0, 1])
    state = agent.begin_episode(agent.init(jax.random.key(0), env.spec(params)), obs)
    step = jrs.Transition(obs, 2, 1.0, goal, True, extras={"acted_jointly": jnp.array(False)})
    state, _ = jax.jit(agent.update)(state, step)
    np.testing.assert_allclose(state.log_weights, [0, 0.2])  # an unvisited cell predicts 0
    assert agent.joint_weight(state) == pytest.approx(1 / (1 + math.e))
    with pytest.raises(ValueError, match="who acted"):
        agent.update(state, step.replace(extras={}))


def test_a_trained_agent_takes_the_short_way_round_a_wall():
    task = jrs.make(
        "GoalGrid",
        size=(3, 3),
        goals=[(2, 0)],
        mappings=KEYS[:1],
        starts=[(0, 0)],
        walls=[(1, 0), (1, 1)],
        trials_per_context=20,
    )
    steps = jrs.sweep(jrs.agents.FlatModelBased(), *task, seeds=50, episodes=20)["steps"]
    assert steps.min() == 6
    assert steps[:, -1].median() == 6


def test_the_limit_on_contexts_spares_the_flat_agent(compilations):
    task = jrs.make("GoalGrid", goals=GOALS * 52, mappings=KEYS * 52)
    with pytest.raises(ValueError, match=r"260 contexts.* at most 256"):
        jrs.sweep(jrs.agents.JointClustering(), *task, seeds=1, episodes=1)
    assert not compilations
    assert jrs.sweep(jrs.agents.FlatModelBased(), *task, seeds=1, episodes=60)["reward"].sum() == 60


def test_the_most_contexts_of_the_exact_search_run():
    task = jrs.make("GoalGrid", goals=(GOALS * 3)[:14], mappings=(KEYS * 3)[:14])
    assert jrs.sweep(AGENTS["joint"], *task, seeds=2, episodes=56)["reward"].sum() == 112


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        (jrs.agents.FlatModelBased, []),
        (jrs.agents.JointClustering, ["concentration"]),
        (
            jrs.agents.MetaClustering,
            ["concentration", "form", "meta_learning_rate", "meta_inverse_temperature"],
        ),
    ],
)
def test_positional_fields_keep_their_places_so_that_those_of_subclasses_do(kind, more):
    first = ["discount", "inverse_temperature", "prior_count", "planning_tolerance"]
    assert list(kind.__match_args__) == first + more
