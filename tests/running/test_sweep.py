import json
import signal

import jax
import numpy as np
import pytest
import xarray as xr

import jaxrl_struct as jrs
from tests.examples import Chain, ChainParams, Learner, simulated_plainly

AGENT, TASK = jrs.agents.IndependentClustering(), jrs.make("GoalGrid")


def test_a_seed_gives_the_same_run_alone_in_a_batch_in_a_grid_and_in_simulate():
    batch = jrs.sweep(AGENT, *TASK, seeds=5000, episodes=16)["steps"]
    grid = {"concentration": [0.5, 1], "trials_per_context": [5, 4]}
    gridded = jrs.sweep(AGENT, *TASK, seeds=[4999, 7], episodes=16, grid=grid)["steps"]
    assert gridded.dims == ("concentration", "trials_per_context", "seed", "episode")
    for seed in (7, 4999):
        alone = jrs.sweep(AGENT, *TASK, seeds=[seed], episodes=16)["steps"][0]
        pure = simulated_plainly(seed, AGENT, *TASK, episodes=16)["steps"]
        for other in (alone, pure, gridded.sel(concentration=1, trials_per_context=4, seed=seed)):
            np.testing.assert_array_equal(other, batch.sel(seed=seed))
    assert len(np.unique(batch, axis=0)) == 5000


def test_two_agents_meet_the_same_trials():
    def trials(agent):
        runs = jrs.sweep(agent, *TASK, seeds=5, episodes=16, record="observation")
        return runs["observation"].isel(time=runs["steps"].cumsum("episode") - runs["steps"]).values

    np.testing.assert_array_equal(trials(AGENT), trials(jrs.agents.FlatModelBased()))


def test_new_values_seeds_and_grids_compile_nothing(compilations):
    jrs.sweep(AGENT, *TASK, seeds=1, episodes=16)
    compilations.clear()
    task = jrs.make("GoalGrid", goals=[(1, 0)] * 4, trials_per_context=9, max_steps_in_episode=50)
    grid = {"concentration": [1, np.float64(2.5)], "hazard": [[0.1] * 6, [1] * 6]}
    runs = jrs.sweep(AGENT.replace(discount=0), *task, seeds=300, episodes=16, grid=grid)
    assert not compilations
    assert runs["steps"].max() == 50
    assert (runs["truncated"] == (runs["reward"] == 0)).all()


def test_each_grid_point_gets_its_own_settings():
    grid = {"pay": [1, -2.5], "learning_rate": [0.1, 0.3], "env.length": [1, 2]}
    runs = jrs.sweep(Learner(), Chain(), seeds=3, episodes=1, grid=grid, final_states=True)
    learned = runs["state.value"].sum(["state.value_0", "state.value_1"])
    assert not runs["truncated"].any()
    assert (abs(learned - runs["pay"] * runs["learning_rate"]) < 1e-6).all()
    assert (runs["steps"] >= runs["env.length"]).all()


def test_a_grid_over_static_fields_equals_separate_sweeps():
    agent, options = jrs.agents.MetaClustering(), {"seeds": 4, "episodes": 16}
    runs = jrs.sweep(agent, *TASK, grid={"form": ["bayesian", "rl"]}, **options)
    alone = jrs.sweep(agent.replace(form="rl"), *TASK, **options)
    xr.testing.assert_equal(runs.sel(form="rl", drop=True), alone)
    assert (runs["steps"][0] != runs["steps"][1]).any()


def test_a_signal_whose_shape_varies_over_the_grid_is_padded():
    agent, grid = jrs.agents.FlatModelBased(), {"size": [6, 7]}
    runs = jrs.sweep(agent, *TASK, seeds=2, steps=3, grid=grid, record="reward_estimate")
    assert runs["reward_estimate"].count("reward_estimate_0")[:, 0, 0].values.tolist() == [36, 49]


