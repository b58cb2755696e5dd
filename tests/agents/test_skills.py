import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import gammaln

import jaxrl_struct as jrs
from jaxrl_struct import options
from jaxrl_struct.agents import ClusteredOptions, ClusteredQLearning
from jaxrl_struct.agents.skills.backups import AtWaypoint, InRoom
from jaxrl_struct.agents.skills.dynamics import Dynamics
from jaxrl_struct.agents.skills.learner import best_key
from jaxrl_struct.agents.skills.links import Links
from jaxrl_struct.envs import ContextRooms
from jaxrl_struct.envs.floor_plans import floor_plan

pytestmark = pytest.mark.slow


AGENT, SEEDS, PLAN = ClusteredOptions(), 40, floor_plan(4)
NEAR = [jnp.int32(cell) for cell in (1, 2, 3, 4)]


@pytest.fixture(scope="module")
def task():
    return jrs.make("ContextRooms")


@pytest.fixture(scope="module")
def trained(task):
    return jrs.sweep(AGENT, *task, seeds=SEEDS, episodes=300, final_states=True)


@pytest.fixture(scope="module")
def hidden(task):
    return jrs.first_states(*task, seeds=SEEDS).structure


def one_run(trained, hidden, task, seed):
    state = jrs.final_state(trained.sel(seed=seed), AGENT, *task)
    return state, jax.tree.map(lambda x: x[seed], hidden)


def beliefs(agent, shared):
    """Return beliefs about a second context, on a map whose cell 0 has the given counts."""
    first = Dynamics.unknown(2, 5, 4, 2).entered(agent, 0)
    return first.replace(own=first.own.at[0].set(shared)).left(agent, 0)[0].entered(agent, 1)


def test_scores_are_the_dirichlet_evidence_under_each_order_of_the_keys():
    agent = ClusteredOptions(closed_prior=0.0, memory=1e3, dynamics_concentration=2.0)
    random = np.random.default_rng(0)
    shared, own = random.integers(0, 9, (4, 5)).astype(float), np.zeros((4, 5))
    dynamics, after = beliefs(agent, shared), jax.jit(Dynamics.after)
    for key, outcome in zip(random.integers(0, 4, 60), random.integers(0, 5, 60), strict=True):
        dynamics, own[key, outcome] = (
            after(dynamics, agent, 0, key, outcome, NEAR),
            own[key, outcome] + 1,
        )

    def evidence(lent):
        log_beta = lambda x: gammaln(x).sum() - gammaln(x.sum(1)).sum()  # noqa: E731
        return log_beta(lent + own + 0.1) - log_beta(lent + 0.1)

    orders = [list(order) for order in itertools.permutations(range(4))]
    fits = [evidence(shared), -np.inf, *(evidence(shared[o]) for o in orders), evidence(0 * own)]
    expected = np.log(np.array([1, 1, *[2 / 24] * 24, 0.1]) / 3.1) + fits
    np.testing.assert_allclose(dynamics.scores, expected, rtol=1e-5)
    assert dynamics.best == expected.argmax()


def test_failing_to_get_through_closes_a_cell_by_bayes_rule_and_entering_opens_it():
    agent, shared = (
        ClusteredOptions(memory=1e6, closed_prior=0.02),
        np.tile([1e4, 6e4, 1e4, 1e4, 0], (4, 1)),
    )
    dynamics, unrelated = beliefs(agent, shared), -1
    prior = float(dynamics.closed[1, 0])
    for _ in range(3):
        dynamics = dynamics.after(agent, 0, 2, 0, NEAR)
    odds = prior / (1 - prior) * 7**3  # staying has chance 7/9 if it is closed, and 1/9 if not
    assert dynamics.closed[1, 0] == pytest.approx(odds / (1 + odds), rel=1e-3)
    assert dynamics.closed[1, unrelated] < 0.2
    assert not dynamics.after(agent, 0, 2, 1, NEAR).closed[1].any()


