import jax
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.envs.goal_grid import MAPPINGS
from tests.examples import Chain, Learner

AGENT, TASK = jrs.agents.IndependentClustering(), jrs.make("GoalGrid")


@pytest.fixture(scope="module")
def trained():
    grid = {"concentration": [1, 50]}
    return jrs.sweep(AGENT, *TASK, seeds=200, episodes=16, grid=grid, final_states=True)


def test_evaluation_uses_what_was_learned_and_learns_nothing(trained):
    start = trained.sel(concentration=1)
    tested = jrs.sweep(
        AGENT,
        *TASK,
        seeds=range(500, 700),
        episodes=16,
        start=start,
        learn=False,
        final_states=True,
    )
    np.testing.assert_array_equal(tested["state.counts.visits"], start["state.counts.visits"])
    assert tested["steps"][:, 0].median() < start["steps"][:, 0].median() / 3


def test_training_helps_in_a_new_context(trained):
    task = jrs.make(
        "GoalGrid",
        goals=[(0, 0)] * 5,
        mappings=[MAPPINGS[0]] * 5,
        trials_per_context=[0, 0, 0, 0, 2],
    )
    naive = jrs.sweep(AGENT, *task, seeds=200, episodes=2)
    moved = jrs.sweep(AGENT, *task, seeds=200, episodes=2, start=trained.sel(concentration=1))
    assert moved["steps"].mean() < 0.6 * naive["steps"].mean()


def test_starts_are_matched_by_label_after_saving(trained, tmp_path):
    jrs.save(trained, tmp_path / "trained.nc")
    options = {"episodes": 16, "start": jrs.load(tmp_path / "trained.nc"), "final_states": True}
    later = jrs.sweep(AGENT, *TASK, seeds=[9, 3], grid={"concentration": [50]}, **options)
    state = jrs.final_state(trained.sel(seed=3, concentration=50), AGENT, *TASK)
    agent = AGENT.replace(concentration=50)
    pure = jrs.simulate(jax.random.key(3), agent, *TASK, episodes=16, start=state)
    shared = jrs.sweep(agent, *TASK, seeds=4, **options | {"start": state})
    for runs in (later.sel(concentration=50), shared):
        np.testing.assert_array_equal(runs["steps"].sel(seed=3), pure["steps"])


def test_a_start_that_does_not_fit_is_refused(trained):
    one = trained.sel(concentration=1)
    for agent, task, options, message in [
        (AGENT, TASK, {"start": trained}, "start varies in concentration"),
        (AGENT, TASK, {"start": one, "seeds": 201}, "no run with seed=200"),
        (jrs.agents.JointClustering(), TASK, {"start": one}, "not a state of this agent"),
        (
            AGENT,
            jrs.make("GoalGrid", size=(4, 9), goals=[(0, 0)] * 4),
            {"start": one},
            r"on size \(6, 6\)",
        ),
        (AGENT, TASK, {"start": one, "seeds": range(1, 201)}, "no run with seed=200"),
        (AGENT, TASK, {"start": "trained.nc"}, "jrs.load"),
        (Learner(), [Chain(8)], {"start": np.zeros((4, 2))}, r"start gave .* float32\[8, 2\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            jrs.sweep(agent, *task, **{"seeds": 2, "episodes": 1} | options)
    with pytest.raises(ValueError, match="select one seed"):
        jrs.final_state(one, AGENT, *TASK)


def test_starts_follow_listed_values_whatever_their_order():
    near, far = [(0, 0)] * 4, [(5, 5)] * 4
    options = {"seeds": 2, "episodes": 16, "final_states": True}
    first = jrs.sweep(AGENT, *TASK, grid={"goals": [near, far]}, **options)
    later = jrs.sweep(AGENT, *TASK, grid={"goals": [far]}, start=first, **options)
    assert later["state.counts.wins"][..., 35].sum() == 2 * 32
