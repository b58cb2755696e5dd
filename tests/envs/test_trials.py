import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from gymnax.wrappers import LogWrapper
from scipy import stats

import jaxrl_struct as jrs
from jaxrl_struct.envs.trials import TASKS

pytestmark = pytest.mark.slow


RULES = {"red": {"cat": "left", "dog": "right"}, "blue": {"cat": "right", "dog": "left"}}
GUESSER = jrs.agents.DeltaRule(inverse_temperature=0.0)
SHOWN = ("context", "stimulus", "encounter", "best_action", "correct", "action", "phase")


def design(actions=("left", "right"), **changes):
    return jrs.make(
        "Trials", actions=actions, phases={"A": {"trials": 8, "rules": RULES} | changes}
    )


def with_cell(cell):
    return {"rules": RULES | {"blue": {"cat": "right", "dog": cell}}}


def played(task, seeds, record=SHOWN, agent=GUESSER, **more):
    episodes = task[0].num_episodes(task[1])
    return jrs.sweep(agent, *task, seeds=seeds, episodes=episodes, record=record, **more)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.__name__)
def test_every_task_conforms_and_is_a_design_that_users_could_write(task):
    env, params = jrs.make(task.__name__)
    jrs.check_environment(env, params, steps=70)
    copy, copied = jrs.make("Trials", **env.design(params))
    np.testing.assert_allclose(copy.chances(copied), env.chances(params), rtol=1e-6)


@pytest.fixture(scope="module")
def three_phase():
    return played(jrs.make("ThreePhaseTransfer"), 400, (*SHOWN, "version"))


def test_every_round_holds_each_input_in_its_share_in_a_uniform_order(three_phase):
    inputs = (4 * three_phase["context"] + three_phase["stimulus"]).values
    phases = ((0, 120, [0, 1, 4, 5, 8, 8, 9, 9]), (120, 240, [2, 3, 6, 7, 10, 10, 11, 11]))
    for first, end, expected in (*phases, (240, 320, [14, 15, 18, 19])):
        assert (np.sort(inputs[:, first:end].reshape(-1, len(expected))) == expected).all()
    orders, counts = np.unique(inputs[:, 240:].reshape(-1, 4), axis=0, return_counts=True)
    assert len(orders) == 24
    assert stats.chisquare(counts).pvalue > 1e-3
    showings = (inputs[:, :, None] == inputs[:, None]) & np.tri(320, dtype=bool)
    np.testing.assert_array_equal(three_phase["encounter"], showings.sum(-1))


def test_rewards_follow_the_table_and_each_run_keeps_one_version(three_phase):
    runs = {name: three_phase[name].values for name in (*SHOWN, "version")}
    table = np.array(
        [
            [[0, 1, 0, 3]] * 2 + [[2, 3, 2, 1], old, [9, 9, 0, 1]]
            for old in ([9, 9, 0, 3], [9, 9, 2, 1])
        ]
    )
    best = table[runs["version"], runs["context"], runs["stimulus"]]
    np.testing.assert_array_equal(runs["best_action"], best)
    np.testing.assert_array_equal(three_phase["reward"], runs["action"] == best)
    np.testing.assert_array_equal(runs["correct"], runs["action"] == best)
    assert (runs["version"] == runs["version"][:, :1]).all()
    assert runs["version"].mean() == pytest.approx(0.5, abs=0.1)


def test_two_agents_meet_the_same_trials(three_phase):
    other = played(
        jrs.make("ThreePhaseTransfer"),
        400,
        (*SHOWN, "version"),
        GUESSER.replace(inverse_temperature=9),
    )
    xr.testing.assert_equal(other["context"], three_phase["context"])
    assert (other["action"] != three_phase["action"]).any()