def test_backups_with_exact_counts_reach_the_values_of_planned_options(trained, hidden, task):
    state, _ = one_run(trained, hidden, task, 0)
    env, params = jrs.make("FourRooms")
    model, near = env.model(params), np.asarray(state.links.neighbours)
    outcomes = np.column_stack(
        [np.arange(104), np.where(near == np.arange(104)[:, None], -1, near)]
    )
    leads = model.successors[..., None] == outcomes[:, None, None]
    exact = 1e6 * (model.probabilities[..., None] * leads).sum(2)
    dynamics = state.dynamics.replace(shared=exact, own=0 * exact, closed=0 * state.dynamics.closed)
    state, rooms = state.replace(dynamics=dynamics), state.method.rooms

    @jax.jit(static_argnums=(0, 1))
    def settled(kind, table, rooms):
        def sweep(_, values):
            row = lambda cell: kind(AGENT, state.replace(values=values), rooms, cell).row()  # noqa: E731
            return values.at[table].set(jax.vmap(row)(jnp.arange(104)))

        return jax.lax.fori_loop(0, 400, sweep, 0 * state.values)[table]

    no_rooms = rooms.replace(room=0 * rooms.room - 1)
    goal = int(state.goals.landmarks[0])
    planned = options.subgoal_option(model, goal, discount=0.9).pseudo_targets[:, 0] / 0.9
    flat = settled(AtWaypoint, int(dynamics.owner), no_rooms)[:, 0]
    np.testing.assert_allclose(flat, planned, atol=1e-4)

    models, room = settled(InRoom, -1, rooms), np.flatnonzero(rooms.room == rooms.room[0])
    for place in range(2):
        to_door = options.subgoal_option(model, int(rooms.exits[0, place]), room, discount=0.9)
        np.testing.assert_allclose(
            models[room, 12 + place], to_door.pseudo_values[room, 0], atol=1e-4
        )


def test_value_crosses_a_room_in_one_backup(trained, hidden, task):
    state, _ = one_run(trained, hidden, task, 0)
    rooms, owner = state.method.rooms, state.dynamics.owner
    near_door, far_door = rooms.exits[0, :2]
    values = state.values.at[:, :, 0].set(0).at[owner, far_door, 0].set(1)
    dynamics = state.dynamics.replace(closed=0 * state.dynamics.closed)
    row = AtWaypoint(AGENT, state.replace(values=values, dynamics=dynamics), rooms, near_door).row()
    assert 0.9**20 < row[0] < 0.9**7  # the doors are 7 moves apart, and moves slip


def test_it_finds_the_doors_the_goals_and_the_dynamics(trained, hidden, task):
    env, params = jrs.make("FourRooms")
    beside_peaks = PLAN.world.moves[options.bottlenecks(env.model(params))]
    assert set(PLAN.doors) == set(beside_peaks.ravel()) & set(PLAN.doors)
    waypoints = trained["state.method.rooms.room"].values == -1
    assert (waypoints == np.isin(np.arange(104), PLAN.doors)).all(1).mean() > 0.9
    assert (trained["state.goals.goal"].values == hidden.goal).mean() > 0.99

    right, if_merged = [], []
    for seed in np.flatnonzero(hidden.has_twins):
        clusters = trained["state.dynamics.cluster"].values[seed, :-1]
        kinds = np.hstack([hidden.keys[seed, :, 0], hidden.closed[seed]])[
            hidden.dynamics[seed, :-1]
        ]
        same_keys, same = ((x[:, None] == x).all(-1) for x in (kinds[:, :4], kinds))
        right.append(((clusters[:, None] == clusters) == same)[same_keys].mean())
        if_merged.append(same[same_keys].mean())
    # A context that never comes to a door in dispute cannot be placed.
    assert len(right) > 3
    assert 1 - np.mean(right) < (1 - np.mean(if_merged)) / 2


def test_given_bottlenecks_become_waypoints_too(task):
    env, params = jrs.make("FourRooms")
    peaks = options.bottlenecks(env.model(params))
    agent = ClusteredOptions(bottlenecks=peaks)
    runs = jrs.sweep(agent, *task, seeds=8, episodes=300, final_states=True)
    waypoints = (runs["state.method.rooms.room"] == -1).all("seed")
    assert set(np.flatnonzero(waypoints)) == {*peaks, *PLAN.doors}
    assert runs["steps"].sum("episode").mean() < 15_000


def test_learned_options_are_nearly_optimal_in_the_true_context(trained, hidden, task):
    shares = []
    for seed in range(6):
        state, structure = one_run(trained, hidden, task, seed)
        skills, (env, params) = AGENT.skills(state, 20), task[0].one_context(structure, task[1], 20)
        assert set(skills.goals) == set(structure.goal)
        assert set(skills.doors) <= set(PLAN.doors)
        model, own = env.model(params), skills.to_goals[skills.goals == structure.goal[20]]
        learned = options.OptionModels(model, own, 0.95).rewards[:, 0]
        best = options.value_iteration(
            options.OptionModels(model, jrs.Options.actions(104, 4), 0.95)
        )
        shares.append(np.nanmean(learned) / best.values[~model.terminal].mean())
        for door, to_door in zip(skills.doors, range(len(skills.doors)), strict=True):
            assert 40 < skills.to_doors[to_door].initiation.sum() <= 55
            assert skills.to_doors[to_door].termination[door] == 1
    assert min(shares) > 0.85


