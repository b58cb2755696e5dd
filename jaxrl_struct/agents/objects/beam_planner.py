"""Planning in a grid game by beam search, in place of schema networks' max-product inference."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from jaxrl_struct.agents.objects.schemas import OFFSETS, Schemas
from jaxrl_struct.core import (
    PROBABILITY,
    Agent,
    Interval,
    Scalar,
    Signals,
    Spec,
    Transition,
    optional,
    param,
    static,
)
from jaxrl_struct.core.fields import is_traced
from jaxrl_struct.ops import bit_planes

_SIZE, _TIE = Interval(1, 512, integer=True), 1e-4


def _schemas(name: str, value: Any) -> Schemas:
    if not isinstance(value, Schemas):
        raise ValueError(f"{name} must come from jrs.agents.learn_schemas, not be {value!r}")
    if not is_traced(value):
        last = 2 * len(OFFSETS) * value.num_attributes + value.num_actions
        Interval(0, last, integer=True, ranks=(2,))(f"{name}' literals", value.literals)
    return value


class PlanState(struct.PyTreeNode):
    """The planned actions, how many have been taken, and what the model expects to see next."""

    spec: Spec = struct.field(pytree_node=False)
    plan: Int[Array, " depth"]
    taken: Int[Array, ""]
    expected: UInt32[Array, "attributes rows"]


class BeamPlanner(Agent):
    """Follows the best sequence of actions that a beam search finds in a model. It learns nothing.

    Observations are Boolean [rows, columns, attributes]. Equal states in the beam are merged, and
    ties are broken at random.

    Attributes:
        schemas: The model. Without one it plans with the game's true rules, as a ceiling.
        period: It plans again after this many steps, or as soon as the model is surprised.
    """

    wide_work = True

    schemas: Any = param(None, optional(_schemas))
    width: int = static(16, _SIZE)
    depth: int = static(24, _SIZE)
    period: int = param(8, _SIZE)
    discount: Scalar = param(0.98, PROBABILITY)

    def init(self, key: PRNGKeyArray, spec: Spec) -> PlanState:
        shape, model = spec.observation_shape or (), self.schemas
        if len(shape) != 3 or spec.continuous_actions:
            raise ValueError(
                "BeamPlanner needs discrete actions and observations [rows, columns, attributes]"
            )
        if model is None and getattr(spec, "rules", None) is None:
            raise ValueError("this task does not tell its rules, so give BeamPlanner schemas")
        if model and (model.num_attributes, model.num_actions) != (shape[2], spec.num_actions):
            raise ValueError(
                f"the schemas are for {model.num_attributes} attributes and {model.num_actions} "
                f"actions, but this task has {shape[2]} and {spec.num_actions}"
            )
        plan, sizes = jnp.zeros(self.depth, jnp.int32), jax.tree.map(lambda _: None, spec)
        return PlanState(sizes, plan, jnp.int32(self.depth), bit_planes(jnp.zeros(shape, bool)))

    def begin_episode(self, state: PlanState, obs: Array) -> PlanState:
        return state.replace(taken=jnp.int32(self.depth))

    def act(self, noise: PRNGKeyArray, state: PlanState, obs: Array) -> tuple[Any, Array, Any]:
        planes, advance = bit_planes(obs != 0), self._model(state.spec)
        is_over = state.taken >= jnp.minimum(self.period, self.depth)
        replans = is_over | (planes != state.expected).any()
        plan = lax.cond(
            replans, lambda: self._searched(noise, state.spec, planes), lambda: state.plan
        )
        taken = jnp.where(replans, 0, state.taken)
        expected, reward = advance(planes[..., None], plan[taken][None])
        state = PlanState(state.spec, plan, taken + 1, expected[..., 0])
        return state, plan[taken], {"replanned": replans, "planes": (state.expected, reward[0])}

    def update(self, state: PlanState, transition: Transition) -> tuple[PlanState, Signals]:
        (planes, reward), t = transition.extras["planes"], transition
        surprised = (planes != bit_planes(t.next_obs != 0)).any() | (reward != t.reward)
        return state, {"replanned": t.extras["replanned"], "surprised": surprised}

    def _model(self, spec: Any) -> Any:
        if self.schemas is None:
            return spec.rules
        return partial(self.schemas.advanced, columns=spec.observation_shape[1])

    def _searched(self, key: PRNGKeyArray, spec: Spec, start: Array) -> Int[Array, " depth"]:
        nodes = jnp.arange(self.width * spec.num_actions, dtype=jnp.int32)
        parents, actions = divmod(nodes, spec.num_actions)
        salts = np.random.default_rng(0).integers(2**32, size=(*start.shape, 1), dtype=np.uint32)

        def deepened(beam: Any, level: Any) -> Any:
            (planes, scores, plans), (step, ties) = beam, level
            planes, rewards = self._model(spec)(planes[..., parents], actions)
            scores = scores[parents] + self.discount**step * rewards
            mixed = (planes ^ salts) * (salts | 1)
            digests, ranks = (mixed ^ mixed >> 15).sum((0, 1), jnp.uint32), scores + _TIE * ties
            is_ahead = (ranks > ranks[:, None]) | (
                (ranks == ranks[:, None]) & (nodes < nodes[:, None])
            )
            is_copy = ((digests == digests[:, None]) & is_ahead).any(1)
            kept = lax.top_k(jnp.where(is_copy, -jnp.inf, ranks), self.width)[1]
            plans = plans[parents[kept]].at[:, step].set(actions[kept])
            return (planes[..., kept], scores[kept], plans), None

        planes = jnp.repeat(start[..., None], self.width, -1)
        beam = planes, jnp.zeros(self.width), jnp.zeros((self.width, self.depth), jnp.int32)
        levels = jnp.arange(self.depth), jax.random.uniform(key, (self.depth, len(nodes)))
        return lax.scan(deepened, beam, levels)[0][2][0]
