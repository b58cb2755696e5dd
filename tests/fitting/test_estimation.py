import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import jaxrl_struct as jrs
from benchmarks.baselines import fit_numba
from jaxrl_struct import agents, fitting
from jaxrl_struct.core import PROBABILITY, param, static
from tests.fitting.people import Coin, flips, set_size_study

HEADS, SIDES = np.array([10, 25, 40, 38]), ["H", "T"]
READING = {"actions": [1, 2, 3], "min_rt": 0.15}
RLWM_FIELDS = [
    "learning_rate",
    "stickiness",
    "memory_reliance",
    "forgetting",
    "lapse",
    "loss_weight",
]


def coin_nll(heads, trials, chance):
    return -special.xlogy(heads, chance) - special.xlog1py(trials - heads, -chance)


@pytest.fixture(scope="module")
def coins():
    return jrs.fit(Coin(), flips(HEADS), actions=SIDES)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "trials.csv"
    set_size_study(3).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def rlwm(study):
    return jrs.fit(agents.RLWM(), study, **READING)


def test_estimates_and_criteria_have_their_closed_forms(coins):
    table, nll = coins.table, coin_nll(HEADS, 40, HEADS / 40)
    assert list(table)[:5] == ["participant", "nll", "aic", "bic", "chance"]
    np.testing.assert_allclose(table["chance"], HEADS / 40, atol=2e-3)
    np.testing.assert_allclose(
        table[["nll", "aic", "bic"]].T, [nll, 2 * nll + 2, 2 * nll + np.log(40)], atol=1e-3
    )
    assert table["chance"][2] == 1


def test_a_prior_gives_the_posterior_mode_and_is_reported_apart():
    prior = stats.beta(3, 5)
    fit = jrs.fit(Coin(), flips(HEADS), actions=SIDES, priors={"chance": prior})
    table, mode = fit.table, (HEADS + 2) / 46
    np.testing.assert_allclose(table["chance"], mode, atol=2e-3)
    np.testing.assert_allclose(table["nll"], coin_nll(HEADS, 40, table["chance"]), atol=1e-3)
    np.testing.assert_allclose(table["log_prior"], prior.logpdf(table["chance"]), atol=1e-6)
    errors = fitting.standard_errors(fit)["standard_error"]
    np.testing.assert_allclose(errors, np.sqrt(mode * (1 - mode) / 46), rtol=0.02)


def test_standard_errors_are_binomial_and_say_where_they_fail(coins):
    table, chance = fitting.standard_errors(coins), HEADS / 40
    expected = np.where(chance < 1, np.sqrt(chance * (1 - chance) / 40), np.nan)
    np.testing.assert_allclose(table["standard_error"], expected, rtol=0.02)
    assert table["reason"].tolist() == ["", "", "at a bound", "interval passes a bound"]
    assert table["valid"].tolist() == [True, True, False, False]


def test_profile_intervals_end_where_the_likelihood_ratio_test_does(coins):
    table = fitting.profile_intervals(coins, level=0.9)
    for heads, low, high in zip(HEADS, table["low"], table["high"], strict=True):

        def rise(x, heads=heads):
            return coin_nll(heads, 40, x) - coin_nll(heads, 40, heads / 40) - 2.7055 / 2

        assert low == pytest.approx(optimize.brentq(rise, 1e-9, heads / 40), abs=2e-3)
        assert high == (
            1
            if heads == 40
            else pytest.approx(optimize.brentq(rise, heads / 40, 1 - 1e-9), abs=2e-3)
        )


class Product(Coin):
    other: float = param(0.9, PROBABILITY, fit=(0.0, 1.0))
    power: int = static(1)

    def policy(self, state, obs):
        return Coin((self.chance * self.other) ** self.power).policy(state, obs)


def test_parameters_that_trade_off_exactly_have_no_standard_errors_but_a_profile():
    fit = jrs.fit(Product(), flips([10]), actions=SIDES)
    assert not fitting.standard_errors(fit)["valid"].any()
    ends = fitting.profile_intervals(fit)[["low", "high"]]
    np.testing.assert_allclose(ends, [[0.134, 1]] * 2, atol=3e-3)  # the product's own lower end