def test_symbols_pay_their_chances_and_the_test_shows_nothing():
    runs = played(jrs.make("ProbabilisticSelection"), 200, ("action", "available", "feedback"))
    action, available, reward = (runs[x].values for x in ("action", "available", "reward"))
    assert np.take_along_axis(available, action[..., None], -1).all()
    assert (available.sum(-1) == 2).all()
    assert [len(np.unique(x, axis=0)) for x in np.split(available[0], [360])] == [3, 15]
    paid = [reward[:, :360][action[:, :360] == symbol].mean() for symbol in range(6)]
    np.testing.assert_allclose(paid, [0.8, 0.2, 0.7, 0.3, 0.6, 0.4], atol=0.02)
    assert not reward[:, 360:].any()
    assert (runs["feedback"] == (runs["time"] < 360)).all()


def test_new_chances_of_a_bandit_compile_nothing(compilations):
    played(jrs.make("RichBandit", trials=20), 5, ())
    compilations.clear()
    grid = {"best_chance": [0.0, 1.0]}
    runs = played(jrs.make("RichBandit", trials=20, other_chance=0), 200, (), grid=grid)
    assert compilations == []
    np.testing.assert_allclose(runs["reward"].mean(("seed", "episode")), [0, 0.5], atol=0.03)


@pytest.mark.parametrize("wrap", [lambda env: env, LogWrapper], ids=["plain", "wrapped"])
def test_nothing_survives_into_a_new_block(wrap):
    env, params = jrs.make("SetSize", set_sizes=[1, 2], showings=20)
    record = "value", "encounter", "set_size", "block"
    run = jrs.simulate(
        jax.random.key(0), jrs.agents.DeltaRule(), wrap(env), params, steps=60, record=record
    )
    np.testing.assert_allclose(run["value"][run["encounter"] == 1], [1 / 3] * 3)
    assert run["value"][:20].max() > 0.9
    assert run["set_size"].tolist() == (1 + run["block"]).tolist() == [1] * 20 + [2] * 40


def test_tabular_agents_take_integer_observations():
    task = jrs.make("TwoPhaseTransfer", observation="integer")
    runs = played(task, 30, ("observation", *SHOWN), jrs.agents.QLearning(epsilon=0.1))
    xr.testing.assert_equal(runs["observation"], 2 * runs["context"] + runs["stimulus"])
    assert runs["reward"][:, 100:120].mean() > 0.85
    with pytest.raises(ValueError, match="cannot show"):
        jrs.make("ProbabilisticSelection", observation="integer")
    with pytest.raises(ValueError, match="needs a task that shows trials"):
        played(task, 1, (), jrs.agents.CTS())


def test_a_data_frame_and_stray_spaces_give_the_same_design():
    frame = pd.DataFrame({"cat": ["left ", "right"], " dog": ["right", "left"]}, ["red", "blue"])
    given = design(rules=frame, shares=pd.Series({"red": 0.5, "blue": 0.5}))
    assert given[1].phases == design()[1].phases


