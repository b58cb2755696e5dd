"""Call traces, and the interpreter's stack."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents import Interpreter, ProgramCore, record_calls
from jaxrl_struct.envs import BUBBLE_SORT

KEY = jax.random.key(0)


@pytest.mark.parametrize("length", [1, 2, 6])
def test_bubble_sort_swaps_once_for_each_inversion(length):
    env, params = jrs.make("Sorting", length=length)
    digits = np.asarray(env.reset_env(KEY, params)[1].digits[:length])
    calls = record_calls(BUBBLE_SORT, env, [(KEY, params)])
    swaps = ((calls.callees == 1) & (calls.actions == 1)).sum()
    assert swaps == np.triu(digits[:, None] > digits).sum()
    assert (calls.programs == list(BUBBLE_SORT).index("compare")).sum() == (length - 1) ** 2
    assert (calls.callees == 0).sum(1).tolist() == [1] * len(calls.programs)


def test_only_a_sorted_array_pays():
    env, params = jrs.make("Sorting", length=3)
    jrs.check_environment(env, params)
    state = env.reset(KEY, params)[1]
    for digits, reward in (([1, 1, 2], 1), ([1, 2, 1], 0)):
        given = state.replace(digits=jnp.zeros_like(state.digits).at[:3].set(jnp.array(digits)))
        assert env.step(KEY, given, 0, params)[2:4] == (reward, True)


class Scripted(ProgramCore):
    """Program 0 calls 1, acts with 4 and ends; program 1 acts with 2 and 3. Memory counts steps."""

    recursive: bool = False

    def __call__(self, memory, program, obs):
        step = memory[0][:, 0].astype(int)
        callee = jnp.where(program == 0, jnp.array([2, 0, 0])[step], 2 * self.recursive)
        action = jnp.where(program == 0, 4, 2 + step)
        logits = step - 1.5, jax.nn.one_hot(callee, 3), jax.nn.one_hot(action, 7)
        return (memory[0] + 1, memory[1]), logits


@pytest.mark.parametrize(("recursive", "actions"), [(False, [2, 3, 4, 0]), (True, [0] * 4)])
def test_a_caller_goes_on_where_it_was_and_overflow_is_reported(recursive, actions):
    agent = Interpreter(core=Scripted(2, 7, 1, recursive), weights={})
    run = jrs.simulate(KEY, agent, *jrs.make("Sorting"), steps=8, record="stuck")
    assert run["action"].tolist() == actions * 2
    assert run["stuck"].tolist() == [recursive] * 8


def test_bad_programs_are_named():
    env, params = jrs.make("Sorting")
    cases = [
        (lambda _: ["mian"], "program"),
        (lambda _: [7], "action"),
        (lambda _: ["main"], "deep"),
        (lambda _: 1, "must yield"),
    ]
    for program, message in cases:
        with pytest.raises(ValueError, match=message):
            record_calls({"main": program}, env, [(KEY, params)])
    for other, its_params in map(jrs.make, ("Battle", "Pendulum-v1")):
        with pytest.raises(ValueError, match="discrete actions, and observations"):
            record_calls(BUBBLE_SORT, other, [(KEY, its_params)])
    with pytest.raises(ValueError, match=r"at least \(1, 5\)"):
        ProgramCore(1, 4).untrained(KEY, record_calls({"a": lambda _: [4]}, env, [(KEY, params)]))
    with pytest.raises(ValueError, match="ProgramCore"):
        jrs.sweep(Interpreter(), env, params, seeds=1, episodes=1)
