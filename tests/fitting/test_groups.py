import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import jaxrl_struct as jrs
from jaxrl_struct import fitting
from tests.fitting.people import Coin, flips

SIDES = ["H", "T"]


def test_empirical_bayes_agrees_with_quadrature_and_finds_a_covariate():
    rng, patient = np.random.default_rng(0), np.arange(60) % 2
    heads = rng.binomial(40, special.expit(0.3 - 0.8 * patient + 0.6 * rng.normal(size=60)))
    table = flips(heads, group=np.repeat(np.where(patient, "patient", "control"), 40))
    fit = fitting.fit_hierarchical(Coin(), table, actions=SIDES, covariates=["group"])

    nodes, weights = np.polynomial.hermite_e.hermegauss(80)

    def loss(x):
        chance = special.expit((x[0] + x[1] * (patient - 0.5))[:, None] + x[2] * nodes)
        each = chance ** heads[:, None] * (1 - chance) ** (40 - heads[:, None])
        return -np.log(each @ weights / weights.sum()).sum()

    exact = optimize.minimize(loss, [0, 0, 0.5])
    bend = np.diff([loss(exact.x + np.array([0, x, 0])) for x in (-0.01, 0, 0.01)], 2)[0] / 0.01**2
    group, effect = fit.group.loc["chance"], fit.effects.iloc[0]
    found = group["logit_mean"], effect["effect"], group["logit_spread"]
    np.testing.assert_allclose(found, exact.x, atol=0.03)
    assert effect["covariate"] == "group[patient]"
    assert effect["standard_error"] == pytest.approx(bend**-0.5, rel=0.05)
    assert fit.table["log_evidence"].sum() == pytest.approx(-exact.fun, abs=0.02 * len(heads))
    assert fit.integrated_bic == pytest.approx(2 * exact.fun + 3 * np.log(2400), abs=2.5)
    assert fit.table["chance"].std() < (heads / 40).std()
    assert fit.table["chance"].quantile(0.3) < group["value"] < fit.table["chance"].quantile(0.7)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (["age"], "row 1, column 'age': '2' differs from this participant's"),
        (["reward"], "constant, or follow from each other"),
        (pd.DataFrame({"participant": [0, 1, 2], "iq": [1, 2, 4]}), "no row for participant 3"),
        (pd.DataFrame({"participant": range(4), "iq": [1, 2, 4, None]}), "row 3, column 'iq'"),
    ],
)
def test_bad_covariates_are_named(covariates, message):
    with pytest.raises(ValueError, match=message):
        fitting.fit_hierarchical(
            Coin(), flips([9] * 4, age=[1, 2]), actions=SIDES, covariates=covariates
        )


def test_the_log_density_is_the_stated_model_and_has_a_gradient():
    heads, trials = np.array([3, 20, 30]), np.array([25, 40, 40])
    density = fitting.log_density(Coin(), flips(heads).drop(range(25, 40)), actions=SIDES)
    offsets = np.array([-1.0, 0.2, 0.7])
    position = {"mean": np.array([0.4]), "log_spread": np.log([0.8]), "offsets": offsets[:, None]}
    chance = special.expit(0.4 + 0.8 * offsets)
    expected = (heads * np.log(chance) + (trials - heads) * np.log1p(-chance)).sum()
    expected += stats.norm.logpdf([0.4 / 1.5, 0.8, *offsets]).sum() + np.log(0.8 / 1.5)
    value, slopes = jax.jit(jax.value_and_grad(density))(position)
    assert value == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(
        slopes["offsets"][:, 0], 0.8 * (heads - trials * chance) - offsets, atol=1e-4
    )
    np.testing.assert_allclose(density.values(position)["individual"][:, 0], chance, rtol=1e-5)


def test_cross_validation_holds_out_whole_blocks_or_predicts_forward():
    choices = "HHHT" + "HTTT" + "HHTT", "HHTT" + "HHHT" + "TTTH"
    table = flips([0, 0], 12, block=[*np.repeat([1, 2, 3], 4), *[1] * 12]).assign(
        choice=list("".join(choices))
    )
    found = fitting.cross_validate(jrs.fit(Coin(), table, actions=SIDES))

    def nll(heads, chance, trials=4):
        return -heads * np.log(chance) - (trials - heads) * np.log(1 - chance)

    expected = nll(5, 1 / 4, 8) + nll(1, 5 / 8), nll(3, 2 / 4) + nll(1, 5 / 8)
    np.testing.assert_allclose(found["held_out_nll"], expected, atol=0.05)
    assert found["held_out_trials"].tolist() == [12, 8]


