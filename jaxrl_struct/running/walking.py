"""Stepping through everybody's steps in turn, each person with their own values."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxrl_struct.core import Agent, Signals, Transition
from jaxrl_struct.core.small import draw, pick
from jaxrl_struct.running.history import History
from jaxrl_struct.running.replaying import replay_step
from jaxrl_struct.running.scoring import agent_in, fresh


class Choosing(NamedTuple):
    """Lets the agent choose: a key for each repeat, chances [step, action], and both rewards."""

    keys: Any
    chances: Any
    outcomes: Any


@jax.jit
def walk(
    agent: Agent,
    fields: Mapping[str, Any],
    history: History,
    conditions: Any,
    people: Any,
    choosing: Choosing | None = None,
) -> Signals:
    """Return the results of each step of a flat history. `fields` has arrays by person.

    With `choosing`, they are the `log_likelihood`, `action` and `paid`, as [step, repeat].
    """

    def agent_at(person: Array, condition: Any) -> Agent:
        return agent_in(agent, {name: x[person] for name, x in fields.items()}, condition)

    def step(state: Any, given: Any) -> tuple[Any, Signals]:
        now, condition, person, is_first, chance = given
        me, drawn = agent_at(person, condition), {}

        def respond(step: Transition, policy: Array) -> Transition:
            (for_action, for_reward), chances = chance
            action = draw(for_action, jnp.exp(policy))
            drawn.update(action=action, paid=jnp.int32(for_reward < pick(chances, action)))
            reward = choosing and jnp.where(step.feedback, choosing.outcomes[drawn["paid"]], 0)
            return step.replace(action=action, reward=reward)

        state = jax.tree.map(partial(jnp.where, is_first), fresh(me, history), state)
        state, results = replay_step(
            me, jax.random.key(0), state, now.replace(spec=history.spec), choosing and respond
        )
        return state, drawn | {"log_likelihood": results["log_likelihood"]} if choosing else results

    def whole(key: Any) -> Signals:
        chance = choosing and (jax.random.uniform(key, (len(people), 2)), choosing.chances)
        steps = jax.tree.map(
            lambda x: x if x.ndim else jnp.broadcast_to(x, people.shape), history.replace(spec=None)
        )
        given = steps, conditions, people, jnp.diff(people, prepend=-1) != 0, chance
        start = fresh(agent_at(people[0], None if conditions is None else conditions[0]), history)
        return lax.scan(step, start, given)[1]

    return jax.vmap(whole, out_axes=1)(choosing.keys) if choosing else whole(None)
