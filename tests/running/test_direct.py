import signal
import subprocess
import sys
import time
from itertools import takewhile
from pathlib import Path
from unittest import mock

import chex
import jax
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.core.staging import once
from jaxrl_struct.running import direct, kernels
from tests.examples import Chain, ChainParams, Learner

KEY = jax.random.key(0)


@pytest.mark.parametrize("budget", [{"episodes": 5}, {"steps": 300, "record": "observation"}])
def test_a_direct_call_gives_the_run_that_jit_does_and_compiles_once(budget, compilations):
    def run(key, rate=0.5):
        agent = jrs.agents.QLearning(learning_rate=rate)
        return jrs.simulate(key, agent, *jrs.make("FourRooms"), **budget)

    chex.assert_trees_all_close(run(KEY), jax.jit(run)(KEY), rtol=1e-6, strict=True)
    before = len(compilations)
    run(KEY, 0.25)
    assert len(compilations) == before


def test_a_direct_call_is_one_kernel():
    direct._compiled.cache_clear()
    with mock.patch.object(kernels.Compilable, "compile", autospec=True) as compiling:
        compiling.side_effect = LookupError
        with pytest.raises(LookupError):
            jrs.simulate(KEY, jrs.agents.OptionCritic(), *jrs.make("FourRooms"), episodes=2)
    assert compiling.call_args.args[0].in_kernel


def test_only_a_call_that_runs_at_once_where_jax_would_put_it_is_direct():
    seen = [direct.is_direct(KEY), direct.is_direct(jax.device_put(KEY, jax.devices()[0]))]
    jax.eval_shape(lambda: seen.append(direct.is_direct(KEY)))
    jax.vmap(lambda _: seen.append(direct.is_direct(KEY)))(np.zeros(2))
    for debugging in (jax.disable_jit(), jax.debug_nans(True), jax.debug_infs(True)):
        with debugging:
            seen.append(direct.is_direct(KEY))
    assert seen == [True] + [False] * 6


def learned_by(agent):
    return jrs.simulate(KEY, agent, Chain(1), ChainParams(wage=1.0), steps=1)["final_state"].sum()


def test_an_agent_may_close_over_a_traced_value():
    def learned(factor):
        class Scaling(Learner):
            def update(self, q, transition):
                return factor * super().update(q, transition)[0], {}

        return learned_by(Scaling(learning_rate=0.5))

    np.testing.assert_allclose(jax.vmap(learned)(np.array([1.0, 2.0])), [0.5, 1])
    assert jax.grad(learned)(2.0) == 0.5


def test_a_direct_call_follows_the_settings_of_jax():
    def actions():
        return jrs.simulate(KEY, Learner(), Chain(), steps=32)["action"]

    usual = actions()
    with jax.threefry_partitionable(False):
        np.testing.assert_array_equal(actions(), jax.jit(actions)())
        assert (actions() != usual).any()


def test_an_agent_may_keep_a_mutable_array_across_a_write():
    class Mutating(Learner):
        def update(self, q, transition):
            table = jax.new_ref(q)
            written = 2 * q.at[0, transition.action].set(1.0)
            table[0, 0] += 5.0
            return written + table[...], {}

    assert learned_by(Mutating()) == 7


def test_storing_a_value_compiles_nothing_outside_a_transformation(compilations):
    assert once(KEY) is KEY
    assert not compilations


SCRIPT = """
import signal
import jax
import jaxrl_struct as jrs
from examples import Chain, ChainParams, Learner

def run(limit):
    params = ChainParams(length=100, max_steps_in_episode=limit)
    return jrs.simulate(jax.random.key(0), Learner(), Chain(), params, episodes=50)

signal.signal(signal.SIGINT, signal.default_int_handler)
run(2)
update = Learner.update
Learner.update = lambda *arguments: print("traced again") or update(*arguments)
jax.clear_caches()
run(2)
print("ready", flush=True)
run(10**9)
"""


@pytest.mark.slow
def test_clearing_caches_reaches_a_direct_call_and_so_does_ctrl_c():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    child = subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=Path(__file__).parents[1], **pipes)
    try:
        assert "traced again\n" in list(takewhile("ready\n".__ne__, child.stdout))
        time.sleep(1)
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]
    finally:
        child.kill()