def test_every_fold_is_trained_on_every_condition():
    table = flips([0], 16, block=np.repeat(range(4), 4), drug=np.repeat([0, 1], 4))
    table["choice"] = list("HHHT" + "HTTT") * 2
    found = fitting.cross_validate(jrs.fit(Coin(), table, actions=SIDES, by={"chance": "drug"}))
    assert found["held_out_nll"][0] == pytest.approx(
        -12 * np.log(0.75) - 4 * np.log(0.25), abs=0.01
    )
    with pytest.raises(ValueError, match=r"no trial to fit chance\[1\] to"):
        fitting.cross_validate(jrs.fit(Coin(), table[:12], actions=SIDES, by={"chance": "drug"}))


def test_rewards_by_chance_are_not_simulated_as_certain():
    with pytest.raises(ValueError, match=r"row 30, column 'reward': '1' does not follow"):
        fitting.predictive_check(Coin(), len, flips([30], correct_action="H"), actions=SIDES)


def test_decisive_evidence_gives_the_beta_posterior_and_its_exact_omnibus_risk():
    table = fitting.model_frequencies(
        pd.DataFrame([[0, -50]] * 9 + [[-50, 0]] * 3, columns=["a", "b"])
    )
    risk = 1 / (1 + special.beta(10, 4) * 2**12)
    exceeds = stats.beta.sf(0.5, 10, 4)
    expected = [9, 10 / 14, exceeds, risk, (1 - risk) * exceeds + risk / 2]
    np.testing.assert_allclose(table.loc["a"], expected, atol=1e-4)


def test_exceedance_among_three_matches_sampling_and_no_evidence_gives_no_favourite():
    table = fitting.model_frequencies(-99 * (1 - np.eye(3))[[0] * 5 + [1] * 3 + [2]])
    draws = np.random.default_rng(0).dirichlet([6, 4, 2], 200_000).argmax(1)
    np.testing.assert_allclose(table["exceedance"], np.bincount(draws) / len(draws), atol=4e-3)
    blank = fitting.model_frequencies(np.zeros((20, 3)))
    np.testing.assert_allclose(blank["protected_exceedance"], 1 / 3, atol=1e-4)
    assert blank["omnibus_risk"][0] > 0.5


@pytest.fixture(scope="module")
def fits():
    table = fitting.read_trials(
        flips([4, 8, 20, 32, 36, 38]).eval("correct_action = choice"), SIDES
    )
    return {"biased": jrs.fit(Coin(), table), "fair": jrs.fit(Coin(), table, fixed=["chance"])}


def test_models_are_compared_on_the_same_trials_only(fits):
    table = fitting.compare(fits)
    assert table["best_for"].to_dict() == {"biased": 5, "fair": 1}
    assert table["bic"]["fair"] == pytest.approx(2 * 240 * np.log(2), rel=1e-5)
    with pytest.raises(ValueError, match="fitted to different trials"):
        fitting.compare(fits | {"other": jrs.fit(Coin(), flips([9] * 6), actions=SIDES)})


def test_recovery_finds_values_and_models(fits):
    recovery = fitting.recover(fits, repeats=5)
    assert len(recovery.table) == 30
    assert recovery.correlations["biased", "chance"] > 0.9
    assert (recovery.table["fitted"] != recovery.table["true"]).any()
    np.testing.assert_allclose(recovery.confusion, [[5 / 6, 1 / 6], [0.05, 0.95]], atol=0.12)
    np.testing.assert_allclose(recovery.inversion.sum(), 1)
    assert jrs.plots.recovered(recovery, "chance").get_xlabel() == "true"


def test_a_predictive_check_lets_the_model_choose(fits):
    def summary(trials):
        return (trials["choice"] == "H").groupby(trials["participant"]).mean()

    table = fitting.predictive_check(fits["fair"], summary, repeats=200)
    np.testing.assert_allclose(table["observed"], np.array([4, 8, 20, 32, 36, 38]) / 40)
    np.testing.assert_allclose(
        table[["low", "predicted", "high"]], [[0.35, 0.5, 0.65]] * 6, atol=0.05
    )
    np.testing.assert_allclose(table["above"], [1, 1, 0.5, 0, 0, 0], atol=0.1)


def test_simulated_rows_are_each_persons_own_with_keys_and_rewards_to_match():
    people = np.repeat(["a", "b", "c"], [4, 2, 6])
    sides = {"left": ["x", "y"] * 6, "right": ["y", "x"] * 6}
    table = pd.DataFrame(
        {"participant": people, "choice": "f", "reward": [-1, 1] * 5 + [1, None]} | sides
    )
    reading = {"actions": ["x", "y"], "offered": {"f": "left", "j": "right"}}
    found = fitting.simulate_trials(Coin(1.0), table, rewards={"x": 1, "y": 0}, **reading)
    assert found["participant"].tolist() == people.tolist()
    assert found["choice"].tolist() == ["f", "j"] * 6
    np.testing.assert_array_equal(found["reward"], [1] * 11 + [np.nan])
    with pytest.raises(ValueError, match="needs a column 'correct_action'"):
        fitting.simulate_trials(Coin(), table, **reading)