def test_settings_can_be_given_or_drawn_for_each_seed():
    def sweep(seeds, rate):
        per_seed = {"learning_rate": rate}
        runs = jrs.sweep(
            Learner(),
            Chain(),
            ChainParams(length=1),
            seeds=seeds,
            episodes=1,
            per_seed=per_seed,
            final_states=True,
        )
        np.testing.assert_allclose(runs["state.value"].sum(axis=(1, 2)), runs["learning_rate"])
        return runs["learning_rate"]

    assert sweep(2, [0.25, 0.5]).values.tolist() == [0.25, 0.5]
    assert sweep(4, jax.random.uniform)[3] == sweep([3], jax.random.uniform)[0]


def test_recorded_steps_add_up_to_the_episodes():
    runs = jrs.sweep(
        Learner(), Chain(), ChainParams(wage=-0.25), seeds=700, episodes=30, record="step_reward"
    )
    assert runs["truncated"].any()
    for episode in (0, 29):
        rewards = runs["step_reward"].where(runs["episode_index"] == episode)
        np.testing.assert_array_equal(rewards.count("time"), runs["steps"][:, episode])
        np.testing.assert_allclose(rewards.sum("time"), runs["reward"][:, episode])
    np.testing.assert_array_equal(runs["step_reward"].count("time"), runs["steps"].sum("episode"))


@pytest.mark.parametrize(
    ("window", "ends"), [(None, [11, 22, 33, 47]), (3, [*range(3, 47, 3), 47])]
)
def test_windows_summarise_the_steps_of_simulate(window, ends):
    task = Chain(), ChainParams(wage=-0.25)
    runs = jrs.sweep(Learner(), *task, seeds=[3], steps=47, window=window).sel(seed=3)
    pure = jax.device_get(jrs.simulate(jax.random.key(3), Learner(), *task, steps=47))
    assert runs["step"].values.tolist() == ends
    returns = np.bincount(pure["episode_index"], pure["reward"])
    for first, end in zip([0, *ends], ends, strict=False):
        ended = pure["episode_index"][first:end][
            (pure["terminated"] | pure["truncated"])[first:end]
        ]
        mean = returns[ended].mean() if len(ended) else np.nan
        found = runs.sel(step=end)
        assert found["episodes"] == len(ended)
        assert found["truncated"] == pure["truncated"][first:end].sum()
        assert found["reward"] == pytest.approx(pure["reward"][first:end].sum())
        assert float(found["episode_reward"]) == pytest.approx(mean, nan_ok=True)


def test_a_time_limit_is_not_the_end_of_the_task():
    endless = ChainParams(length=99, wage=1.0, max_steps_in_episode=3)
    runs = jrs.sweep(Learner(), Chain(1), endless, seeds=2, episodes=200, final_states=True)
    assert runs["truncated"].all()
    np.testing.assert_allclose(runs["state.value"].max(axis=(1, 2)), 1 / (1 - 0.9), rtol=1e-4)


def test_hidden_structure_holds_within_a_run_and_differs_between_seeds():
    forwards = jrs.sweep(Learner(), Chain(), seeds=20, steps=100, record="forwards")["forwards"]
    assert (forwards == forwards[:, 0]).all()
    assert set(forwards[:, 0].values) == {0, 1}


def test_the_results_carry_what_is_needed_to_repeat_them():
    task = jrs.make("GoalGrid", walls=[(2, 2)])
    runs = jrs.sweep(
        AGENT.replace(discount=0.6), *task, seeds=[4, 2], episodes=16, grid={"concentration": [0.1]}
    )
    config = json.loads(runs.attrs["config"])
    assert config["agent"]["fields"]["discount"] == 0.6
    assert json.loads(runs.attrs["versions"])["jax"] == jax.__version__
    again = jrs.sweep(
        getattr(jrs.agents, config["agent"]["type"])(**config["agent"]["fields"]),
        *jrs.make(config["env"]["type"], **config["env"]["fields"]),
        **{name: config[name] for name in ("seeds", "episodes", "grid")},
    )
    xr.testing.assert_identical(again.sel(concentration=0.1), runs.sel(concentration=0.1))


def test_float64_reaches_the_worker_threads(float64):
    runs = jrs.sweep(Learner(), Chain(), ChainParams(pay=0.1, length=1), seeds=4, episodes=1)
    assert runs["reward"].values.ravel().tolist() == [0.1] * 4