def test_thirds_and_cells_that_are_never_shown():
    env, params = design(shares={"red": 1 / 3, "blue": 2 / 3}, **with_cell({}))
    assert env.table(params).count.tolist() == [[1, 1, 4]]
    assert design(**with_cell("{}"))[1].phases == design(**with_cell({}))[1].phases


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"rules": RULES | {"blue": {"cat": "right"}}},
            r"cell \('blue', 'dog'\) of phase 'A' is missing",
        ),
        *((with_cell(blank), "'dog'.* is missing") for blank in (None, " ", np.nan, pd.NA)),
        (
            {"rules": pd.DataFrame({"cat": [0, 1], "dog": [1, np.nan]}), "actions": 2},
            r"\(1, 'dog'\).* is missing",
        ),
        (with_cell("up"), r"\('blue', 'dog'\) of phase 'A' has the unknown action 'up'.*'left'"),
        (with_cell({"up": 0.5}), "unknown action 'up'"),
        (with_cell({"left": 80}), "chance of 'left' in the cell .* at most 1, not 80"),
        (with_cell(["left", "right"]), "must hold offers"),
        ({"shares": {"red": 0.5, "blue": 0.4}}, "shares of phase 'A' add up to 0.9"),
        ({"shares": {"red": 50, "blue": 50}}, "share of 'red' .* at most 1, not 50"),
        ({"shares": {"red": 1.0}}, "lacks context 'blue'"),
        (
            {"shares": {"red": 0.5, "blue": 0.25, "green": 0.25}},
            "'green', which is not in its rules",
        ),
        ({"share": {}}, "did you mean 'shares'"),
        ({"trials": 0}, "trials of phase 'A' must be"),
        ({"trials": 10**7}, "at most 1000000"),
        ({"rules": pd.DataFrame({"Context": [0, 1], "cat": [1, 0]})}, "must be its index"),
        ({"rules": {}}, "rules of phase 'A' must be a dict"),
        ({"rules": {"red": "left"}}, "context 'red' of phase 'A' must be a dict"),
        ({"rules": {"red": {"cat": {}}}}, "'red' of phase 'A' has no trials"),
        ({"rules": {0: {"cat": "left", ("big", "dog"): "left"}}}, "same number of features"),
        ({"rules": {c: {0: "left"} for c in range(400)}}, "inputs of 400 × 1 values"),
        ({"actions": ["left", "left"]}, "repeats a label"),
        ({"actions": "lr"}, "list of labels"),
    ],
)
def test_a_faulty_design_is_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        design(**changes)


def test_versions_must_share_their_outline():
    phases = [{"A": {"trials": trials, "rules": RULES}} for trials in (4, 8)]
    with pytest.raises(ValueError, match="only in their rules and shares"):
        jrs.make("Trials", phases=phases)


@pytest.mark.parametrize("budget", ["episodes", "steps"])
def test_more_trials_than_the_design_has_are_refused(budget):
    with pytest.raises(ValueError, match=f"{budget} is 9, but this Trials task has only 8"):
        jrs.sweep(GUESSER, *design(), seeds=1, **{budget: 9})


def test_a_trained_agent_meets_contexts_by_their_labels():
    trained = played(design(trials=60), 50, (), jrs.agents.DeltaRule(), final_states=True)
    reordered = design(trials=60, rules=dict(reversed(RULES.items())))
    assert reordered[0].labels(reordered[1])["context"] == [["blue", "red"]]
    runs = played(reordered, 50, (), jrs.agents.DeltaRule(), start=trained, learn=False)
    assert runs["reward"].mean() > 0.9
    with pytest.raises(ValueError, match=r"context labels .*'red'.* has .*'pink'"):
        played(design(rules={"blue": RULES["red"], "pink": RULES["red"]}), 50, start=trained)
    anew = design(trials=60, new_block=True)
    runs = played(anew, 50, "value", jrs.agents.DeltaRule(), start=trained, learn=False)
    assert (runs["value"] == 0.5).all()


def test_labels_sort_naturally_and_headings_match_numbers():
    rules = {"C10": {"2": "left", 10: "left"}, "C9": {2: "left", "10": "left"}}
    env, params = design(rules=rules)
    assert env.labels(params)["context"] == [["C9", "C10"]]
    assert env.labels(params)["stimulus"] == [[2, 10]]


@pytest.mark.parametrize("name", ["TwoPhaseTransfer", "ThreePhaseTransfer"])
def test_editing_a_row_of_a_built_in_design_changes_no_other(name):
    env, params = jrs.make(name)
    versions = np.atleast_1d(env.design(params)["phases"])
    rows = [row for phases in versions for x in phases.values() for row in x["rules"].values()]
    assert len(set(map(id, rows))) == len(rows)


@pytest.mark.parametrize("shares", [(0.333, 0.333, 0.334), (0.333333,) * 3, (0.3312, 0.34, 0.3288)])
def test_rounded_shares_stay_balanced(shares):
    rules = {context: {"cat": "left"} for context in range(3)}
    env, params = design(trials=60, rules=rules, shares=dict(enumerate(shares)))
    counts = env.table(params).count[0]
    assert (60 * counts / counts.sum()).tolist() == [20, 20, 20]
    assert counts.sum() <= 60
