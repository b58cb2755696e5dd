"""Replays of runs recorded from the authors' code."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.experiments.franklin2018 import AGENTS

TRACES = json.loads((Path(__file__).parents[1] / "data/franklin2018_traces.json").read_text())
RUNS = pytest.mark.parametrize("run", TRACES["runs"], ids=lambda r: f"{r['task']}-{r['agent']}")


def replay(run):
    task, agent = TRACES["tasks"][run["task"]], AGENTS[run["agent"]]
    mappings = [TRACES["mappings"][i] for i in task["mapping_ids"]]
    env, params = jrs.make("GoalGrid", goals=task["goals"], mappings=mappings)
    steps = {name: jnp.array(values) for name, values in run["steps"].items()}
    steps["first"] = jnp.roll(steps["reward"], 1) == 1
    key = jax.random.key(0)
    world = env.reset(key, params)[1]

    def press(state, step):
        order = world.order.replace(context=step["context"].astype(jnp.int32))
        here = world.replace(order=order, cell=6 * step["x"] + step["y"])
        obs = env.get_obs(here)
        state = jax.lax.cond(step["first"], agent.begin_episode, lambda s, _: s, state, obs)
        next_obs, _, reward, done, _ = env.step_env(key, here, step["key"], params)
        learned, signals = agent.update(
            state, jrs.Transition(obs, step["key"], reward, next_obs, done)
        )
        seen = {
            "p_key": jnp.exp(agent.policy(state, obs)),
            "movement": next_obs[2],
            "reward": reward,
        }
        return learned, signals | env.assess(here, params, signals) | seen

    return jax.device_get(jax.lax.scan(press, agent.init(key, env.spec(params)), steps)[1])


def compare(run, probabilities, divergences):
    ours, theirs = replay(run), {name: np.array(values) for name, values in run["steps"].items()}
    kept = np.delete(np.arange(run["n_steps"]), run["tie_steps"])

    def agree(mine, name, tolerance):
        np.testing.assert_allclose(mine[kept], theirs[name][kept], rtol=0, atol=tolerance)

    agree(ours["movement"], "movement", 0)
    agree(ours["reward"], "reward", 0)
    agree(ours["p_key"], "p_key", probabilities)
    if run["agent"] == "meta":
        agree(ours["joint_weight"], "p_joint", probabilities)
        return
    for part in ("reward", "mapping"):
        members = ours[f"{part}_cluster"]
        agree(members @ 2 ** np.arange(members.shape[1]), f"{part}_cluster", 0)
        agree(ours[f"{part}_divergence"], f"kl_{part}", divergences)


@RUNS
def test_in_float64(run, float64):
    compare(run, probabilities=1e-6, divergences=1e-5)


@RUNS
def test_in_float32(run):
    compare(run, probabilities=5e-4 if run["agent"] == "flat" else 1e-5, divergences=1e-4)