def test_a_progress_bar_appears_only_when_wanted(capsys):
    jrs.sweep(AGENT, *TASK, seeds=3, episodes=16)
    assert capsys.readouterr().err == ""
    jrs.sweep(AGENT, *TASK, seeds=3, episodes=16, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"concentraton": [1]}}, "did you mean 'concentration'"),
        ({"grid": {"env.hazzard": [1]}}, "did you mean 'env.hazard'"),
        ({"grid": {"concentration": [1, np.nan]}}, "concentration must be a finite number"),
        ({"grid": {"discount": [0.5, 1.5]}}, "discount must be .* at most 0.999, not 1.5"),
        ({"grid": {"discount": 0.5}}, r"must be a list of values, such as \[0.5\]"),
        ({"grid": {"discount": []}}, "is empty"),
        ({"grid": {"discount": [0.5, 0.5]}}, "repeats a value"),
        ({"grid": {"discount": [0.5], "agent.discount": [0.6]}}, "vary the same field"),
        ({"grid": {"size": [6, 4]}}, "goals has .* off the grid"),
        ({"grid": {"trials_per_context": [4, 3]}}, "episodes is 16, but .* only 12"),
        ({"grid": {"size": [6, 7]}, "final_states": True}, "changes the shape of final_states"),
        ({"per_seed": {"discount": [0.5]}}, "has 1 values for 2 seeds"),
        ({"per_seed": {"hazard": [0.5, 0.5]}}, "put hazard in grid"),
        ({"seeds": 0}, "seeds must be a whole number that is at least 1"),
        ({"seeds": []}, "seeds must list 1 to"),
        ({"seeds": [1, 1]}, "seeds repeats"),
        ({"seeds": [-1]}, "seeds must be .* at least 0"),
        ({"seeds": 2.5}, "seeds must be a whole number"),
        ({"seeds": 10**12}, "seeds must be .* at most"),
        (
            {"seeds": 10**6, "grid": {"discount": np.linspace(0, 0.9, 10**4)}},
            "GB, but this machine",
        ),
        ({"episodes": 17}, "episodes is 17, but this GoalGrid task has only 16"),
        ({"episodes": 0}, "episodes must be"),
        ({"episodes": None}, "either episodes= or steps="),
        ({"steps": 5}, "either episodes= or steps="),
        ({"record": "reward_divergance"}, "did you mean 'reward_divergence'"),
        ({"start": xr.Dataset()}, "final_states=True"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(options, message, compilations):
    with pytest.raises(ValueError, match=message):
        jrs.sweep(AGENT, *TASK, **{"seeds": 2, "episodes": 16} | options)
    assert not compilations


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((type(AGENT), *TASK), r"write IndependentClustering\(\)"),
        ((AGENT, TASK), "unpack it"),
        ((AGENT, "GoalGrid"), "such as jrs.make returns"),
        ((AGENT, TASK[0], ChainParams()), "params must be the GoalGridParams"),
        ((AGENT, Chain()), "use GoalGrid"),
        ((AGENT, TASK[0], TASK[1].replace(goals=[(9, 9)] * 4)), "off the grid"),
    ],
)
def test_wrong_objects_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        jrs.sweep(*arguments, seeds=1, episodes=1)


def test_a_field_of_both_agent_and_task_needs_a_prefix():
    class Paid(Learner):
        pay: float = 0.0

    with pytest.raises(ValueError, match=r"write agent\.pay or env\.pay"):
        jrs.sweep(Paid(), Chain(), seeds=1, episodes=1, grid={"pay": [1]})


def test_long_sums_of_rewards_do_not_drift():
    for limit in (1, 10**6):
        task = Chain(1), ChainParams(wage=0.1, max_steps_in_episode=limit)
        runs = jrs.sweep(Learner(), *task, seeds=1, steps=10**6, window=10**6).squeeze()
        assert float(runs["reward"]) == pytest.approx(10**5, rel=1e-6)
        assert float(runs["episode_reward"]) == pytest.approx(0.1 * limit, rel=1e-6)


def test_ctrl_c_stops_a_sweep_that_would_take_days():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(4)
    try:
        with pytest.raises(KeyboardInterrupt):
            jrs.sweep(Learner(), Chain(), seeds=10_000, steps=10**9)
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)