def test_fields_can_be_fixed_tied_or_listed():
    def fitted(**more):
        return jrs.fit(Product(), flips([10]), actions=SIDES, **more).table.iloc[0]

    assert fitted(fixed={"other": 0.5})["chance"] == pytest.approx(0.5, abs=5e-3)
    tied = fitted(tied={"other": "chance"})
    assert (tied["chance"], tied["parameters"]) == (pytest.approx(0.5, abs=2e-3), 1)
    listed = fitted(free={"chance": [0.3, 0.5, 0.8], "power": [1, 2]}, fixed={"other": 1})
    assert (listed["chance"], listed["power"]) == (0.5, 2)


def test_a_field_is_split_by_the_conditions_that_each_person_met():
    table = flips([11, 30], drug=["on", "off"] * 20 + ["on"] * 40)
    fit = jrs.fit(Coin(), table, actions=SIDES, by={"chance": "drug"})
    found = fit.table[["chance[off]", "chance[on]", "parameters"]]
    np.testing.assert_allclose(found, [[0.25, 0.3, 2], [np.nan, 0.75, 1]], atol=3e-3)
    chances = jrs.regressors(fit)["probability[H]"]
    np.testing.assert_allclose(chances[[0, 1, 79]], [0.3, 0.25, 0.75], atol=3e-3)


def test_somebody_without_a_trial_keeps_a_row_and_is_announced():
    table = flips([10, 20, 30], rt=[1] * 40 + [0.1] * 40 + [1] * 40)
    with pytest.warns(UserWarning, match=r"participants \[1\] have no trial"):
        fit = jrs.fit(Coin(), table, actions=SIDES, min_rt=0.15)
    np.testing.assert_allclose(
        fit.table[["chance", "filtered"]].T, [[0.25, np.nan, 0.75], [0, 40, 0]], atol=2e-3
    )
    assert jrs.regressors(fit)["log_likelihood"].isna().tolist() == (table["rt"] < 1).tolist()
    assert fitting.standard_errors(fit)["reason"].tolist() == ["", "no trials", ""]
    with pytest.raises(ValueError, match="participant 1 had no trial"):
        fit.agent(1)


def test_no_standard_error_is_valid_while_another_estimate_is_at_a_bound():
    table = flips([39], drug=[0, 1])
    split = fitting.standard_errors(jrs.fit(Coin(), table, actions=SIDES, by={"chance": "drug"}))
    assert split["reason"].tolist() == ["at a bound", "another parameter is at a bound"]


def test_rlwm_scores_as_an_independent_loop_and_is_fitted_at_least_as_well(rlwm, study):
    rows, reference = rlwm.table.set_index("participant"), fit_numba.fit(study, "rlwm", 2, 0)
    for person, trials in fit_numba.load(study).items():
        row = rows.loc[person]
        nll = fit_numba.rlwm_nll(row[RLWM_FIELDS].to_numpy(float), trials, row["capacity"])
        assert (row["nll"], row["trials"]) == (pytest.approx(nll, abs=1e-3), len(trials))
    assert (rlwm.table["nll"] < reference["nll"] + 0.01).all()
    assert rlwm.agent(2).capacity == rows["capacity"][2]


def test_a_fit_does_not_depend_on_who_else_is_in_the_table_or_on_its_order(rlwm, study):
    frame = pd.read_csv(study)
    frame = frame[frame["participant"] != 1].sample(frac=1, random_state=0)
    alone = jrs.fit(agents.RLWM(), frame, **READING).table.sort_values("participant")
    np.testing.assert_allclose(alone, rlwm.table[1:], atol=1e-4)


def test_regressors_line_up_with_the_input_and_sum_to_the_fit(rlwm, study):
    frame = pd.read_csv(study).sample(frac=1, random_state=1)
    signals = jrs.regressors(rlwm, frame, **READING)
    pd.testing.assert_frame_equal(
        signals[["participant", "block", "trial"]], frame[["participant", "block", "trial"]]
    )
    dropped = frame["rt"] <= 0.15
    assert signals.iloc[:, 3:].isna().eq(dropped, axis=0).all(axis=None)
    summed = signals.groupby("participant")["log_likelihood"].sum()
    np.testing.assert_allclose(-summed, rlwm.table["nll"], atol=1e-3)
    np.testing.assert_allclose(
        (frame["reward"] - signals["value"]), signals["reward_error"], atol=1e-6
    )
    shared = jrs.regressors(rlwm, group=True).join(frame["set_size"]).query("set_size == 1")
    np.testing.assert_allclose(
        shared["memory_weight"].dropna(), rlwm.table["memory_reliance"].median(), rtol=1e-6
    )


