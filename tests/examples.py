"""A user's own agent and task, and brute-force references."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces

import jaxrl_struct as jrs
from jaxrl_struct.core import COUNT, PROBABILITY, param


def simulated_plainly(seed, *arguments, **options):
    """Under jit, `simulate` shares neither kernels nor the order of writes with `sweep`."""
    return jax.jit(lambda key: jrs.simulate(key, *arguments, **options))(jax.random.key(seed))


class Learner(jrs.Agent):
    learning_rate: float = param(0.5, PROBABILITY)
    inverse_temperature: float = 5.0
    discount: float = 0.9

    def init(self, key, spec):
        return jnp.zeros((spec.num_states, spec.num_actions))

    def policy(self, q, obs):
        return jax.nn.log_softmax(self.inverse_temperature * q[obs])

    def update(self, q, t):
        ahead = jnp.where(t.terminated, 0.0, self.discount * q[t.next_obs].max())
        error = t.reward + ahead - q[t.obs, t.action]
        return q.at[t.obs, t.action].add(self.learning_rate * error), {"error": error}


class ChainParams(jrs.Params):
    length: int = param(4, COUNT)
    pay: float = 1.0
    wage: float = 0.0
    max_steps_in_episode: int = param(10, COUNT)


class ChainState(struct.PyTreeNode):
    position: jax.Array
    forwards: jax.Array
    time: jax.Array


@dataclasses.dataclass(frozen=True)
class Chain(jrs.Environment):
    """Walk `length` steps by pressing the key that was drawn, once per run, to go forwards."""

    states: int = 8
    defaults = ChainParams()
    num_actions = 2

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Discrete(self.states)

    def reset_env(self, key, params):
        zero = jnp.int32(0)
        return zero, ChainState(zero, jax.random.randint(key, (), 0, 2, jnp.int32), zero)

    def next_episode(self, key, state, params):
        zero = jnp.int32(0)
        return zero, state.replace(position=zero, time=zero)

    def step_env(self, key, state, action, params):
        position = jnp.minimum(state.position + (action == state.forwards), self.states - 1)
        done = position == params.length
        state = state.replace(position=position, time=state.time + 1)
        return position, state, params.wage + done * params.pay, done, {}

    def assess(self, state, params, signals):
        return {"forwards": state.forwards}


def partitions(items):
    """Yield every partition of a list, as a list of clusters."""
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for i, cluster in enumerate(rest):
            yield [*rest[:i], [items[0], *cluster], *rest[i + 1 :]]


def mask(cluster):
    return sum(1 << item for item in cluster)
