"""Every layout, and every kind of agent and environment, gives the runs of `simulate`."""

import chex
import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from gymnax.wrappers import FlattenObservationWrapper, LogWrapper, StickyActionWrapper

import jaxrl_struct as jrs
from jaxrl_struct.running import kernels, layouts, stepwise
from jaxrl_struct.running.lanes import Lanes, OneLane, ServedInBatches, ServedInTurn
from jaxrl_struct.running.states import stored
from tests.examples import Chain, Learner, simulated_plainly

pytestmark = pytest.mark.slow


TABLE = jnp.linspace(0, 1, 50_000)


class Sorter(Learner):
    def policy(self, q, obs):
        return jax.nn.log_softmax(5 * q[obs] + 0 * jnp.sort(q.ravel())[0])


class Scatterer(Learner):
    def update(self, q, t):
        q, signals = super().update(q, t)
        return q.at[jnp.stack([t.obs, t.next_obs]), 0].add(-0.01), signals


class Solver(Learner):
    def policy(self, q, obs):
        return jax.nn.log_softmax(jnp.linalg.solve(jnp.eye(2) + 0.1 * q[:2], q[obs]))


class Hoarder(Learner):
    """Has a field that it never reads, a large constant, and a key in its state."""

    unused: float = 1.0

    def init(self, key, spec):
        return {"key": key, "big": jnp.zeros(100_000)}

    def act(self, noise, state, obs):
        key, mine = jax.random.split(state["key"])
        action = TABLE[jax.random.randint(mine, (), 0, len(TABLE))] > 0.5
        return state | {"key": key}, action.astype(int), {}

    def update(self, state, t):
        return state | {"big": state["big"] + t.reward}, {}


class Hollow(Learner):
    nothing: jax.Array = None

    def init(self, key, spec):
        return [super().init(key, spec), jnp.zeros(0), jax.random.key(0, impl="rbg")]

    def policy(self, state, obs):
        return super().policy(state[0], obs) + self.nothing.sum()

    def update(self, state, t):
        return [super().update(state[0], t)[0], state[1] + t.reward, state[2]], {}


class Pooler(Learner):
    def policy(self, q, obs):
        slope = jax.grad(lambda q: nn.max_pool(q[None], (2,)).sum())(q)
        return super().policy(q + 0.1 * slope, obs)


class Random(jrs.Agent):
    def init(self, key, spec):
        return jnp.zeros(spec.num_actions, float if spec.continuous_actions else int)

    def act(self, noise, state, obs):
        if state.dtype == jnp.float32:
            return state, jax.random.normal(noise, state.shape), {}
        return state, jax.random.randint(noise, (), 0, len(state)), {}

    def update(self, state, transition):
        return state, {}


@pytest.mark.parametrize(
    "agent",
    [
        Learner(),
        Sorter(),
        Scatterer(),
        Solver(),
        Hoarder(),
        Pooler(),
        Hollow(nothing=np.zeros(0)),
    ],
    ids=lambda a: type(a).__name__,
)
def test_a_users_agent_sweeps_as_it_simulates(agent):
    runs = jrs.sweep(agent, Chain(), seeds=150, episodes=12, final_states=True)
    pure = simulated_plainly(149, agent, Chain(), episodes=12)
    direct = jrs.simulate(jax.random.key(149), agent, Chain(), episodes=12)
    chex.assert_trees_all_close(stored(direct), stored(pure), atol=1e-6)
    np.testing.assert_array_equal(runs["steps"][149], pure["steps"])
    state = jrs.final_state(runs.sel(seed=149), agent, Chain(), Chain().default_params)
    np.testing.assert_allclose(
        jax.tree.leaves(state)[0], jax.tree.leaves(pure["final_state"])[0], atol=1e-6
    )