@pytest.mark.parametrize(("passes", "fades"), [(False, 0), (True, 2)])
def test_memory_fades_on_misses_only_if_time_passes(passes, fades):
    frame = pd.DataFrame({"choice": [1, -1, -1, 1], "reward": 1, "stimulus": 1, "set_size": 1})
    signals = jrs.regressors(agents.RLWM(forgetting=0.5), frame, actions=[1, 2], time_passes=passes)
    np.testing.assert_allclose(
        signals["memory_value"], [0.5, np.nan, np.nan, 0.5 + 0.5 ** (1 + fades)]
    )


def test_a_tabular_agent_keeps_to_the_offer_and_learns_nothing_without_feedback():
    frame = pd.DataFrame({"choice": "a", "reward": [1, None, None], "one": "a", "two": list("bcc")})
    agent = agents.QLearning(1.0, temperature=1.0)
    signals = jrs.regressors(agent, frame, actions=list("abc"), offered=["one", "two"])
    np.testing.assert_allclose(signals["probability[a]"], special.expit([0, 1, 1]), rtol=1e-6)
    np.testing.assert_allclose(signals["reward_error"], [1, np.nan, np.nan])


class Staircase(Coin):
    """Flat almost everywhere, and best on one narrow tread of three dimensions."""

    second: float = param(0.5, PROBABILITY, fit=(0.0, 1.0))
    third: float = param(0.5, PROBABILITY, fit=(0.0, 1.0))
    smooth_likelihood = False

    def policy(self, state, obs):
        away = abs(self.chance - 0.31) + abs(self.second - 0.77) + abs(self.third - 0.62)
        return Coin(0.9 - 0.01 * jnp.floor(30 * away)).policy(state, obs)


def test_a_likelihood_that_jumps_gets_a_search_that_copes():
    fit = jrs.fit(Staircase(), flips([36]), actions=SIDES)
    assert fit.table["nll"][0] == pytest.approx(coin_nll(36, 40, 0.9), abs=1e-4)
    assert set(fitting.standard_errors(fit)["valid"]) == {False}


def test_a_history_of_any_task_can_be_fitted():
    task, agent = jrs.make("Cliff", max_steps_in_episode=20), agents.QLearning(0.4, temperature=0.3)
    runs = jrs.sweep(agent, *task, seeds=2, episodes=60, record=jrs.History.signals(*task))
    table = jrs.fit(agent.replace(learning_rate=0.9), jrs.History.of(runs, *task)).table
    np.testing.assert_allclose(table["learning_rate"], 0.4, atol=0.1)


@pytest.mark.parametrize(
    ("agent", "more", "message"),
    [
        (agents.CorticostriatalNetwork(), {}, "CorticostriatalNetwork has no policy"),
        (agents.JointClustering(), {}, "fit it to a jrs.History"),
        (Coin(), {"fixed": ["chanse"]}, "did you mean 'chance'"),
        (Coin(), {"fixed": {"chance": 2}}, "chance must be"),
        (Coin(), {"fixed": {"chance": 0}}, "participant 0 possible"),
        (Coin(), {"free": {"chance": (0, 2)}}, "chance must be"),
        (Coin(), {"free": {"chance": (1, 0)}}, "must be finite and rise"),
        (Coin(), {"free": ["chance"], "fixed": ["chance"]}, "two of free, fixed and tied"),
        (Product(), {"free": ["power"]}, "power needs a range"),
        (Product(), {"tied": {"chance": "power"}}, "not a field that is fitted"),
        (Coin(), {"by": {"chance": "dose"}}, "unknown column 'dose'"),
        (Coin(), {"priors": {"chance": (2, 2)}}, "needs a logpdf"),
        (Coin(), {"priors": {"chance": stats.uniform(0, 0.5)}}, "is 0 in part of its range"),
        (agents.DeltaRule(), {"free": {"initial_value": [None, 0]}}, "only be fitted over numbers"),
        (Coin(), {"starts": 0}, "starts must be"),
        (Coin(), {"minrt": 1}, "did you mean 'min_rt'"),
    ],
)
def test_bad_arguments_are_refused_by_name(agent, more, message):
    with pytest.raises(ValueError, match=message):
        jrs.fit(agent, flips(HEADS), actions=SIDES, **more)
