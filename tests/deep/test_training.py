"""Deep agents through sweep and simulate: counting, layouts, stored agents and bad input."""

import gymnax
import jax
import numpy as np
import optax
import pandas as pd
import pytest
import xarray as xr
from flax import linen as nn
from gymnax.wrappers.purerl import FlattenObservationWrapper, GymnaxWrapper

import jaxrl_struct as jrs
from jaxrl_struct.agents import A2OC, DQN, PPO
from jaxrl_struct.cli import main
from jaxrl_struct.running.deep import checkpoints, progress, sweeping
from tests.deep.probes import AGENTS, END, Probe, probe

pytestmark = pytest.mark.slow


CARTPOLE = jrs.make("CartPole-v1", max_steps_in_episode=25)
AGENT = A2OC(num_envs=20, rollout_length=5)
SIGNALS = ("step_reward", "terminated", "option", "chose_option", "env_index")
CHOICE = probe([END] * 4, [[1, 0], [0, 1], [0, 0], [0, 0]], (0, 1))


@pytest.fixture(scope="module")
def runs():
    options = {"record": SIGNALS, "final_states": True}
    return jrs.sweep(AGENT, *CARTPOLE, seeds=[7, 3], steps=2950, window=700, **options)


@pytest.fixture(scope="module")
def played():
    return jrs.simulate(jax.random.key(3), AGENT, *CARTPOLE, steps=2950, record=SIGNALS)