@pytest.mark.parametrize("budget", [{"episodes": 16}, {"steps": 90, "window": 20}], ids=str)
def test_all_layouts_agree(budget, monkeypatch):
    def sweep():
        agent, task = jrs.agents.JointClustering(), jrs.make("GoalGrid")
        return jrs.sweep(
            agent, *task, seeds=23, record="reward_cluster", final_states=True, **budget
        )

    usual, lay_out = sweep(), layouts._laid_out
    for lanes in (OneLane(), Lanes(5), ServedInTurn(3), ServedInBatches(7, 2)):
        monkeypatch.setattr(
            layouts, "_laid_out", lambda key, _, __, on, n=lanes: lay_out(key, n, 12, on)
        )
        xr.testing.assert_allclose(sweep(), usual, atol=1e-4)


def test_ordinary_agents_compile_to_one_kernel(monkeypatch):
    made = []
    monkeypatch.setattr(
        stepwise, "program_for", lambda *a: made.append(layouts.program_for(*a)) or made[-1]
    )
    jrs.sweep(Learner(), Chain(), seeds=1, episodes=1)
    jrs.sweep(jrs.agents.IndependentClustering(), *jrs.make("GoalGrid"), seeds=1, episodes=16)
    for each in made:
        entry = each.loop.compiled.as_text().split("ENTRY")[-1]
        assert "xla_cpu_small_call" in entry
        assert " while(" not in entry


@pytest.mark.parametrize(
    "name",
    ["CartPole-v1", "Pendulum-v1", "FourRooms-misc", "Breakout-MinAtar", "PointRobot-misc"],
)
def test_a_stock_environment_sweeps_as_it_simulates(name):
    task = jrs.make(name, max_steps_in_episode=30)
    runs = jrs.sweep(Random(), *task, seeds=3, episodes=4)
    pure = simulated_plainly(2, Random(), *task, episodes=4)
    np.testing.assert_array_equal(runs["steps"][2], pure["steps"])
    np.testing.assert_allclose(runs["reward"][2], pure["reward"], rtol=1e-3)


def test_random_play_lasts_the_known_22_steps_on_cartpole_also_through_wrappers():
    env, params = gymnax.make("CartPole-v1")
    for each in (env, LogWrapper(FlattenObservationWrapper(env))):
        runs = jrs.sweep(
            Random(), each, params, seeds=200, episodes=20, grid={"force_mag": [10, 5]}
        )
        assert float(runs["steps"][0].mean()) == pytest.approx(22.2, abs=0.8)
        assert runs["steps"][1].mean() > 25


def test_a_wrappers_own_step_runs():
    env, params = jrs.make("CartPole-v1")
    runs = jrs.sweep(Random(), StickyActionWrapper(env, 1.0), params, seeds=20, episodes=5)
    assert runs["steps"].max() < 13  # always pushing left


def test_a_wrapped_task_of_ours_keeps_its_spec_and_its_order():
    env, params = jrs.make("GoalGrid")
    runs = jrs.sweep(
        jrs.agents.FlatModelBased(),
        LogWrapper(env),
        params,
        seeds=3,
        episodes=16,
        final_states=True,
    )
    assert (runs["state.counts.wins"].sum(axis=-1) == 4).all()


def test_a_wrapped_task_of_ours_keeps_its_signals():
    env, params = jrs.make("GoalGrid")
    agent = jrs.agents.FlatModelBased()
    run = jrs.simulate(
        jax.random.key(0), agent, LogWrapper(env), params, steps=1, record="mapping_divergence"
    )
    assert float(run["mapping_divergence"][0]) == pytest.approx(12)


def test_an_operation_that_a_kernel_cannot_hold_still_runs_if_it_goes_unnoticed(monkeypatch):
    monkeypatch.setattr(kernels, "fits_in_kernel", lambda _: True)
    runs = jrs.sweep(Scatterer(), Chain(), seeds=1, episodes=3)
    pure = jrs.simulate(jax.random.key(0), Scatterer(), Chain(), episodes=3)
    np.testing.assert_array_equal(runs["steps"][0], pure["steps"])
