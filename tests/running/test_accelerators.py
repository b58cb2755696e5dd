"""What an accelerator would be given lowers for it, and runs here to the same results."""

import re

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxrl_struct as jrs
from benchmarks.tasks import ON_THE_HOST, task_for
from jaxrl_struct.envs import BUBBLE_SORT
from jaxrl_struct.running import layouts, self_playing
from jaxrl_struct.running.deep import stretches
from jaxrl_struct.running.kernels import Compilable
from tests.examples import Chain, Learner

pytestmark = pytest.mark.slow


class Caught(Exception):
    """Holds a jitted function and its arguments."""


@pytest.fixture
def accelerator(monkeypatch):
    """Make the library take this CPU for a GPU."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


@pytest.fixture
def unoptimised():
    """A CPU's loop vectoriser takes exponential time over the accelerators' unrolled planner."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def catch(function, *arguments):
    raise Caught(function, arguments, jax.default_matmul_precision.value)


def exported(call, monkeypatch):
    """Return the text of a call's main loop, for both platforms at once."""
    advance, iterated = stretches.Lanes.advance, self_playing._iterated
    monkeypatch.setattr(
        Compilable, "compile", lambda it: catch(jax.jit(it.function), *it.arguments)
    )
    monkeypatch.setattr(
        stretches.Lanes, "start", lambda *x, start=stretches.Lanes.start: start.eval_shape(*x)
    )
    monkeypatch.setattr(
        "jaxrl_struct.running.deep.sweeping.Progress",
        lambda lanes, start, *x: catch(advance, lanes, start(), *x[:2], np.int32(1), None),
    )
    monkeypatch.setattr(self_playing, "_iterated", lambda *x: catch(iterated, *x))
    with pytest.raises(Caught) as caught:
        call()
    function, arguments, precision = caught.value.args
    with jax.default_matmul_precision(precision):
        return jax.export.export(function, platforms=["tpu", "cuda"])(*arguments).mlir_module()


def assert_portable(text):
    assert "stablehlo.while" in text
    assert not re.search(r"[<x]f64>|callback|xla_cpu|inlineable", text)
    products = re.findall(r".*stablehlo\.(?:dot_general|convolution).*f32>.*", text)
    assert [line for line in products if "HIGHEST" not in line] == []
    return products


@pytest.mark.parametrize("name", [x for x in jrs.agents.AGENTS if x not in ON_THE_HOST])
@pytest.mark.usefixtures("accelerator")
def test_every_agent_lowers_in_single_precision_with_exact_products(name, monkeypatch):
    kind = jrs.agents.AGENTS[name]
    task = jrs.make(task_for(name, kind))
    is_deep = issubclass(kind, jrs.DeepAgent)
    options = {"seeds": 2, "steps": 2048} if is_deep else {"seeds": 9000, "episodes": 2}
    products = assert_portable(exported(lambda: jrs.sweep(kind(), *task, **options), monkeypatch))
    assert products or not is_deep


@pytest.mark.usefixtures("accelerator")
def test_self_play_and_fitting_lower_too(monkeypatch):
    trials = {"participant": [0, 0], "choice": [0, 1], "reward": [1, 0]}
    calls = [
        lambda: jrs.self_play(jrs.agents.AlphaZero(), "tic_tac_toe", seeds=1, iterations=1),
        lambda: jrs.fit(jrs.agents.DeltaRule(), pd.DataFrame(trials), actions=[0, 1]),
    ]
    for call in calls:
        with monkeypatch.context() as patch:
            assert_portable(exported(call, patch))


@pytest.mark.usefixtures("accelerator")
def test_the_interpreter_of_programs_lowers_too(monkeypatch):
    env, params = jrs.make("Sorting", length=2)
    calls = jrs.agents.record_calls(BUBBLE_SORT, env, [(key := jax.random.key(0), params)])
    core = jrs.agents.ProgramCore(len(BUBBLE_SORT), env.num_actions)
    agent = jrs.agents.Interpreter(core=core, weights=jax.jit(core.untrained)(key, calls))
    text = exported(lambda: jrs.sweep(agent, env, params, seeds=9000, episodes=1), monkeypatch)
    assert assert_portable(text)


class Multiplier(Learner):
    def policy(self, q, obs):
        return jax.nn.log_softmax(jax.nn.one_hot(obs, len(q)) @ q)


@pytest.mark.usefixtures("accelerator")
def test_a_users_products_are_exact_unless_the_user_says_otherwise(monkeypatch):
    def text():
        with monkeypatch.context() as patch:
            return exported(lambda: jrs.sweep(Multiplier(), Chain(), seeds=2, episodes=1), patch)

    assert assert_portable(text())
    with jax.default_matmul_precision("bfloat16"):
        assert "HIGHEST" not in text()


@pytest.mark.parametrize(
    ("agent", "name", "fields"),
    [
        (jrs.agents.IndependentClustering(), "GoalGrid", {"walls": [(2, 3), ((1, 1), (1, 2))]}),
        (jrs.agents.OptionCritic(), "FourRooms", {}),
        (jrs.agents.OpALStar(), "LeanBandit", {}),
    ],
    ids=["clustering", "options", "trials"],
)
def test_the_accelerators_layouts_give_the_same_runs(agent, name, fields, request, monkeypatch):
    def sweep():
        return jrs.sweep(agent, *jrs.make(name, **fields), seeds=41, episodes=6, record="action")

    usual = sweep()
    request.getfixturevalue("accelerator")
    if name == "GoalGrid":
        request.getfixturevalue("unoptimised")
    monkeypatch.setattr(layouts, "_DEVICE_LANES", 16)
    monkeypatch.setattr(layouts, "_SMALLEST_BATCH", 3)
    xr.testing.assert_equal(sweep(), usual)


@pytest.mark.usefixtures("accelerator")
def test_chunks_follow_the_devices_memory(monkeypatch):
    def pool_bytes(room):
        monkeypatch.setattr(layouts, "device_bytes", lambda: room)
        monkeypatch.setattr(Compilable, "compile", lambda it: catch(None, *it.arguments))
        with pytest.raises(Caught) as caught:
            jrs.sweep(jrs.agents.OptionCritic(), *jrs.make("FourRooms"), seeds=10**6, episodes=99)
        return layouts.bytes_of(caught.value.args[1])

    for room in (2**26, 2**30, 2**34):
        assert room / 16 < pool_bytes(room) < room / 2