def test_simulate_gives_the_same_run_and_leaves_out_the_unfinished_rollout(runs, played):
    run = runs.sel(seed=3)
    for name in (*SIGNALS, "episode_index"):
        np.testing.assert_array_equal(run[name], played[name])
    state = jrs.final_state(run, AGENT, *CARTPOLE)
    assert state.steps == 2900
    for ours, theirs in zip(*map(jax.tree.leaves, (state, played["final_state"])), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_windows_hold_what_a_table_of_the_steps_gives(runs, played):
    steps = pd.DataFrame({name: x for name, x in played.items() if np.ndim(x) == 1})
    steps["window"] = steps.index // 700
    episodes = steps.groupby("episode_index")
    steps["earned"], steps["age"] = episodes["reward"].cumsum(), episodes.cumcount() + 1
    windows = steps.groupby("window")
    ends = steps[steps["terminated"] | steps["truncated"]].groupby("window")
    expected = {
        "reward": windows["reward"].sum(),
        "episodes": ends.size(),
        "truncated": ends["truncated"].sum(),
        "episode_reward": ends["earned"].mean(),
        "episode_steps": ends["age"].mean(),
        "termination_rate": steps[steps["age"] > 1].groupby("window")["chose_option"].mean(),
        "option_steps": 1 / windows["chose_option"].mean(),
        "option_use": pd.crosstab(steps["window"], steps["option"], normalize="index"),
    }
    assert 0 < steps["truncated"].sum() < steps["terminated"].sum() * 10
    assert steps["age"].max() == 25
    for name, values in expected.items():
        np.testing.assert_allclose(runs[name].sel(seed=3), values, rtol=1e-6, err_msg=name)
    assert runs["step"].values.tolist() == [700, 1400, 2100, 2800, 2950]
    assert np.isfinite(runs[["policy_loss", "value_loss", "entropy"]].to_dataarray()).all()


def test_a_budget_of_episodes_takes_the_first_of_each_environment(played):
    runs = jrs.sweep(AGENT, *CARTPOLE, seeds=[3], episodes=45).sel(seed=3)
    lengths = np.bincount(played["episode_index"])[:45]
    np.testing.assert_array_equal(runs["steps"], lengths)
    np.testing.assert_array_equal(played["env_index"], played["episode_index"] % 20)


def test_runs_in_lanes_as_on_an_accelerator_equal_single_ones(monkeypatch):
    options = {"seeds": [4, 5, 6], "steps": 2048, "grid": {"learning_rate": [0.0, 0.01]}}
    single = jrs.sweep(AGENTS["dqn"], Probe(), CHOICE, **options)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(sweeping, "_MOST_LANES", 2)
    xr.testing.assert_allclose(
        jrs.sweep(AGENTS["dqn"], Probe(), CHOICE, **options), single, atol=1e-4
    )
    assert not single["reward"].sel(seed=4).equals(single["reward"].sel(seed=5))
    assert (single["value_loss"].diff("learning_rate") < 0).all()


def test_a_saved_agent_is_evaluated_unchanged_and_can_go_on(tmp_path):
    agent, task = AGENTS["dqn"].replace(test_epsilon=0.0, epsilon=0.5), (Probe(), CHOICE)
    jrs.save(jrs.sweep(agent, *task, seeds=2, steps=10_240, final_states=True), tmp_path / "a.nc")
    trained = jrs.load(tmp_path / "a.nc")
    states = [name for name in trained if name.startswith("state.")]
    assert not any("replay" in name for name in states)
    options = {"seeds": 2, "start": trained, "final_states": True}
    tested = jrs.sweep(agent, *task, episodes=100, learn=False, **options)
    assert (tested["reward"] == 1).all()
    xr.testing.assert_equal(tested[states], trained[states])
    more = jrs.sweep(agent, *task, steps=10_240, **options)
    assert (more["state.steps"] == 20_480).all()
    assert more["episode_reward"].mean() == pytest.approx(0.75, abs=0.02)
    with pytest.raises(ValueError, match="trained with another network"):
        jrs.sweep(
            agent.replace(network=jrs.networks.MLP((16,), nn.tanh)), *task, steps=2048, **options
        )


def test_interrupted_training_resumes_to_the_very_same_results(tmp_path, monkeypatch):
    def train(decay=9000, **more):
        # A schedule made anew, as another process would.
        agent = AGENTS["dqn"].replace(learning_rate=optax.linear_schedule(0.01, 0, decay))
        options = {"seeds": 1, "steps": 4000, "final_states": True, "record": "action"}
        return jrs.sweep(
            agent, Probe(), probe([1, 0, 0, 0], [[1, 0]] * 4, limit=7), **options | more
        )

    whole, advance, calls = train(), progress.Progress._advance, []

    def fails_once(self, rollouts):
        calls.append(rollouts)
        if len(calls) == 15:
            raise OSError("pre-empted")
        advance(self, rollouts)

    monkeypatch.setattr(progress.Progress, "_advance", fails_once)
    monkeypatch.setattr(progress, "_SECONDS_A_STRETCH", 0)
    monkeypatch.setattr(checkpoints.Checkpoint, "is_due", True)
    with pytest.raises(OSError, match="pre-empted"):
        train(checkpoint=tmp_path)
    xr.testing.assert_equal(train(checkpoint=tmp_path), whole)
    assert sum(calls) == 32 + 1  # only the rollout that failed is taken twice
    with pytest.raises(ValueError, match="trained by other code"):
        train(checkpoint=tmp_path, decay=9001)


def test_checkpoints_of_other_settings_and_damaged_ones_are_refused(tmp_path):
    def train(agent=AGENTS["dqn"], steps=2048, **more):
        return jrs.sweep(
            agent, Probe(), CHOICE, seeds=1, steps=steps, window=2048, checkpoint=tmp_path, **more
        )

    first = train()
    with pytest.raises(ValueError, match=r"differ in discount \(0.5, not 0.25\)"):
        train(AGENTS["dqn"].replace(discount=0.25))
    with pytest.raises(ValueError, match="differ in steps"):
        train(steps=4096)
    losses = train(grid={"learning_rate": [0.0, 0.005]})["value_loss"]
    assert (losses.sel(learning_rate=0.005) == first["value_loss"]).all()
    assert (losses.sel(learning_rate=0.0) != first["value_loss"]).all()
    train(grid={"max_steps_in_episode": [20]})
    train(grid={"max_steps_in_episode": [10, 20]})
    assert len(list(tmp_path.glob("*.npz"))) == 4
    for file in tmp_path.glob("*.npz"):
        file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(ValueError, match="is damaged"):
        train()


def test_a_run_that_diverges_is_reported():
    options = {"seeds": 1, "steps": 4096, "grid": {"learning_rate": [0.005, 1e30]}}
    with pytest.raises(jrs.FailedRunsError) as caught:
        jrs.sweep(AGENTS["dqn"], Probe(), CHOICE, **options)
    assert caught.value.runs["failed"].values.tolist() == [[False], [True]]


def test_copies_of_a_task_share_what_it_draws_for_the_run():
    task = jrs.make("FourRooms", move_goal_after=1, max_steps_in_episode=5000)
    signals = ("next_observation", "terminated")
    agent = PPO(num_envs=8, rollout_length=1000)
    run = jrs.sweep(agent, *task, seeds=1, episodes=24, learn=False, record=signals).isel(seed=0)
    goals = run["next_observation"][(run["terminated"] == 1) & (run["episode_index"] >= 8)]
    assert len(goals) > 8
    assert len(np.unique(goals)) == 1


def test_a_users_convolution_learns_to_catch():
    class Eyes(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.relu(
                nn.Dense(64)(nn.relu(nn.Conv(4, (3, 3))(x[..., None])).reshape(len(x), -1))
            )

    agent = PPO(network=Eyes(), rollout_length=16, minibatches=4, learning_rate=0.005)
    runs = jrs.sweep(agent, *jrs.make("Catch-bsuite"), seeds=1, steps=30_720, window=5120)
    assert runs["episode_reward"][0, 0] < -0.3 < 0.7 < runs["episode_reward"][0, -1]


@pytest.mark.parametrize("name", ["ppoc", "replay"])
def test_training_lowers_for_accelerators_without_the_sparse_loops(name):
    task = jrs.make("Breakout-MinAtar")
    train = jax.jit(
        jax.vmap(lambda key: jrs.simulate(key, AGENTS[name], *task, steps=1024)["reward"])
    )
    keys = jax.random.split(jax.random.key(0), 2)
    assert "popcnt" not in jax.export.export(train, platforms=["tpu", "cuda"])(keys).mlir_module()


def test_the_checker_takes_deep_agents_in_double_precision(float64):
    jrs.check_agent(A2OC(num_envs=2, network=nn.GRUCell(4)), *jrs.make("FourRooms"))


@pytest.mark.parametrize("name", sorted(set(gymnax.registered_envs) - {"MNISTBandit-bsuite"}))
def test_every_gymnax_task_that_needs_no_download_traces(name):
    agent, task = A2OC(network=nn.Sequential([nn.Dense(4), nn.relu])), jrs.make(name)
    run = jax.eval_shape(lambda key: jrs.simulate(key, agent, *task, steps=256), jax.random.key(0))
    assert run["reward"].shape == (256,)


def test_a_wrapper_must_change_the_final_observation_too():
    class Shifted(GymnaxWrapper):
        def reset(self, key, params):
            obs, state = self._env.reset(key, params)
            return obs + 100, state

        def step(self, *arguments):
            obs, *others = self._env.step(*arguments)
            return obs + 100, *others

    with pytest.raises(ValueError, match="Shifted changes the observation but not"):
        jrs.sweep(AGENT, Shifted(CARTPOLE[0]), CARTPOLE[1], seeds=1, steps=100)
    wrapped = FlattenObservationWrapper(CARTPOLE[0])
    runs = jrs.sweep(AGENT, wrapped, CARTPOLE[1], seeds=1, episodes=40)
    assert (runs["reward"] == runs["steps"]).all()
    with pytest.raises(ValueError, match="ended before A2OC first learned"):
        jrs.sweep(AGENT, wrapped, CARTPOLE[1].replace(max_steps_in_episode=2), seeds=1, episodes=40)


def test_the_command_line_trains_and_keeps_checkpoints(tmp_path):
    command = "sweep --agent a2oc --env CartPole-v1 --seeds 1 --steps 1000 --set num_options=2"
    out = tmp_path / "runs.nc"
    assert main([*command.split(), "--checkpoint", str(tmp_path / "kept"), "--out", str(out)]) == 0
    assert jrs.load(out)["option_use"].shape == (1, 1, 2)
    assert len(list(tmp_path.glob("kept/seed-0-*.npz"))) == 1


@pytest.mark.parametrize(
    ("agent", "task", "options", "message"),
    [
        (PPO(), "CartPole-v1", {"steps": 100}, "first learns after 2,048"),
        (DQN(replay_start=9000), "CartPole-v1", {}, "first learns after 9,088"),
        (PPO(minibatches=7), "CartPole-v1", {}, "must divide num_envs × rollout_length"),
        (PPO(network=nn.GRUCell(4), minibatches=64), "CartPole-v1", {}, "network is recurrent"),
        (PPO(num_envs=0), "CartPole-v1", {}, "num_envs must be"),
        (PPO(learning_rate=np.nan), "CartPole-v1", {}, "learning_rate must be"),
        (PPO(discount=1.5), "CartPole-v1", {}, "discount must be"),
        (PPO(network=nn.Dropout(0.5, deterministic=False)), "CartPole-v1", {}, "no dropout"),
        (PPO(network=nn.BatchNorm(False)), "CartPole-v1", {}, "batch norm"),
        (PPO(network=jrs.networks.ConvNet()), "CartPole-v1", {}, "ConvNet needs"),
        (PPO(), "CartPole-v1", {"record": "option"}, "signal 'option'"),
        (
            PPO(),
            "CartPole-v1",
            {"steps": None, "episodes": 3, "checkpoint": "x"},
            "budget of steps",
        ),
        (PPO(), "GoalGrid", {}, "fixed series of trials"),
        (DQN(), "Pendulum-v1", {}, "needs discrete actions"),
        (DQN(replay_size=100), "CartPole-v1", {}, "replay_size is 100"),
        (DQN(sequence_length=7), "CartPole-v1", {}, "multiple of sequence_length"),
        (DQN(replay_size=2 * 10**9), "Breakout-MinAtar", {}, "smaller replay_size"),
    ],
)
def test_bad_input_is_named(agent, task, options, message):
    with pytest.raises(ValueError, match=message):
        jrs.sweep(agent, *jrs.make(task), **{"seeds": 1, "steps": 4096} | options)


def test_fitting_refuses_a_deep_agent_by_name():
    with pytest.raises(ValueError, match="PPO learns from whole rollouts"):
        jrs.fit(PPO(), pd.DataFrame({"participant": [1], "action": [0], "reward": [1]}))