def test_another_learner_gains_from_the_options(trained, hidden, task):
    skills = AGENT.skills(one_run(trained, hidden, task, 3)[0])
    taught = jrs.agents.SMDPQLearning(options=skills.options)
    steps = [
        jrs.sweep(agent, *task, seeds=[3], episodes=300)["steps"].sum()
        for agent in (taught, jrs.agents.SMDPQLearning())
    ]
    assert steps[0] < steps[1] / 2


def test_a_trained_agent_can_be_evaluated_and_recovers_in_a_redrawn_task(trained, task):
    again = jrs.sweep(AGENT, *task, seeds=SEEDS, episodes=300, start=trained, learn=False)
    assert again["steps"].median() < 22
    elsewhere = jrs.sweep(AGENT, *task, seeds=range(100, 140), episodes=300, start=trained)
    assert elsewhere["steps"][:, 4::5].median() < 30
    assert elsewhere["truncated"].mean() < 0.02


def test_it_copes_with_shuffled_episodes_and_more_clusters_than_it_can_hold():
    task = jrs.make("ContextRooms", dynamics=6, goals=6, shuffled=True)
    agent = ClusteredOptions(max_dynamics=2, max_goals=3)
    runs = jrs.sweep(agent, *task, seeds=20, episodes=300, final_states=True)
    assert runs["truncated"].mean() < 0.005
    members = runs["state.dynamics.cluster"].values[..., None] == np.arange(3)
    np.testing.assert_array_equal(members.sum(1), runs["state.dynamics.sizes"])


def test_it_tries_walls_again_when_no_slip_can_reveal_a_door():
    task = jrs.make("ContextRooms", slip_probability=0.0)
    assert jrs.sweep(AGENT, *task, seeds=SEEDS, episodes=300)["truncated"].sum() <= 2


def test_a_planner_makes_the_backups_that_it_is_given(task):
    planner = ClusteredOptions(
        find_rooms=False, all_skills=False, waypoints_per_step=11, steps_per_sweep=1e-3
    )
    runs = jrs.sweep(planner, *task, seeds=4, steps=3000, record="backups")
    assert (runs["backups"][:, 10:] == 12).all()


def test_ties_go_evenly_to_the_best_keys_however_small_the_values():
    uniforms, links = jax.random.uniform(jax.random.key(0), (6000,)), Links.none(1, 4)
    for values, shares in (([1e-20, 0.9e-20, 1e-20, 1e-20], [1, 0, 1, 1]), ([0.0] * 4, [1] * 4)):
        keys = jax.vmap(best_key, (0, None, None))(uniforms, list(jnp.array(values)), links)
        assert np.bincount(keys) / 6000 == pytest.approx(np.divide(shares, sum(shares)), abs=0.03)


@pytest.mark.parametrize("kind", [ClusteredOptions, ClusteredQLearning])
def test_they_follow_the_contract(kind):
    jrs.check_agent(kind(), *jrs.make("ContextRooms", rooms=1, contexts=3, goals=2))


def test_a_task_with_more_neighbours_than_keys_fails_loudly():
    @dataclasses.dataclass(frozen=True)
    class Teleporting(ContextRooms):
        def step_with(self, noise, state, action, params):
            state = state.replace(position=(noise[0] * 25).astype(jnp.int32))
            return super().step_with(noise, state, action, params)

    params = jrs.make("ContextRooms", rooms=1, contexts=3, goals=2)[1]
    with pytest.raises(jrs.FailedRunsError):
        jrs.sweep(ClusteredQLearning(), Teleporting(), params, seeds=2, steps=500)


def test_misuse_is_refused_by_name(trained, hidden, task):
    with pytest.raises(ValueError, match="such as ContextRooms"):
        jrs.sweep(AGENT, *jrs.make("FourRooms"), seeds=1, episodes=1)
    with pytest.raises(ValueError, match="bottlenecks has cell 104"):
        jrs.sweep(ClusteredOptions(bottlenecks=[104]), *task, seeds=1, episodes=1)
    with pytest.raises(ValueError, match="final_state"):
        AGENT.skills(trained)
    with pytest.raises(ValueError, match=r"context must be .* at most 59"):
        AGENT.skills(one_run(trained, hidden, task, 0)[0], 60)
    with pytest.raises(ValueError, match="keeps no skills"):
        jrs.agents.ClusteredReplanner().skills(None)
    with pytest.raises(ValueError, match="not a state of this agent"):
        jrs.sweep(AGENT.replace(find_rooms=False), *task, seeds=SEEDS, episodes=1, start=trained)
    with pytest.raises(ValueError, match="one seed"):
        task[0].one_context(hidden, task[1], 0)
