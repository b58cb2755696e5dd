"""Replaying fixed trials gives the numbers of the authors' code and of independent prototypes."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct import agents

VECTORS = json.loads((Path(__file__).parents[1] / "data/trial_vectors.json").read_text())
close = partial(np.testing.assert_allclose, atol=1e-6, rtol=0)
pytestmark = pytest.mark.usefixtures("float64")


def replayed(agent, trials, chances, summed, **more):
    result = jrs.replay(agent, jrs.History.of_trials(trials["actions"], trials["rewards"], **more))
    close(np.exp(result["log_likelihood"]), chances)
    close(result["log_likelihood"].sum(), summed)
    return result


@pytest.mark.parametrize("name", VECTORS["cts"]["cases"])
def test_cts(name):
    case, trials = VECTORS["cts"]["cases"][name], VECTORS["cts"]["trials"]
    fields = {"forgetting": case["phi"], "selection": case["select"], "lapse": 0.02}
    agent = agents.FlatCTS(**fields) if name == "flat" else agents.CTS(case["alpha"], **fields)
    inputs = {"context": trials["contexts"], "stimulus": trials["stimuli"], "num_actions": 4}
    result = replayed(agent, trials, case["p_chosen"], case["loglik"], **inputs)
    error = result["reward_error" if name == "flat" else "structure_error"]
    close(error, np.subtract(trials["rewards"], case["expected_reward"]))
    assert result["task_set"].tolist() == case["updated_task_set"]
    close(result["final_state"].beliefs, case["P"])


@pytest.mark.parametrize("name", VECTORS["opal"]["cases"])
@pytest.mark.parametrize("ends", [(0, 1), (-4, 6)], ids=str)
def test_opal_whatever_the_size_of_rewards(name, ends):
    case, kind = VECTORS["opal"]["cases"][name], agents.OpALStar if "star" in name else agents.OpAL
    trials = case | {"rewards": np.take(ends, case["rewards"])}
    agent = kind(0.1, 0.5, 1.0, reward_range=ends)
    result = replayed(agent, trials, case["p_chosen"], case["loglik"], num_actions=3)
    state = result["final_state"]
    close(result["dopamine_level"], case["rho"])
    close((state.critic[0, 0] - ends[0]) / np.ptp(ends), case["V"])
    close([state.go[0, 0], state.no_go[0, 0]], [case["G"], case["N"]])


@pytest.mark.parametrize("interaction", [0, 1])
def test_rlwm(interaction):
    case = VECTORS["rlwm"]["cases"][f"i_{interaction}"]
    agent = agents.RLWM(0.1, 0.05, 0.9, 0.15, 0.02, 0.4, capacity=3, interaction=interaction)
    inputs = {"stimulus": case["stimuli"], "num_actions": 3}
    state = replayed(agent, case, case["p_chosen"], case["loglik"], **inputs)["final_state"]
    close([state.q[0], state.memory[0]], [case["Q"], case["W"]])


@pytest.mark.parametrize("weighting", ["linear", "softmax"])
def test_mixture_of_experts(weighting):
    case = VECTORS["moe"]
    colour, *features = np.transpose(case["colour_shape_orientation"])
    agent = agents.MixtureOfExperts(0.2, 0.1, 0.1, 1, 2, 1.5, context_weighting=weighting)
    expected = case[f"p_chosen_{weighting}"], case[f"loglik_{weighting}"]
    result = replayed(agent, case, *expected, context=colour, features=features, num_actions=3)
    # No blank expert prefers an action, so a first reward counts against each: δ = 0 − μ.
    close(result["expert_error"][0], [-1 / 2.5, -1 / 2])
    close(result["leaf_error"][0], [-1 / 3] * 3 + [-1 / 4] * 3 + [-1 / 6])
