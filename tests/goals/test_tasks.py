"""The tasks of the goal agents, against closed forms and scripted play."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.envs import battle, light_key, playroom

pytestmark = pytest.mark.slow


KEY = jax.random.key(0)
NAMES = (
    *("StochasticChain", "KeyDoor", "Playroom", "Hallway", "LightKey", "PointSpiral"),
    *("PointSlab", "Antishaping", "CombinationLock", "Battle"),
)


def played(task, actions, state=None):
    """Return the last observation and state, the rewards, and where episodes terminated."""
    env, params = task
    step, log = jax.jit(env.step_env), []
    state = env.reset_env(KEY, params)[1] if state is None else state
    for action in actions:
        obs, state, reward, terminated, _ = step(KEY, state, jnp.asarray(action), params)
        log.append((float(reward), bool(terminated)))
    return obs, state, *map(list, zip(*log, strict=True))


class Rightward(jrs.Agent):
    chance: float = 1.0

    def init(self, key, spec):
        return ()

    def policy(self, state, obs):
        return jnp.log(jnp.array([1 - self.chance, self.chance]))

    def update(self, state, transition):
        return state, {}


@pytest.mark.parametrize("name", NAMES)
def test_each_keeps_the_contract(name):
    jrs.check_environment(*jrs.make(name))


def test_the_chain_pays_what_the_gamblers_ruin_gives():
    chances = np.array([1, 0.95, 0.5])
    grid = {"chance": chances}
    runs = jrs.sweep(Rightward(), *jrs.make("StochasticChain"), seeds=200, episodes=1000, grid=grid)
    odds = (1 - chances / 2) / (chances / 2)
    visits = 1 / sum(odds**k for k in range(5))
    expected = visits + 0.01 * (1 - visits)
    np.testing.assert_allclose(expected, [0.208, 0.170, 0.018], atol=5e-4)
    np.testing.assert_allclose(runs["reward"].mean(["seed", "episode"]), expected, atol=0.004)


def test_the_key_pays_once_and_the_door_only_with_it():
    up, down, left, right = range(4)
    there = (
        [right] * 8 + [down] * 2 + [left] * 8 + [down] * 2 + [right] * 8 + [down] * 2 + [left] * 8
    )
    back = [action ^ 1 for action in reversed(there)]
    _, _, rewards, ends = played(jrs.make("KeyDoor"), [left, left, up, *there, left, *back])
    assert {i: r for i, r in enumerate(rewards) if r} == {40: 1, 79: 3}
    assert np.flatnonzero(ends).tolist() == [79]


@pytest.mark.parametrize(("light", "music", "cries"), [(0, 1, 1), (1, 1, 0), (0, 0, 0)])
def test_the_monkey_cries_only_at_a_bell_in_the_dark_with_music(light, music, cries):
    task, flags = jrs.make("Playroom"), map(jnp.bool_, (light, music, 0))
    places = map(jnp.int32, (playroom.BALL, playroom.BALL, playroom.BELL))
    start = playroom.PlayroomState(*places, *flags, jnp.int32(0))
    obs, _, rewards, ends = played(task, [playroom.USE], start)
    assert np.unravel_index(obs, playroom.SHAPE) == (1, 1, playroom.MONKEY, light, music, 1)
    assert rewards == ends == [cries] == [int(obs) in task[0].events["cry"]]


@pytest.mark.parametrize("light", [False, True])
def test_blocks_work_only_in_the_light(light):
    blue, off = jnp.int32(playroom.BLUE), jnp.array(False)
    start = playroom.PlayroomState(blue, blue, blue, jnp.array(light), off, off, jnp.int32(0))
    assert played(jrs.make("Playroom"), [playroom.USE], start)[1].music == light


def test_the_hallway_pays_for_time_on_success_and_minus_one_otherwise():
    task = jrs.make("Hallway")
    start = task[0].reset_env(KEY, task[1])[1].replace(position=jnp.int32(1), goal=jnp.int32(3))
    assert sum(played(task, [1, 1, 2], start)[2]) == pytest.approx(-3 / 30)
    assert sum(played(task, [0, 0, 0, 2], start)[2]) == pytest.approx(-1)


def test_every_maze_has_its_switches_on_the_agents_side_and_its_flag_beyond_the_wall():
    env, params = jrs.make("LightKey")
    obs, state = jax.vmap(env.reset_env, (0, None))(jax.random.split(KEY, 2000), params)
    light, switch, door, flag = np.moveaxis(state.things, 1, 0)
    sides = [np.sign(x[:, 1] - door[:, 1]) for x in (state.position, light, switch, flag)]
    assert (np.array(sides) * sides[0] == np.array([[1], [1], [1], [-1]])).all()
    assert set(door[:, 1].tolist()) == {2, 3} and set(sides[0].tolist()) == {-1, 1}  # noqa: PT018
    assert (light != switch).any(1).all()
    assert (obs.sum((2, 3)) == np.array([2, 0, 0, 0, 0])).all()


def test_the_door_blocks_until_its_switch_is_toggled():
    task, (_, down, left, right, toggle) = jrs.make("LightKey"), range(5)
    things = jnp.array([[0, 0], [1, 0], [1, 2], [1, 3]])
    start = task[0].reset_env(KEY, task[1])[1].replace(position=things[0], things=things)
    moves = [toggle, down, right, right, left, toggle, right, right, right]
    obs, _, _, ends = played(task, moves, start)
    assert ends == [False] * 8 + [True]
    assert obs[light_key.WORDS.index("open door")].argmax(1).tolist() == [5, 4]


def test_the_point_accelerates_uniformly_until_a_wall_stops_one_axis():
    task = jrs.make("PointSpiral")
    start = task[0].reset_env(KEY, task[1])[1].replace(goal=jnp.array([6.0, 6.0]))
    ticks = 25
    early = played(task, [[1.0, 0.0]] * 5, start)[1]
    assert early.position[0] == pytest.approx(2 / 0.42 * 0.02**2 * ticks * (ticks + 1) / 2, 1e-5)
    late = played(task, [[1.0, 1.0]] * 10, start)[1]
    assert 0.9 < late.position[1] < 1 < 2 < late.position[0]


def test_a_goal_that_is_passed_within_an_action_counts():
    task = jrs.make("PointSpiral", tolerance=0.11)
    start = task[0].reset_env(KEY, task[1])[1]
    start = start.replace(velocity=jnp.array([9.0, 0.0]), goal=jnp.array([0.4, 0.0]))
    _, state, rewards, _ = played(task, [[0.0, 0.0]], start)
    assert (rewards, float(state.position[0])) == ([1], pytest.approx(0.9))


def test_the_spirals_goals_fill_its_seventeen_cells_evenly():
    env, params = jrs.make("PointSpiral")
    goals = jax.vmap(env.feasible_goal, (0, None))(jax.random.split(KEY, 17_000), params)
    cells, counts = np.unique(np.round(goals / 2).astype(int), axis=0, return_counts=True)
    ring = {(x, y) for x in range(-2, 3) for y in range(-2, 3) if 2 in (abs(x), abs(y))}
    assert set(map(tuple, cells.tolist())) == ring - {(2, 1)} | {(0, 0), (1, 0)}
    assert abs(counts - 1000).max() < 130


@pytest.mark.parametrize(("name", "best"), [("Antishaping", 0.5152), ("CombinationLock", 0.51)])
def test_following_the_code_earns_the_published_optimum(name, best):
    task = jrs.make(name)
    start = task[0].reset_env(KEY, task[1])[1]
    actions = [*start.code.tolist(), *[int(start.code[-1])] * 100]
    assert np.mean(played(task, actions, start)[2]) == pytest.approx(best, abs=5e-5)


def test_the_labels_are_a_uniform_shuffle_that_outlives_an_episode():
    env, params = jrs.make("CombinationLock", length=3)
    states = jax.vmap(env.reset_env, (0, None))(jax.random.split(KEY, 6000), params)[1]
    orders, counts = np.unique(states.labels, axis=0, return_counts=True)
    assert (np.sort(orders) == np.arange(3)).all()
    np.testing.assert_allclose(counts, [1000] * 6, atol=130)
    later = jax.vmap(env.next_episode, (None, 0, None))(KEY, states, params)[1]
    assert jax.tree.all(jax.tree.map(np.array_equal, later, states))


def test_a_duel_takes_an_approach_and_seven_simultaneous_shots():
    task = jrs.make("Battle", units=1, enemies=1)
    start = task[0].reset_env(KEY, task[1])[1].replace(places=jnp.array([[4.0, 8], [12, 8]]))
    _, state, rewards, ends = played(task, [battle.FIRST_ATTACK] * 15, start)
    assert (ends.index(True), sum(rewards), state.health.tolist()) == (2 + 12, 0, [0, 0])
    assert sum(played(task, [battle.HOLD] * 17, start)[2]) == -40


@pytest.mark.parametrize("shown", [True, False])
def test_the_world_waits_for_the_last_unit_who_sees_the_commands_so_far(shown):
    task = jrs.make("Battle", show_commands=shown)
    obs, state, _, _ = played(task, [battle.FIRST_ATTACK + 2] * 4)
    attackers = obs["objects"][:, battle.FEATURES.index("attackers")]
    assert (state.frame, (2 * attackers).tolist()) == (0, [0] * 7 + [4 * shown, 0, 0])
    assert played(task, [battle.HOLD], state)[1].frame == 1


def test_a_step_limit_that_would_cut_a_battle_short_is_refused():
    with pytest.raises(ValueError, match="can take 480 steps"):
        jrs.make("Battle", units=8, enemies=9)
