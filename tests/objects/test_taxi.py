"""Taxi, and the agents that model its attributes."""

import jax
import networkx as nx
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents import DOORmax, FactoredRMax
from jaxrl_struct.experiments import diuk2008

pytestmark = pytest.mark.slow


def truth(env, params):
    tables = env.tables(params)
    return np.where(tables.delivers, -2, tables.successors).T


def steps_to_deliver(env, params):
    pairs = [(int(after), state) for row in truth(env, params) for state, after in enumerate(row)]
    return nx.shortest_path_length(nx.DiGraph(pairs), -2)


@pytest.mark.parametrize(("size", "states"), [(5, 500), (10, 7200)])
def test_shortest_paths_give_the_published_optimal_returns(size, states):
    env, params = jrs.make("Taxi", size=size)
    steps = steps_to_deliver(env, params)
    returns = [21 - steps[env.number_of(params, *probe)] for probe in diuk2008.PROBES]
    assert (len(steps) - 1, tuple(returns)) == (states, diuk2008.OPTIMA[size])


@pytest.mark.parametrize(("agent", "steps"), [(DOORmax(), 1500), (FactoredRMax(), 3000)])
def test_no_prediction_is_wrong_and_the_plan_ends_optimal(agent, steps):
    env, params = jrs.make("Taxi")
    runs = jrs.sweep(
        agent, env, params, seeds=3, steps=steps, record="mispredicted", final_states=True
    )
    guesses = runs["state.predictions"].values
    assert not runs["mispredicted"].any()
    assert ((guesses == -1) | (guesses == truth(env, params))).all()
    assert (guesses == -1).mean() < 0.01
    n = np.array([x for _, x in sorted(steps_to_deliver(env, params).items())][1:]) - 1
    optimal = 20 * 0.95**n - (1 - 0.95**n) / 0.05
    assert np.isclose(runs["state.q"].values.max(1), optimal, atol=1e-3).mean() > 0.9


def test_doormaxs_rules_carry_over_to_the_larger_map():
    small = jrs.sweep(DOORmax(), *jrs.make("Taxi"), seeds=3, steps=1500, final_states=True)
    large = {"seeds": 3, "steps": 300, "record": ["known", "mispredicted"]}
    fresh, carried = (
        jrs.sweep(DOORmax(), *jrs.make("Taxi", size=10), start=x, **large) for x in (None, small)
    )
    assert not carried["mispredicted"].any()
    assert carried["known"].mean() > 0.8 > 0.7 > fresh["known"].mean()


def test_one_move_north_generalises_only_to_its_own_condition():
    env, params = jrs.make("Taxi")
    agent, spec = DOORmax(), env.spec(params)
    before, after = (env.number_of(params, (2, y), "R", "G") for y in (2, 3))
    step = jrs.Transition(np.int32(before), np.int32(0), -1.0, np.int32(after))
    state = jax.jit(agent.update)(agent.init(jax.random.key(0), spec), step)[0]
    known = np.asarray(state.predictions) != -1
    # "Add 1" and "set to 3" both fit, and agree only in row 2.
    in_row = np.unravel_index(np.arange(500), spec.sizes)[1] == 2
    np.testing.assert_array_equal(known[0], in_row & (spec.conditions == spec.conditions[before]))
    assert not known[1:].any()


def test_bad_tasks_are_named():
    with pytest.raises(ValueError, match="ObjectSpec"):
        jrs.sweep(DOORmax(), *jrs.make("FourRooms"), seeds=1, steps=1)
    with pytest.raises(ValueError, match="5 or 10"):
        jrs.make("Taxi", size=7)
