"""Deep symbolic reinforcement learning (Garnelo, Arulkumaran & Shanahan 2016)."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.objects.detector import ABSENT, Detector
from jaxrl_struct.core import (
    COUNT,
    PROBABILITY,
    Agent,
    Interval,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    optional,
    param,
    static,
)

_Symbols = tuple[Int[Array, "objects 2"], Int[Array, " objects"]]


def _detector(name: str, value: Any) -> Detector:
    if not isinstance(value, Detector):
        raise ValueError(f"{name} must come from jrs.agents.Detector.of, not be {value!r}")
    return value


class SymbolicState(struct.PyTreeNode):
    """Values by an object's type and offset, and how often each type was seen to move.

    The `detector` that numbered the types stays with them, also when a run goes on from here.
    """

    q: Float[Array, "types rows columns actions"]
    moves: Int[Array, " types"]
    detector: Detector | None = None


class DeepSymbolic(Agent):
    """Acts on the sum of one Q for each nearby object, by its type and offset from the agent.

    The agent is the object of the type that moves most. Each entry in use learns from the whole
    reward, and bootstraps from its own object's next entry while that is tracked and in range.

    Attributes:
        detector: Finds the objects in images. Without one, an observation has a row for each
            object: its row, its column and a one-hot type, which is all 0 if it is absent.
        reach: How many cells away an object still counts.
        slots: Read only this many objects from an image, the most salient, to save time.
    """

    detector: Any = param(None, optional(_detector))
    reach: int = static(3, Interval(1, 64, integer=True))
    slots: Any = static(None, optional(COUNT))
    learning_rate: Scalar = param(0.05, PROBABILITY)
    discount: Scalar = param(0.9, PROBABILITY)
    epsilon: Scalar = param(0.1, PROBABILITY)

    @property
    def wide_work(self) -> bool:  # type: ignore[override]
        return self.detector is not None

    def init(self, key: PRNGKeyArray, spec: Spec) -> SymbolicState:
        shape: Any = spec.observation_shape or ()
        is_list = len(shape) == 2 and shape[1] > 2
        if spec.continuous_actions or not (len(shape) == 3 if self.detector else is_list):
            raise ValueError(
                "DeepSymbolic needs discrete actions, and either observations [objects, 2 + types] "
                f"or a detector and images; this task's have shape {shape}"
            )
        types = len(self.detector.prototypes) - 1 if self.detector else shape[1] - 2
        side = 2 * self.reach + 1
        return SymbolicState(
            jnp.zeros((types, side, side, spec.num_actions)),
            jnp.zeros(types, jnp.int32),
            self.detector,
        )

    def uniforms_per_step(self, spec: Spec) -> int:
        return 1

    def policy(self, state: SymbolicState, obs: Array) -> Float[Array, " actions"]:
        return jnp.log(self._chances(state, self.symbols(state, obs)))

    def act(self, noise: Noise, state: SymbolicState, obs: Array) -> tuple[Any, Array, Any]:
        return state, ops.draw(noise[0], self._chances(state, self.symbols(state, obs))), {}

    def update(self, state: SymbolicState, transition: Transition) -> tuple[SymbolicState, Signals]:
        t, before, after = (
            transition,
            self.symbols(state, transition.obs),
            self.symbols(state, transition.next_obs),
        )
        follower, tracked = _tracked(before, after)
        moved = tracked & (after[0][follower] != before[0]).any(1)
        counts = (jax.nn.one_hot(before[1], len(state.moves)) * moved[:, None]).sum(0)
        state = state.replace(moves=state.moves + counts.astype(jnp.int32))

        (entries, active), (later, stays) = (
            self._entries(state, before),
            self._entries(state, after),
        )
        ahead = jnp.where(tracked, (state.q[later].max(1) * stays)[follower], 0)
        errors = (
            ops.td_target(t.reward, self.discount, ahead, t.terminated)
            - state.q[*entries, t.action]
        )
        q = state.q.at[*entries, t.action].add(self.learning_rate * errors * active)
        return state.replace(q=q), {"objects": (before[1] != ABSENT).sum(), "nearby": active.sum()}

    def symbols(self, state: SymbolicState, obs: Array) -> _Symbols:
        """Return each object's place and type."""
        if state.detector is not None:
            return state.detector(obs, self.slots)
        types = jnp.where(obs[:, 2:].any(1), obs[:, 2:].argmax(1), ABSENT)
        return jnp.round(obs[:, :2]).astype(jnp.int32), types

    def _chances(self, state: SymbolicState, symbols: _Symbols) -> Array:
        entries, active = self._entries(state, symbols)
        return ops.epsilon_greedy((state.q[entries] * active[:, None]).sum(0), self.epsilon)

    def _entries(
        self, state: SymbolicState, symbols: _Symbols
    ) -> tuple[Any, Bool[Array, " objects"]]:
        places, types = symbols
        is_agent = types == state.moves.argmax()
        offsets = places - places[is_agent.argmax()]
        active = (
            is_agent.any() & ~is_agent & (types != ABSENT) & (abs(offsets) <= self.reach).all(1)
        )
        return (types * active, *((offsets + self.reach) * active[:, None]).T), active


def _tracked(before: _Symbols, after: _Symbols) -> tuple[Array, Array]:
    """Pair mutually nearest objects of one type. Return the later ones, and who has one."""
    alike = (before[1][:, None] == after[1]) & (after[1] != ABSENT)
    likeness = alike / (1 + abs(before[0][:, None] - after[0]).sum(-1))
    follower = likeness.argmax(1)
    return follower, alike.any(1) & (likeness.argmax(0)[follower] == jnp.arange(len(follower)))
