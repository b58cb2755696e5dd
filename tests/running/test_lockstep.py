import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from jax import lax

import jaxrl_struct as jrs
from jaxrl_struct.core.small import look_up
from jaxrl_struct.running import layouts, stepwise
from jaxrl_struct.running.lanes_last import across_lanes
from tests.examples import Chain, Learner, simulated_plainly

pytestmark = pytest.mark.slow


TABLE = np.arange(24.0).reshape(2, 3, 4)
FUNCTIONS = {
    "broadcasts": lambda x, i: x * x[0, 0] + x[:, :1] * TABLE[0].sum() + jnp.tile(x[0], (21, 1)),
    "reductions": lambda x, i: (x.sum(0), x.max(), x.T.min(1), x[:0].sum(0), x.mean(1)),
    "joins": lambda x, i: jnp.concatenate([jnp.stack(jnp.unstack(x, axis=1)), jnp.ones((1, 21))]),
    "reads": lambda x, i: (x[i], x[:, i - 2], look_up(jnp.asarray(TABLE), (1, i)), x[i + 99, 1]),
    "windows": lambda x, i: lax.dynamic_slice(x, (9 * i, i), (5, 2)),
    "small indices": lambda x, i: jnp.arange(300.0)[jnp.uint8(200 + i)],
    "writes": lambda x, i: x.at[i, 1].add(1.0),
    "loops": lambda x, i: lax.while_loop(
        lambda c: c[1] < i, lambda c: (c[0] + x, c[1] + 1), (x, 0)
    ),
    "branches": lambda x, i: lax.cond(i > 0, jnp.cumsum, lambda x: x.ravel(), x),
    "keys": lambda x, i: jax.random.normal(jax.random.fold_in(jax.random.key(0), i), (2,)),
    "products": lambda x, i: jax.nn.softmax(jax.nn.relu(x) @ TABLE[0]),
    "constants": lambda x, i: (1.0, jnp.arange(3)),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_across_lanes_equals_vmap(function):
    x, i = jax.random.normal(jax.random.key(0), (21, 3, 5)), jnp.array([0, 2, 1, 1, 0])
    ours, theirs = jax.jit(across_lanes(function, 5))(x, i), jax.vmap(function, -1, -1)(x, i)
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    "agent", [jrs.agents.CTS(), jrs.agents.CorticostriatalNetwork()], ids=["cts", "network"]
)
def test_a_sweep_in_one_kernel_equals_a_simulation(agent, monkeypatch):
    made, task = [], jrs.make("TwoPhaseTransfer")
    monkeypatch.setattr(
        stepwise, "program_for", lambda *a: made.append(layouts.program_for(*a)) or made[-1]
    )
    runs = jrs.sweep(agent, *task, seeds=300, episodes=200, record="value", final_states=True)
    assert made[0].loop.in_kernel
    pure = simulated_plainly(299, agent, *task, steps=200, record="value")
    np.testing.assert_array_equal(runs["reward"][299], pure["reward"])
    np.testing.assert_allclose(runs["value"][299], pure["value"], atol=1e-5)
    kept = jrs.final_state(runs.sel(seed=299), agent, *task)
    for a, b in zip(jax.tree.leaves(kept), jax.tree.leaves(pure["final_state"]), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_windows_and_transfer_match_the_pool(monkeypatch):
    def sweep():
        agent, task = jrs.agents.RLWM(), jrs.make("SetSize", set_sizes=[3, 2])
        more = {"seeds": 7, "grid": {"lapse": [0, 0.5]}, "final_states": True}
        trained = jrs.sweep(agent, *task, episodes=30, **more)
        return jrs.sweep(agent, *task, steps=50, window=20, record="value", start=trained, **more)

    in_lockstep = sweep()
    monkeypatch.setattr(jrs.envs.SetSize, "one_step_episodes", False)
    pooled = sweep()
    xr.testing.assert_allclose(in_lockstep, pooled, atol=1e-5)
    assert dict(in_lockstep.dtypes) == dict(pooled.dtypes)


def test_a_run_that_overflows_is_reported():
    agent = jrs.agents.OpAL(critic_learning_rate=0.0, actor_learning_rate=100.0)
    with pytest.raises(jrs.FailedRunsError):
        jrs.sweep(
            agent, *jrs.make("RichBandit", best_chance=1, other_chance=1), seeds=3, episodes=250
        )


def test_a_task_whose_episodes_outlast_the_one_step_it_declares_is_caught():
    env = type("Hasty", (Chain,), {"one_step_episodes": True})()
    with pytest.raises(ValueError, match="does not end its episode"):
        jrs.check_environment(env)
    with pytest.raises(jrs.FailedRunsError, match="one_step_episodes"):
        jrs.sweep(Learner(), env, seeds=2, episodes=5)
